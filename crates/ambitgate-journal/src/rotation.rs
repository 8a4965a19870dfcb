//! Replacing the log's key.

use ambitgate_core::Time;
use serde::{Deserialize, Serialize};

use crate::{Event, EvidenceId, LogVerifier, Result, State, Table, Tables};

/// Keys that once signed this log, by the place of the record that retired them.
const RETIRED: Table<LogVerifier> = Table::new("journal.retired-keys");

/// The log's key was replaced. Checkpoints that cover this record are signed by `next`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRotated {
    pub previous: LogVerifier,
    pub next: LogVerifier,
}

impl Event for KeyRotated {
    const KIND: &'static str = "log_key_rotated";
    const CHANGES_STATE: bool = true;

    fn apply(&self, id: EvidenceId, _: Time, tables: &mut dyn Tables) -> Result<()> {
        RETIRED.put(tables, &format!("{:020}", id.index()), &self.previous)
    }
}

pub(crate) fn retired_keys(state: &dyn State) -> Result<Vec<LogVerifier>> {
    Ok(RETIRED.scan(state, "", None, usize::MAX)?.into_iter().map(|(_, key)| key).collect())
}
