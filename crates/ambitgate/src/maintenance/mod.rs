//! Looking after a journal: its key, its search index, its clock, archives and pruning.

mod clock;
mod prune;
mod transfer;

pub use ambitgate_journal::{Archived, LogVerifier, PruneReport, Verification};

pub use self::clock::{Resumed, resume};
pub use self::prune::{Pruning, Retention, prune};
pub use self::transfer::archive;
pub use crate::keys::rotate_log_key;
use crate::{Engine, Result};

/// What a trial write holds: a key that no approval has, and the room that a usual commit needs.
const TRIAL_KEY: &str = "0";
const TRIAL_BYTES: usize = 64 << 10;

/// Builds the search index afresh, and returns how many records it covers.
pub fn reindex(engine: &Engine) -> Result<u64> {
    Ok(engine.journal().reindex()?)
}

/// Brings the search index up to date, so that no search has to.
pub fn update_index(engine: &Engine) -> Result<()> {
    Ok(engine.journal().catch_up()?)
}

/// How many records the journal has.
pub fn record_count(engine: &Engine) -> Result<u64> {
    engine.journal().read(|snapshot| Ok(snapshot.size()))
}

/// Finds out by trying whether the store takes writes. It appends nothing, and does not wait for
/// the log's lock.
pub fn try_writing(engine: &Engine) -> Result<()> {
    let journal = engine.journal();
    let write = || journal.hold(TRIAL_KEY, &vec![0; TRIAL_BYTES]);
    // Tidying approvals erases every other key, even one that is half written.
    write().or_else(|_| write()).or_else(|_| write())?;
    journal.erase(TRIAL_KEY)?;
    Ok(journal.key().map(drop)?)
}
