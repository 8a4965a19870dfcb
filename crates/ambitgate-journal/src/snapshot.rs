//! Reading.

use std::cell::OnceCell;
use std::ops::Range;

use ambitgate_core::{Digest, Time};

use crate::head::Head;
use crate::pruned::{Base, Border};
use crate::store::{Row, View};
use crate::tree::{self, Frontier};
use crate::{
    Elsewhere, Entry, Error, EvidenceId, LogVerifier, MemoryTables, Result, State, blobs, scan,
};

/// The journal at one moment.
pub struct Snapshot<'a> {
    pub(crate) view: Box<dyn View + 'a>,
    pub(crate) head: Option<Head>,
    pub(crate) clock: Time,
    /// Read on first use, since a decision has no need of it.
    pub(crate) border: OnceCell<Option<Border>>,
}

impl Snapshot<'_> {
    /// The time when the snapshot was taken, never before the last record.
    pub fn now(&self) -> Time {
        self.clock.max(self.last_time())
    }

    /// The number of records.
    pub fn size(&self) -> u64 {
        self.head.as_ref().map_or(0, |head| head.size)
    }

    /// The index of the first record that is not pruned.
    pub fn start(&self) -> Result<u64> {
        Ok(self.border()?.map_or(0, Border::start))
    }

    /// The part that is pruned, if any is.
    pub fn elsewhere(&self) -> Result<Option<Elsewhere>> {
        Ok(self.border()?.map(|border| border.pruned.elsewhere.clone()))
    }

    /// The tables as they stood before the record at [`start`](Self::start).
    pub fn tables_at_start(&self) -> Result<MemoryTables> {
        Ok(MemoryTables(self.base()?.tables))
    }

    /// Ends in [`Error::Pruned`] if the record at `index` is, whether or not it has been kept.
    pub fn require_unpruned(&self, index: u64) -> Result<()> {
        match self.border()? {
            Some(border) if index < border.start() => {
                Err(Error::Pruned(border.pruned.elsewhere.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Ends in [`Error::Damaged`] unless one of `keys` signed the head, or nothing is recorded.
    pub fn require_signer(&self, keys: &[LogVerifier]) -> Result<()> {
        match &self.head {
            Some(head) => head.require_signer(keys),
            None if self.view.rows(0..1)?.is_empty() => Ok(()),
            None => Err(Head::missing()),
        }
    }

    /// `None` if the log never had it, and [`Error::Pruned`] if the store no longer does.
    pub fn entry(&self, id: EvidenceId) -> Result<Option<Entry>> {
        stored_entry(&*self.view, self.size(), id)
    }

    /// The records in `range` that exist. A missing or altered one is [`Error::Damaged`]. Here as
    /// in every read of a range, one that starts too early is [`Error::Pruned`].
    pub fn entries(&self, range: Range<u64>) -> Result<Vec<Entry>> {
        self.collect(range, |entry| entry)
    }

    pub(crate) fn collect<T: Send>(
        &self,
        range: Range<u64>,
        map: impl Fn(Entry) -> T + Sync,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let keep = |mapped| {
            all.push(mapped);
            Ok::<_, Error>(())
        };
        self.each(range, map, keep)?;
        Ok(all)
    }

    /// The start of `range`, as far as it exists and fills `count` of the store's pages.
    pub fn first_pages(&self, range: Range<u64>, count: usize) -> Result<Range<u64>> {
        let end = range.end.min(self.size());
        let start = range.start.min(end);
        self.require_unpruned(start)?;
        let mut pages = scan::pages(&*self.view, start..end).take(count);
        // If records are missing, the range keeps them, so that reading it fails.
        pages.try_fold(start..end, |_, page| {
            Ok(start..page?.last().map_or(end, |row| row.index + 1))
        })
    }

    /// Gives each record in `range` to `map`, on all cores, and the results to `fold`, in order
    /// and on this thread. Memory does not grow with the range.
    ///
    /// It ends in [`Error::Damaged`] unless those are the records that the head commits to, each
    /// in its place.
    pub fn scan<T: Send, E: From<Error>>(
        &self,
        range: Range<u64>,
        map: impl Fn(Entry) -> T + Sync,
        mut fold: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(head) = self.head.as_ref().filter(|head| range.start < head.size) else {
            return Ok(());
        };
        let mut tree = Frontier::default().grown_to(range.start, &*self.view)?;
        let map = |entry: Entry| (entry.hash, map(entry));
        self.each(range, map, |(hash, mapped)| {
            tree.push(hash);
            fold(mapped)
        })?;
        if tree.grown_to(head.size, &*self.view)?.root() != head.checkpoint()?.root() {
            return Err(Head::mismatch().into());
        }
        Ok(())
    }

    /// As [`scan`](Self::scan), but checks each record only against the hash stored with it.
    pub(crate) fn each<T: Send, E: From<Error>>(
        &self,
        range: Range<u64>,
        map: impl Fn(Entry) -> T + Sync,
        mut fold: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut left = range.start..range.end.min(self.size());
        if !left.is_empty() {
            self.require_unpruned(left.start)?;
        }
        let map = |row: Row| (row.index, Entry::from_row(row).map(&map));
        scan::rows(&*self.view, left.clone(), map, |(index, mapped)| match left.next() {
            Some(expected) if expected != index => Err(missing(expected).into()),
            _ => fold(mapped?),
        })?;
        left.next().map_or(Ok(()), |index| Err(missing(index).into()))
    }

    /// The index of the first record at or after `time` that is not pruned, or else the size.
    pub fn index_at(&self, time: Time) -> Result<u64> {
        let (mut low, mut high) = (self.start()?, self.size());
        while low < high {
            let middle = low + (high - low) / 2;
            if self.entry_at(middle)?.at < time {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    /// A blob, checked against its digest.
    pub fn blob(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let found = blobs::read_checked(&*self.view, digest, |part| bytes.extend(part))?;
        Ok(found.then_some(bytes))
    }

    pub(crate) fn border(&self) -> Result<Option<&Border>> {
        if self.border.get().is_none() {
            let _ = self.border.set(Border::of(&*self.view)?);
        }
        Ok(self.border.get().and_then(Option::as_ref))
    }

    /// It is believed only if the head commits to the record that gives its digest.
    pub(crate) fn base(&self) -> Result<Base> {
        let Some(border) = self.border()? else { return Ok(Base::default()) };
        let index = border.mark.record.index();
        if index >= self.size() {
            return Err(Head::mismatch());
        }
        self.scan(index..index + 1, drop, Ok::<_, Error>)?;
        border.base(&*self.view)
    }

    pub(crate) fn entry_at(&self, index: u64) -> Result<Entry> {
        entry_at(&*self.view, index)
    }

    pub(crate) fn last_time(&self) -> Time {
        self.head.as_ref().map_or(Time::MIN, |head| head.at)
    }
}

impl State for Snapshot<'_> {
    fn get_raw(&self, key: &str) -> Result<Option<String>> {
        self.view.get_raw(key)
    }

    fn scan_raw(&self, prefix: &str, from: &str, limit: usize) -> Result<Vec<(String, String)>> {
        self.view.scan_raw(prefix, from, limit)
    }
}

/// The record `id`, if it is among the first `size`.
pub(crate) fn stored_entry(view: &dyn View, size: u64, id: EvidenceId) -> Result<Option<Entry>> {
    let index = id.index();
    if index >= size {
        return Ok(None);
    }
    if let Some(row) = view.rows(index..index + 1)?.pop() {
        return Ok(Some(Entry::from_row(row)?).filter(|entry| entry.id == id));
    }
    let hashes = tree::stored_hashes(view, index)?.unwrap_or_default();
    match Border::of(view)?.filter(|border| index < border.start()).zip(hashes.first_chunk()) {
        Some((_, &hash)) if EvidenceId::new(index, Digest(hash)) != id => Ok(None),
        Some((border, _)) => Err(Error::Pruned(border.pruned.elsewhere)),
        None => Err(missing(index)),
    }
}

fn entry_at(view: &dyn View, index: u64) -> Result<Entry> {
    Entry::from_row(view.rows(index..index + 1)?.pop().ok_or_else(|| missing(index))?)
}

fn missing(index: u64) -> Error {
    Error::Damaged(format!("record {index} is missing"))
}
