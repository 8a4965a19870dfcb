//! What can go wrong.

use ambitgate_core::text::quote;
use ambitgate_core::{Digest, Time};

use crate::Elsewhere;

/// Ten thousand candidates with long ids take a few megabytes.
pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the journal. It is `Clone` because a failed commit fails all who shared it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The store cannot be reached, locked or written. A later call may succeed.
    #[error("the journal is unavailable: {0}")]
    Unavailable(String),
    /// What is stored is not what was written.
    #[error("the journal is damaged: {0}")]
    Damaged(String),
    #[error("the journal is open for reading only")]
    ReadOnly,
    #[error("the journal has format {found}, and this version reads format {known}; upgrade")]
    Format { found: i64, known: i64 },
    #[error("the clock reads {clock}, over a minute before the last record ({last})")]
    ClockBehind { clock: Time, last: Time },
    #[error("this version does not know records of kind {}; upgrade", quote(.0))]
    UnknownKind(String),
    #[error("its record would be over the limit of {} MiB", MAX_RECORD_BYTES >> 20)]
    RecordTooLarge,
    #[error("the journal has no record `{0}`")]
    NoSuchRecord(String),
    #[error("the journal has no blob `{0}`")]
    NoSuchBlob(Digest),
    /// What was asked for is no longer in the store.
    #[error("the records asked for have been pruned: {0}")]
    Pruned(Elsewhere),
    #[error("this database role may not prune the journal")]
    MayNotPrune,
    /// A signature or a proof does not hold.
    #[error("{0}")]
    Unproven(String),
    /// An id, key, checkpoint, address or event that cannot be used as given.
    #[error("{0}")]
    Invalid(String),
}
