//! Reading the journal: search, explanations, export, proofs and replay.

mod bundle;
mod explain;
mod export;
mod failures;
mod log;
mod proof;
mod replay;
mod shown;
mod uses;
mod window;

pub use ambitgate_journal::Elsewhere;
pub use bundle::{Bundle, BundledRelease, MakeBundle};
pub use explain::{AssembledChunk, Explain, Explanation};
pub use export::{Export, Exported};
pub use failures::{FailingSource, Failure, ListFailures};
pub use log::Log;
pub use proof::{Checkpoint, Key, LogKeys, Prove, ShowPruned, SignedCheckpoint, Verify};
pub use replay::{KeptContext, KeptInput, Problem, Replay, ReplayReport};
pub use shown::{LogEntry, summary};
pub use uses::{ListUses, Use, Uses};
pub use window::{parse_since, parse_until};

use crate::engine::Catalogue;
pub use crate::engine::Finding;

pub(crate) fn operations(catalogue: &mut impl Catalogue) {
    catalogue.add::<Log>();
    catalogue.add::<ListFailures>();
    catalogue.add::<ListUses>();
    catalogue.add::<MakeBundle>();
    catalogue.add::<Export>();
    catalogue.add::<Explain>();
    catalogue.add::<Checkpoint>();
    catalogue.add::<Key>();
    catalogue.add::<ShowPruned>();
    catalogue.add::<Prove>();
    catalogue.add::<Verify>();
    catalogue.add::<Replay>();
}
