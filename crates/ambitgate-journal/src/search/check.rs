//! Comparing the search index with the records, in constant memory.
//!
//! Each side adds up a hash of every pair of a term and a record's place. The hash is keyed afresh
//! for each check, so no edit can be made to leave the sum as it was.

use std::hash::BuildHasher as _;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{Scope, ScopedJoinHandle};

use foldhash::quality::RandomState;

use super::terms::indexed_form;
use crate::store::Term;
use crate::{Error, EvidenceId, Result, Store};

/// Adds up the index on a thread of its own, while the caller goes through the records.
pub(crate) struct IndexCheck<'scope> {
    pub sums: Sums,
    of_records: u64,
    /// Takes the place of the first record that is not pruned.
    start: Sender<u64>,
    /// Searches pass over an index whose last record is not the log's.
    is_in_use: bool,
    of_index: ScopedJoinHandle<'scope, Result<Option<u64>>>,
}

#[derive(Clone)]
pub(crate) struct Sums {
    hasher: RandomState,
    /// Where the index ends.
    last: EvidenceId,
}

impl<'scope> IndexCheck<'scope> {
    /// Call it before viewing the log, so that the index cannot be ahead. `None` if there is no
    /// index that a search could open.
    pub fn start(
        scope: &'scope Scope<'scope, '_>,
        store: &'scope dyn Store,
    ) -> Result<Option<Self>> {
        let (opened, on_opened) = mpsc::channel();
        let (start, on_start) = mpsc::channel();
        let of_index = scope.spawn(move || Sums::of_index(store, &opened, &on_start));
        match on_opened.recv() {
            Ok(sums) => Ok(Some(Self { sums, of_records: 0, start, is_in_use: false, of_index })),
            Err(_) => match join(of_index) {
                Ok(_) | Err(Error::Damaged(_)) => Ok(None),
                Err(error) => Err(error),
            },
        }
    }

    /// Lets the thread begin. The index may still have records before `start`, which no search finds.
    pub fn begin_at(&self, start: u64) {
        let _ = self.start.send(start);
    }

    /// Counts what [`Sums::of_record`] gave for the record `id`.
    pub fn count(&mut self, id: EvidenceId, sum: u64) {
        self.of_records = self.of_records.wrapping_add(sum);
        self.is_in_use |= id == self.sums.last;
    }

    /// [`Error::Damaged`] if a search could miss a record, or be led to a wrong one.
    pub fn finish(self) -> Result<()> {
        drop(self.start);
        match join(self.of_index) {
            Ok(Some(sum)) if self.is_in_use && sum != self.of_records => Err(misleading()),
            Err(Error::Damaged(_)) if self.is_in_use => Err(misleading()),
            Ok(_) | Err(Error::Damaged(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Sums {
    /// Whether the index reaches the record at `place`.
    pub fn covers(&self, place: u64) -> bool {
        place <= self.last.index()
    }

    /// A term as a record gives it.
    pub fn term(&self, field: &str, value: &str) -> u64 {
        self.hasher.hash_one((field, &*indexed_form(value)))
    }

    pub fn of_record(&self, place: u64, mut terms: Vec<u64>) -> u64 {
        terms.sort_unstable();
        terms.dedup();
        terms.into_iter().map(|term| self.hasher.hash_one((term, place))).fold(0, u64::wrapping_add)
    }

    fn of_index(
        store: &dyn Store,
        opened: &Sender<Self>,
        start: &Receiver<u64>,
    ) -> Result<Option<u64>> {
        let Some(index) = store.index()? else { return Ok(None) };
        let Some(last) = index.last()? else { return Ok(None) };
        let sums = Self { hasher: RandomState::default(), last };
        let _ = opened.send(sums.clone());
        let Ok(start) = start.recv() else { return Ok(None) };

        let (mut sum, mut before) = (0_u64, None::<(Term, u64)>);
        index.each_block(&mut |term, block| {
            // A search seeks, so the right places in the wrong order would still be passed over.
            let first = block.places().next();
            let follows = before.as_ref().is_none_or(|(t, last)| (t, Some(*last)) < (&term, first));
            let rises = block.places().is_sorted_by(|a, b| a < b);
            if !follows || !rises || block.places().next_back() != Some(block.last) {
                return Err(misleading());
            }
            let hash = sums.hasher.hash_one((&*term.field, &*term.value));
            let places = block.places().filter(|&place| place >= start);
            let pairs = places.map(|place| sums.hasher.hash_one((hash, place)));
            sum = pairs.fold(sum, u64::wrapping_add);
            before = Some((term, block.last));
            Ok(())
        })?;
        Ok(Some(sum))
    }
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub(super) fn misleading() -> Error {
    Error::Damaged("the search index does not match the records; run `journal reindex`".into())
}
