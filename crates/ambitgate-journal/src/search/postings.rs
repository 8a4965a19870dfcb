//! Lists of the records that have a term, and their intersection.

use std::collections::BTreeSet;
use std::ops::Range;

use super::check::misleading;
use crate::Result;
use crate::store::{Block, IndexView, Term};

/// As [`intersect`], of the records that also have one of `any_of`, unless that is empty.
pub(super) fn find(
    index: &dyn IndexView,
    terms: &[Term],
    any_of: &BTreeSet<Term>,
    range: Range<u64>,
    backwards: bool,
    limit: usize,
) -> Result<Vec<u64>> {
    let cursor = |term| Cursor { index, term, block: None };
    if any_of.is_empty() {
        return intersect(terms.iter().map(cursor).collect(), range, backwards, limit);
    }
    let mut found = BTreeSet::new();
    for one in any_of {
        let cursors = [one].into_iter().chain(terms).map(cursor).collect();
        found.extend(intersect(cursors, range.clone(), backwards, limit)?);
    }
    let found = found.into_iter();
    Ok(if backwards { found.rev().take(limit).collect() } else { found.take(limit).collect() })
}

/// The first `limit` indexes in `range` that have every term, or the last if `backwards`.
///
/// Each list in turn leaps to the candidate or beyond it, so the work follows the shortest list
/// and the limit, and not the size of the log.
fn intersect(
    mut cursors: Vec<Cursor<'_>>,
    range: Range<u64>,
    backwards: bool,
    limit: usize,
) -> Result<Vec<u64>> {
    let mut candidate = if backwards { range.end.wrapping_sub(1) } else { range.start };
    let (mut found, mut agreed) = (Vec::new(), 0);
    for turn in (0..cursors.len()).cycle() {
        if found.len() >= limit || !range.contains(&candidate) {
            break;
        }
        let cursor = &mut cursors[turn];
        let next = if backwards { cursor.down_to(candidate)? } else { cursor.up_to(candidate)? };
        let Some(next) = next.filter(|next| range.contains(next)) else { break };
        // Only a list that is out of order leads back, and following it might never end.
        if next != candidate && (next < candidate) != backwards {
            return Err(misleading());
        }
        agreed = if next == candidate { agreed + 1 } else { 1 };
        candidate = next;
        if agreed == cursors.len() {
            found.push(candidate);
            candidate = if backwards { candidate.wrapping_sub(1) } else { candidate + 1 };
            agreed = 0;
        }
    }
    Ok(found)
}

/// Walks one term's list in one direction, keeping the block that it is in.
struct Cursor<'a> {
    index: &'a dyn IndexView,
    term: &'a Term,
    block: Option<Block>,
}

impl Cursor<'_> {
    /// The first record at or after `place`.
    fn up_to(&mut self, place: u64) -> Result<Option<u64>> {
        if self.block.as_ref().is_none_or(|block| block.last < place) {
            self.block = self.index.block_from(self.term, place)?;
        }
        Ok(self.block.as_ref().and_then(|block| block.get(block.rank(place))))
    }

    /// The last record at or before `place`.
    fn down_to(&mut self, place: u64) -> Result<Option<u64>> {
        if self.last_in_block(place).is_none() {
            self.block = self.index.block_from(self.term, place)?;
        }
        if self.last_in_block(place).is_none() {
            self.block = self.index.block_before(self.term, place)?;
        }
        Ok(self.last_in_block(place))
    }

    fn last_in_block(&self, place: u64) -> Option<u64> {
        let block = self.block.as_ref()?;
        block.get(block.rank(place + 1).checked_sub(1)?)
    }
}

impl Block {
    /// `places` rise, and span less than 65,536.
    pub(super) fn of(places: &[u64]) -> Self {
        let last = places.last().copied().unwrap_or_default();
        let gaps = places.iter().flat_map(|place| ((last - place) as u16).to_le_bytes());
        Self { last, gaps: gaps.collect() }
    }

    pub(super) fn places(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.gaps.as_chunks().0.iter().map(|&gap| self.place(gap))
    }

    /// How many of the records come before `place`.
    fn rank(&self, place: u64) -> usize {
        self.gaps.as_chunks().0.partition_point(|&gap| self.place(gap) < place)
    }

    fn get(&self, rank: usize) -> Option<u64> {
        self.gaps.as_chunks().0.get(rank).map(|&gap| self.place(gap))
    }

    fn place(&self, gap: [u8; 2]) -> u64 {
        self.last.saturating_sub(u16::from_le_bytes(gap).into())
    }
}
