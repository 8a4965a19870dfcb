//! Bringing the search index up to date.

use std::collections::BTreeSet;

use ambitgate_core::Digest;

use super::coverage;
use super::terms::Terms;
use crate::store::{Block, IndexUpdate, Row, Term};
use crate::{Entry, Error, EvidenceId, Journal, Result};

/// The records of one update. A block's 16-bit gaps could span twice as many.
const RECORDS_AT_ONCE: u64 = 32_768;
/// A block of this many records stays within a database page, so a seek reads little.
const BLOCK_RECORDS: usize = 400;

impl Journal {
    /// Indexes every record that was there when this call began. A server calls it in the
    /// background, so that no query has to. It never takes the log's write lock.
    pub fn catch_up(&self) -> Result<()> {
        self.index_within(0)
    }

    /// Discards the index and builds it again. Returns how many records it covers. Searches are
    /// right meanwhile.
    pub fn reindex(&self) -> Result<u64> {
        self.writer()?;
        // No record has this id, so the index is that of another log until it is built again.
        let last = EvidenceId::new(0, Digest([0; 32]));
        let mut found = self.progress()?.0;
        while found != Some(last) {
            self.store.update_index(&IndexUpdate { found, afresh: true, last, blocks: vec![] })?;
            // It ends elsewhere if another process added to it first. It ends as before if another
            // has built it again already.
            if std::mem::replace(&mut found, self.progress()?.0) == found {
                break;
            }
        }
        self.catch_up()?;
        Ok(self.progress()?.1.saturating_sub(self.snapshot()?.start()?))
    }

    /// Takes these rows, which are the oldest that it has, out of the index.
    pub(crate) fn trim_index(&self, rows: Vec<Row>) -> Result<()> {
        let Some(start) = rows.last().map(|last| last.index + 1) else { return Ok(()) };
        let terms = |row| Terms::of(&self.kinds, &Entry::from_row(row)?, |_| true);
        let terms = rows.into_iter().map(terms).collect::<Result<Vec<_>>>()?;
        let distinct: BTreeSet<&str> = terms.iter().flat_map(Terms::packed).collect();
        self.store.trim_index(&Vec::from_iter(distinct.into_iter().map(Term::unpack)), start)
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
        let (mut places, mut last) = (foldhash::HashMap::<String, Vec<u64>>::default(), None);
        let terms = |entry: Entry| (entry.id, Terms::of(&self.kinds, &entry, |_| true));
        let snapshot = self.snapshot()?;
        let start = start.max(snapshot.start()?);
        snapshot.each(start..start + RECORDS_AT_ONCE, terms, |(id, terms)| {
            for term in terms?.packed() {
                match places.get_mut(term) {
                    Some(places) if places.last() == Some(&id.index()) => {}
                    Some(places) => places.push(id.index()),
                    None => drop(places.insert(term.into(), vec![id.index()])),
                }
            }
            last = Some(id);
            Ok::<_, Error>(())
        })?;
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let blocks = places.iter().flat_map(|(term, places)| {
            places.chunks(BLOCK_RECORDS).map(|places| (Term::unpack(term), Block::of(places)))
        });
        Ok(last.map(|last| (last, blocks.collect())))
    }
}

type Blocks = Vec<(Term, Block)>;
