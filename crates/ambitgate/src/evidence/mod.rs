//! Reading the journal: search, explanations, export, proofs and replay.

mod explain;
mod export;
mod failures;
mod log;
mod proof;
mod replay;
mod shown;

pub use explain::{Explain, Explanation};
pub use export::{Export, Exported};
pub use failures::{FailingSource, Failure, ListFailures};
pub use log::Log;
pub use proof::{Checkpoint, Key, LogKeys, Prove, SignedCheckpoint, Verify};
pub use replay::{KeptContext, KeptInput, Problem, Replay, ReplayReport};
pub use shown::{LogEntry, summary};

use crate::engine::Catalogue;
pub use crate::engine::Finding;

pub(crate) fn operations(catalogue: &mut impl Catalogue) {
    catalogue.add::<Log>();
    catalogue.add::<ListFailures>();
    catalogue.add::<Export>();
    catalogue.add::<Explain>();
    catalogue.add::<Checkpoint>();
    catalogue.add::<Key>();
    catalogue.add::<Prove>();
    catalogue.add::<Verify>();
    catalogue.add::<Replay>();
}
