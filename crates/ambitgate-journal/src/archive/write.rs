//! Adding to an archive. A run may be cut short at any point, or overlap with another.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Archive;
use super::bucket::Bucket;
use super::layout::{self, Contents};
use crate::head::Head;
use crate::store::{Row, View};
use crate::tree::{self, Frontier};
use crate::{Error, Journal, LogVerifier, Result, scan};

/// The result of [`Journal::archive`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Archived {
    /// How many records the archive now holds.
    pub records: u64,
    pub new_records: u64,
    pub new_segments: u64,
    pub new_blobs: u64,
}

impl Journal {
    /// Adds whatever `archive` lacks, and never replaces an object.
    ///
    /// What is written there cannot be taken back, so one of `keys` must have signed the head, and
    /// the journal must continue exactly what the archive holds.
    pub fn archive(&self, archive: &Archive, keys: &[LogVerifier]) -> Result<Archived> {
        // Another run, and a prune after it, may have passed what this one found in the archive.
        self.despite_prunes(|| self.add_to(archive, keys), Result::is_ok)
    }

    fn add_to(&self, archive: &Archive, keys: &[LogVerifier]) -> Result<Archived> {
        let bucket = Bucket::open_or_make(archive)?;
        // Listed first, so that the archive cannot be ahead of the snapshot.
        let contents = Contents::of(&bucket)?;
        let snapshot = self.snapshot()?;
        let archived = contents.head()?.as_ref().map(Head::tree).unwrap_or_default();
        let view = &*snapshot.view;
        if archived.size > snapshot.size()
            || archived != Frontier::default().grown_to(archived.size, view)?
        {
            return Err(bucket.diverged());
        }
        let Some(head) = &snapshot.head else { return Ok(Archived::default()) };
        head.require_signer(keys)?;
        let new_records = head.size - archived.size;
        let mut report = Archived { records: head.size, new_records, ..Archived::default() };
        if new_records == 0 {
            return Ok(report);
        }
        let first_left = snapshot.start()?;
        if let Some(elsewhere) = snapshot.elsewhere()?.filter(|_| archived.size < first_left) {
            return Err(Error::Invalid(format!(
                "the archive at {} lacks records that the store no longer has, so start it as a \
                 copy of the one that was last pruned against: {elsewhere}",
                bucket.name
            )));
        }
        check_records(view, archived.clone(), head)?;

        if !contents.has_format {
            bucket.create(layout::FORMAT_PATH, layout::format())?;
        }
        for digest in view.blobs()?.into_iter().filter(|digest| !contents.blobs.contains(digest)) {
            let bytes = snapshot.blob(digest)?.ok_or(Error::NoSuchBlob(digest))?;
            report.new_blobs += u64::from(bucket.create(&layout::blob_path(digest), bytes)?);
        }
        // An unfinished run may have left segments that reach beyond the archived head.
        let mut start = contents.segments.range(..=archived.size).next_back().map_or(0, |&at| at);
        while start < head.size {
            let rows = view.rows(start..head.size)?;
            if start >= first_left
                && !contents.segments.contains(&start)
                && bucket.create(&layout::segment_path(start), layout::encode_segment(&rows))?
            {
                report.new_segments += 1;
                start += rows.len() as u64;
            } else {
                start += pass_over_segment(&bucket, view, start, first_left..head.size)?;
            }
        }
        bucket.create(&layout::checkpoint_path(head.size), head.checkpoint.clone().into())?;
        bucket.create(&layout::head_path(head.size), head.encode()?)?;
        Ok(report)
    }
}

/// Checks that the records after `tree` lead to `head`, before any of them is written.
fn check_records(view: &dyn View, mut tree: Frontier, head: &Head) -> Result<()> {
    let hash = |row: Row| (row.index, tree::leaf_hash(&row.leaf), row.hashes);
    scan::rows(view, tree.size..head.size, hash, |(index, hash, stored)| {
        if index == tree.size && tree.push(hash) == stored { Ok(()) } else { Err(Head::mismatch()) }
    })?;
    if tree == head.tree() { Ok(()) } else { Err(Head::mismatch()) }
}

/// The length of a segment that is there already, once it is found to agree with the records
/// that are `stored`.
fn pass_over_segment(
    bucket: &Bucket,
    view: &dyn View,
    start: u64,
    stored: Range<u64>,
) -> Result<u64> {
    let segment = layout::read_segment(bucket, start)?;
    let both = stored.start.max(start)..stored.end.min(start + segment.len() as u64);
    let mut archived = segment.iter().skip_while(|row| row.index < stored.start);
    scan::rows(view, both, std::convert::identity, |row| {
        if archived.next() == Some(&row) { Ok(()) } else { Err(bucket.diverged()) }
    })?;
    Ok(segment.len() as u64)
}
