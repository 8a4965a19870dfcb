//! Replacing the log's key.

use ambitgate_core::Time;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Event, EvidenceId, Journal, LogKey, LogVerifier, Query, Recorded, Result, State, Table,
    Tables,
};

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

impl Journal {
    /// Records a [`KeyRotated`], and signs with `next` from that commit on.
    ///
    /// First save `next` where every writer's [key source](Self::with_key_source) finds it. Delete
    /// the old secret once this returns. A crash between the steps then loses nothing, because a
    /// writer always signs with whichever key signed the head.
    pub fn rotate_key(&self, next: LogKey) -> Result<Recorded<EvidenceId>> {
        self.write(move |tx| {
            let event = KeyRotated { previous: tx.key().verifier(), next: next.verifier() };
            if event.previous.origin() != event.next.origin() {
                return Err(Error::Invalid("the new key is for another log".into()));
            }
            if event.next == event.previous || retired_keys(tx)?.contains(&event.next) {
                return Err(Error::Invalid("the new key has signed this log before".into()));
            }
            let id = tx.append(&event)?;
            tx.sign_with(next);
            Ok(id)
        })
    }

    /// The keys that signed this log before the present one, oldest first.
    pub fn retired_keys(&self) -> Result<Vec<LogVerifier>> {
        if let Some(snapshot) = Some(self.snapshot()?).filter(|s| s.view.keeps_tables()) {
            return retired_keys(&snapshot);
        }
        let terms = vec![("kind".into(), KeyRotated::KIND.into())];
        let rotations = self.search(&Query { terms, ..Query::default() })?;
        rotations.iter().map(|entry| Ok(entry.parse_body::<KeyRotated>()?.previous)).collect()
    }
}

pub(crate) fn retired_keys(state: &dyn State) -> Result<Vec<LogVerifier>> {
    Ok(RETIRED.scan(state, "", None, usize::MAX)?.into_iter().map(|(_, key)| key).collect())
}
