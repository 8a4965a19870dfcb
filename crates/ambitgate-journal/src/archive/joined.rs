//! A pruned store and its archive, read as one whole journal.

use std::ops::Range;

use ambitgate_core::Digest;

use super::{Archive, ArchiveStore};
use crate::head::Head;
use crate::pruned::{Border, MARK};
use crate::store::{IndexView, Row, View};
use crate::{Error, Result, State, Store};

/// Reads from the archive what has been pruned from the store. It cannot be written to.
pub struct JoinedStore {
    store: Box<dyn Store>,
    archive: ArchiveStore,
}

impl JoinedStore {
    /// Fails unless the archive is of this store's log.
    pub fn open(store: Box<dyn Store>, archive: &Archive) -> Result<Self> {
        let archive = ArchiveStore::open(archive)?;
        let view = store.read()?;
        let head = view.head()?.as_deref().map(Head::decode).transpose()?;
        match archive.head_within(head.map_or(0, |head| head.size), &*view) {
            // That is for `verify` to report.
            Ok(_) | Err(Error::Damaged(_)) => drop(view),
            Err(error) => return Err(error),
        }
        Ok(Self { store, archive })
    }
}

impl Store for JoinedStore {
    fn read(&self) -> Result<Box<dyn View + '_>> {
        let view = self.store.read()?;
        let start = Border::of(&*view)?.map_or(0, |border| border.start());
        if start > self.archive.size() {
            let (name, size) = (self.archive.name(), self.archive.size());
            return Err(Error::Unproven(format!(
                "the archive at {name} has {size} records, but {start} were pruned"
            )));
        }
        Ok(Box::new(Joined { view, archive: &self.archive, start }))
    }

    /// The store's own index leaves the pruned records out.
    fn index(&self) -> Result<Option<Box<dyn IndexView + '_>>> {
        Ok(None)
    }

    fn without_archive(&self) -> Option<&dyn Store> {
        Some(&*self.store)
    }
}

struct Joined<'a> {
    view: Box<dyn View + 'a>,
    archive: &'a ArchiveStore,
    /// The first record that is read from the store.
    start: u64,
}

impl View for Joined<'_> {
    fn head(&self) -> Result<Option<Vec<u8>>> {
        self.view.head()
    }

    fn least_size(&self) -> u64 {
        self.view.least_size()
    }

    fn rows(&self, range: Range<u64>) -> Result<Vec<Row>> {
        let archived = self.archive.rows(range.start..range.end.min(self.start))?;
        let rest = range.start.max(self.start)..range.end;
        if archived.is_empty() && !rest.is_empty() { self.view.rows(rest) } else { Ok(archived) }
    }

    fn hashes(&self, index: u64) -> Result<Option<Vec<u8>>> {
        self.view.hashes(index)
    }

    fn remnant_from(&self, key: &str) -> Result<Option<(String, Vec<u8>)>> {
        Ok(self.view.remnant_from(key)?.filter(|(key, _)| key != MARK))
    }

    fn has_blob(&self, digest: Digest) -> Result<bool> {
        Ok(self.view.has_blob(digest)? || self.archive.has_blob(digest)?)
    }

    fn blob(&self, digest: Digest, visit: &mut dyn FnMut(&[u8])) -> Result<bool> {
        Ok(self.view.blob(digest, visit)? || self.archive.blob(digest, visit)?)
    }

    fn blobs(&self) -> Result<Vec<Digest>> {
        let mut all = [self.view.blobs()?, self.archive.blobs()?].concat();
        all.sort_unstable();
        all.dedup();
        Ok(all)
    }

    fn keeps_tables(&self) -> bool {
        self.view.keeps_tables()
    }
}

impl State for Joined<'_> {
    fn get_raw(&self, key: &str) -> Result<Option<String>> {
        self.view.get_raw(key)
    }

    fn scan_raw(&self, prefix: &str, from: &str, limit: usize) -> Result<Vec<(String, String)>> {
        self.view.scan_raw(prefix, from, limit)
    }
}
