//! One commit: take the lock, check the head, run each caller's work, sign, and make it durable.

use std::cell::RefCell;
use std::collections::HashMap;

use ambitgate_core::Time;

use super::tx::{Draft, Tx};
use super::{Log, Work, Writer};
use crate::head::Head;
use crate::store::{self, Batch, View};
use crate::tree::{Frontier, stored_hashes};
use crate::{Error, Result};

/// Bounds the rows remembered between commits.
const MAX_CACHED_ROWS: usize = 4096;

/// The end of the log when this process last held the lock.
#[derive(Default)]
pub(super) struct Tip {
    /// The head as stored. While that is unchanged it needs no second check, and since tables
    /// change only with the log, `rows` still holds.
    stored: Option<Vec<u8>>,
    tree: Frontier,
    at: Option<Time>,
    rows: RowCache,
}

pub(super) type RowCache = RefCell<HashMap<String, Option<String>>>;

impl Writer {
    pub(super) fn commit(
        &self,
        log: Log,
        is_urgent: bool,
        take: &mut dyn FnMut() -> Vec<Work>,
    ) -> Result<()> {
        let mut tip = self.tip.lock();
        let transaction = log.store.write()?;
        let stored = transaction.head()?;
        if stored != tip.stored {
            *tip = self.adopt(stored, &tip.tree, &*transaction)?;
        }
        store::require_no_loss(&*transaction, tip.tree.size)?;
        if tip.rows.get_mut().len() > MAX_CACHED_ROWS {
            tip.rows.get_mut().clear();
        }

        let at = tip.at.unwrap_or(Time::MIN);
        let mut draft = Draft::new(tip.tree.size, at, self.keys.current());
        for work in take() {
            let mark = draft.mark();
            if !work(&mut Tx::new(log, &*transaction, &tip.rows, &mut draft)) {
                draft.undo(mark);
            }
        }
        if draft.is_empty() {
            return Ok(());
        }

        let (mut tree, at, key) = (tip.tree.clone(), draft.at, draft.key.clone());
        let batch = Batch { is_urgent, ..draft.into_batch(&mut tree) };
        let head = Head::sign(&key, &tree, at).encode()?;
        transaction.commit(&batch, &head)?;

        self.keys.set_current(key);
        tip.rows.get_mut().extend(batch.changes);
        (tip.stored, tip.tree, tip.at) = (Some(head), tree, Some(at));
        Ok(())
    }

    /// Accepts a head that another process wrote, if it extends the tree that this one has `seen`.
    fn adopt(&self, stored: Option<Vec<u8>>, seen: &Frontier, view: &dyn View) -> Result<Tip> {
        let head = stored.as_deref().map(Head::decode).transpose()?;
        // A store that was rolled back may have grown again since, but not with the same record.
        let still_there = match seen.subtrees.last() {
            Some(last) => {
                stored_hashes(view, seen.size - 1)?.is_some_and(|found| found.ends_with(&last.0))
            }
            None => true,
        };
        let Some(head) = head.filter(|head| head.size > seen.size && still_there) else {
            return Err(Error::Damaged(format!(
                "it no longer continues the {} records that this process has seen; \
                 appending would fork the log",
                seen.size
            )));
        };
        self.keys.set_current(self.keys.signer_of(&head)?);
        Ok(Tip { stored, tree: head.tree(), at: Some(head.at), rows: RowCache::default() })
    }
}
