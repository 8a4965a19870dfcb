//! An archive as a read-only store.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use ambitgate_core::Digest;
use parking_lot::Mutex;

use super::Archive;
use super::bucket::Bucket;
use super::layout::{self, Contents};
use crate::head::Head;
use crate::store::{Row, View};
use crate::tree::Frontier;
use crate::{Error, Result, State, Store};

const CACHED_SEGMENTS: usize = 4;

/// The journal as an archive held it when this was opened. It has the records and the blobs, so
/// it can be verified, proved from, searched and replayed. It has no derived tables.
pub struct ArchiveStore {
    bucket: Bucket,
    location: String,
    contents: Contents,
    /// Records beyond this were left by a run that did not finish.
    size: u64,
    recent: Mutex<VecDeque<(u64, Arc<[Row]>)>>,
}

impl ArchiveStore {
    pub fn open(archive: &Archive) -> Result<Self> {
        Self::over(Bucket::open(archive)?, archive)
    }

    /// For a reader that will rely on the archive alone for what it has read.
    pub(crate) fn open_flushing(archive: &Archive) -> Result<Self> {
        Self::over(Bucket::open_flushing(archive)?, archive)
    }

    fn over(bucket: Bucket, archive: &Archive) -> Result<Self> {
        let contents = Contents::of(&bucket)?;
        if contents.head.is_none() && contents.segments.is_empty() {
            return Err(Error::Invalid(format!("nothing is archived at {}", bucket.name)));
        }
        // A missing or damaged head is for `verify` to report.
        let size = contents.head().ok().flatten().map_or(u64::MAX, |head| head.size);
        let location = archive.location.clone();
        Ok(Self { bucket, location, contents, size, recent: Mutex::default() })
    }

    pub(crate) fn name(&self) -> &str {
        &self.bucket.name
    }

    pub(crate) fn location(&self) -> &str {
        &self.location
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// The archive's head, if the log in `view`, of `size` records, continues it.
    pub(crate) fn head_within(&self, size: u64, view: &dyn View) -> Result<Head> {
        let head = self.contents.head().ok().flatten().ok_or_else(|| {
            Error::Unproven(format!("the archive at {} has no head that can be read", self.name()))
        })?;
        if head.size > size || head.tree() != Frontier::default().grown_to(head.size, view)? {
            return Err(self.bucket.diverged());
        }
        Ok(head)
    }

    fn segment(&self, start: u64) -> Result<Arc<[Row]>> {
        if let Some((_, rows)) = self.recent.lock().iter().find(|(at, _)| *at == start) {
            return Ok(Arc::clone(rows));
        }
        let rows: Arc<[Row]> = layout::read_segment(&self.bucket, start)?.into();
        // A scan would pass over a segment that starts inside this one, and a look-up would use it.
        let inside = start.saturating_add(1)..start.saturating_add(rows.len() as u64);
        if let Some(&intruder) = self.contents.segments.range(inside).next() {
            let (name, path) = (&self.bucket.name, layout::segment_path(intruder));
            return Err(Error::Damaged(format!("{name}/{path} starts inside another segment")));
        }
        let mut recent = self.recent.lock();
        recent.push_front((start, Arc::clone(&rows)));
        recent.truncate(CACHED_SEGMENTS);
        Ok(rows)
    }
}

impl Store for ArchiveStore {
    fn read(&self) -> Result<Box<dyn View + '_>> {
        Ok(Box::new(self))
    }
}

impl View for &ArchiveStore {
    fn head(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.contents.head.clone())
    }

    fn rows(&self, range: Range<u64>) -> Result<Vec<Row>> {
        let range = range.start..range.end.min(self.size);
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let starts = &self.contents.segments;
        let first = starts.range(..=range.start).next_back().copied().unwrap_or(range.start);
        for &start in starts.range(first..range.end) {
            let segment = self.segment(start)?;
            let rows: Vec<_> =
                segment.iter().filter(|row| range.contains(&row.index)).cloned().collect();
            if !rows.is_empty() {
                return Ok(rows);
            }
        }
        Ok(Vec::new())
    }

    fn hashes(&self, index: u64) -> Result<Option<Vec<u8>>> {
        Ok(self.rows(index..index + 1)?.pop().map(|row| row.hashes))
    }

    fn has_blob(&self, digest: Digest) -> Result<bool> {
        Ok(self.contents.blobs.contains(&digest))
    }

    fn blob(&self, digest: Digest, visit: &mut dyn FnMut(&[u8])) -> Result<bool> {
        Ok(self.bucket.get(&layout::blob_path(digest))?.as_deref().map(visit).is_some())
    }

    fn blobs(&self) -> Result<Vec<Digest>> {
        Ok(self.contents.blobs.iter().copied().collect())
    }

    fn keeps_tables(&self) -> bool {
        false
    }
}

impl State for &ArchiveStore {
    fn get_raw(&self, _: &str) -> Result<Option<String>> {
        Err(no_tables())
    }

    fn scan_raw(&self, _: &str, _: &str, _: usize) -> Result<Vec<(String, String)>> {
        Err(no_tables())
    }
}

fn no_tables() -> Error {
    Error::Invalid("an archive keeps records, not the current state that follows from them".into())
}
