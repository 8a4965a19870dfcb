//! Bringing the search index up to date.

use std::collections::HashMap;

use super::coverage;
use crate::store::{Block, IndexUpdate, Term};
use crate::{Entry, Error, EvidenceId, Journal, Result};

/// The records of one update. A block's 16-bit gaps could span twice as many.
const RECORDS_AT_ONCE: u64 = 32_768;

impl Journal {
    /// Indexes every record that was there when this call began. A server calls it in the
    /// background, so that no query has to. It never takes the log's write lock.
    pub fn catch_up(&self) -> Result<()> {
        self.index_within(0)
    }

    pub(super) fn index_within(&self, lag: u64) -> Result<()> {
        self.writer()?;
        let goal = self.snapshot()?.size().saturating_sub(lag);
        if self.progress()?.1 >= goal {
            return Ok(());
        }
        let _alone = self.indexing.lock();
        loop {
            let (found, covered) = self.progress()?;
            if covered >= goal {
                return Ok(());
            }
            let Some((last, blocks)) = self.blocks_from(covered)? else { return Ok(()) };
            self.store.update_index(&IndexUpdate { found, afresh: covered == 0, last, blocks })?;
        }
    }

    /// Where the index ends, and how many records it covers.
    fn progress(&self) -> Result<(Option<EvidenceId>, u64)> {
        let last = self.store.index()?.map(|index| index.last()).transpose()?.flatten();
        Ok((last, coverage(&self.snapshot()?, last)?))
    }

    /// The blocks of a run of records, and the last of those records.
    fn blocks_from(&self, start: u64) -> Result<Option<(EvidenceId, Blocks)>> {
        let (mut places, mut last) = (HashMap::<Term, Vec<u64>>::new(), None);
        let terms = |entry: Entry| (entry.id, self.terms_of(&entry, |_| true));
        self.snapshot()?.each(start..start + RECORDS_AT_ONCE, terms, |(id, terms)| {
            for term in terms? {
                places.entry(term).or_default().push(id.index());
            }
            last = Some(id);
            Ok::<_, Error>(())
        })?;
        let mut blocks: Blocks =
            places.into_iter().map(|(term, places)| (term, Block::of(&places))).collect();
        blocks.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Ok(last.map(|last| (last, blocks)))
    }
}

type Blocks = Vec<(Term, Block)>;
