//! Deleting the rows behind the border, a page in each commit, so that no writer waits long.

use std::collections::BTreeSet;

use crate::head::Head;
use crate::pruned::Mark;
use crate::store::{Removal, Row};
use crate::tree::{self, Frontier, Run};
use crate::{Journal, Result};

impl Journal {
    /// Deletes the rows before `end` that are not `kept`, and returns how many. Their hashes stay.
    pub(super) fn sweep(&self, mut mark: Mark, end: u64, kept: &BTreeSet<u64>) -> Result<u64> {
        if mark.swept < end {
            // An indexer that began before the border moved then adds nothing behind this sweep.
            self.catch_up()?;
        }
        let mut tree = Frontier::default().grown_to(mark.swept, &*self.store.read()?)?;
        let (mut next, mut removed) = (0, 0);
        while next < end {
            let mut rows = self.store.read()?.rows(next..end)?;
            let Some(last) = rows.last().filter(|last| last.index >= next) else { break };
            next = last.index + 1;
            let records = rows.iter().map(|row| row.index).filter(|index| !kept.contains(index));
            let mut removal = Removal { records: records.collect(), ..Removal::default() };
            rows.retain(|row| row.index >= mark.swept);
            if rows.is_empty() && removal.records.is_empty() {
                continue;
            }
            let found = mark;
            match keep_hashes(&mut tree, &rows, &mut removal) {
                // The rows that are missing here may be those that the other has deleted.
                Err(_) if Mark::of(&*self.store.read()?)? != Some(found) => {
                    return Err(super::overtaken());
                }
                kept => kept?,
            }
            mark.swept = tree.size;
            mark.store(&mut removal)?;
            // Before the rows, which alone say what their terms were.
            self.trim_index(rows)?;
            removed += removal.records.len() as u64;
            self.remove(Some(found), removal)?;
        }
        Ok(removed)
    }
}

/// Adds `rows` to `tree`, and their leaves' hashes to what the removal leaves behind.
pub(super) fn keep_hashes(tree: &mut Frontier, rows: &[Row], removal: &mut Removal) -> Result<()> {
    for rows in rows.chunks(Run::MAX_LEAVES) {
        let mut run = Run { start: tree.clone(), leaves: Vec::new() };
        for row in rows {
            let leaf = tree::leaf_hash(&row.leaf);
            if row.index != tree.size || tree.push(leaf) != row.hashes {
                return Err(Head::mismatch());
            }
            run.leaves.push(leaf);
        }
        removal.remnants.insert(run.key(), run.encode());
    }
    Ok(())
}
