//! Checking what a prune has left of the oldest records.

use std::collections::VecDeque;

use super::Audit;
use crate::pruned::Border;
use crate::store::{Row, View};
use crate::tree::{self, Run};
use crate::{Error, MemoryTables, Result, scan, snapshot};

impl Audit<'_> {
    /// Builds the tree from the hashes of the pruned records, and takes the tables from the base.
    pub(super) fn pruned(&mut self, view: &dyn View, border: Border) -> Result<()> {
        self.elsewhere = Some(border.pruned.elsewhere.clone());
        let (mut pages, mut rows) = (scan::pages(view, 0..border.start()), VecDeque::new());
        let mut run = Vec::new().into_iter();
        for index in 0..border.start() {
            if rows.is_empty() {
                rows.extend(pages.next().transpose()?.unwrap_or_default());
            }
            let row = rows.pop_front_if(|row: &mut Row| row.index == index);
            if index < border.mark.swept && run.len() == 0 {
                let next = Run::with(view, index)?.filter(|run| run.start == self.tree);
                let lost = || {
                    format!("the hashes of pruned records from {index} on are missing or altered")
                };
                run = next.ok_or_else(|| Error::Damaged(lost()))?.leaves.into_iter();
            }
            match (run.next(), row) {
                (Some(hash), None) => drop(self.grow(hash)),
                (None, None) => return Err(Error::Damaged(format!("record {index} is missing"))),
                (kept_hash, Some(row)) => {
                    let hash = tree::leaf_hash(&row.leaf);
                    if self.grow(kept_hash.unwrap_or(hash)) != row.hashes
                        || !row.hashes.starts_with(&hash.0)
                    {
                        self.faults.add(format!("record {index} does not match its hash"));
                    }
                }
            }
        }
        (self.next_index, self.last_time) = (border.start(), border.pruned.elsewhere.until);

        let base = border.base(view)?;
        self.tables = MemoryTables(base.tables);
        for id in base.kept {
            match snapshot::stored_entry(view, border.start(), id) {
                Ok(Some(entry)) => self.cite(self.kinds.blobs(&entry)?, id.index()),
                Ok(None) | Err(Error::Pruned(_) | Error::Damaged(_)) => {
                    self.faults.add(format!("record {id}, which the prune kept, is missing"));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
