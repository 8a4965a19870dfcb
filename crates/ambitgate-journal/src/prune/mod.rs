//! Removing the oldest records from the store, once an archive is shown to hold them.
//!
//! A prune first only reads: see [`plan`]. One commit then records it, moves the border and removes
//! the blobs. From there on readers take the records to be elsewhere, and [`sweep`] deletes them in
//! small commits. A prune that is killed at any point is finished by the next, which believes
//! nothing of the first and compares what is left with the archive again.

mod plan;
mod repeat;
mod sweep;

use std::collections::BTreeSet;

use ambitgate_core::{Digest, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::plan::{Advance, Plan, spare_cited};
pub(crate) use self::repeat::Repeat;
use crate::pruned::{Base, Mark};
use crate::store::{Batch, Removal};
use crate::{
    Archive, ArchiveStore, Elsewhere, Error, EvidenceId, Journal, Pruned, Result, Snapshot, State,
};

/// The result of [`Journal::prune`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PruneReport {
    /// How many records this call deleted from the store.
    pub removed_records: u64,
    pub removed_blobs: u64,
    /// How many are old enough, but stay because the archive does not have them yet.
    pub unarchived_records: u64,
    /// The record of this prune. Absent if nothing more was old enough and archived.
    pub id: Option<EvidenceId>,
    /// All that has been pruned so far.
    pub elsewhere: Option<Elsewhere>,
}

/// Names the records that must stay readable for as long as the tables are as given.
pub type Keep<'a> = &'a dyn Fn(&Snapshot<'_>, &dyn State) -> Result<BTreeSet<EvidenceId>>;

impl Journal {
    /// Removes the records made before `before` that `archive` holds, and the blobs there that no
    /// other record cites. The archive is only read. The tables, the tree and every id stay as they are.
    ///
    /// `keep` is given the tables as the removed records left them. What a later record or a later
    /// state of the tables refers to is named there or is no older, so it cannot be outrun.
    pub fn prune(&self, before: Time, archive: &Archive, keep: Keep<'_>) -> Result<PruneReport> {
        self.require_prunable()?;
        let plan = || {
            // Listed first, so that the archive cannot be ahead of the snapshot.
            let archived = ArchiveStore::open_flushing(archive)?;
            Plan::new(self, &self.snapshot()?, &archived, before, keep)
        };
        let Plan { mut mark, kept, advance, unarchived, elsewhere } =
            self.despite_prunes(plan, Result::is_ok)?;
        let mut report = PruneReport { unarchived_records: unarchived, ..PruneReport::default() };
        let Some(elsewhere) = elsewhere else { return Ok(report) };
        if let Some(advance) = advance {
            let (moved, removed_blobs) = self.move_border(mark, elsewhere.clone(), advance)?;
            (mark, report.id, report.removed_blobs) =
                (Some(moved), Some(moved.record), removed_blobs);
        }
        if let Some(mark) = mark {
            report.removed_records = self.sweep(mark, elsewhere.records, &kept)?;
        }
        Ok(PruneReport { elsewhere: Some(elsewhere), ..report })
    }

    /// Fails unless this journal has a key, and its store would let it prune.
    pub fn require_prunable(&self) -> Result<()> {
        self.writer().and_then(|_| self.store.require_prunable())
    }

    /// Records the prune. Returns the new mark, and how many blobs went.
    fn move_border(
        &self,
        found: Option<Mark>,
        elsewhere: Elsewhere,
        Advance { base, mut blobs, mut read_to }: Advance,
    ) -> Result<(Mark, u64)> {
        let (base_sha256, parts) = base.parts()?;
        for part in parts {
            self.remove(None, part)?;
        }
        // What was appended during the plan is read now, so that little is left for under the lock.
        let snapshot = self.snapshot()?;
        let size = snapshot.size();
        spare_cited(
            &self.kinds,
            &*snapshot.view,
            std::mem::replace(&mut read_to, size)..size,
            &mut blobs,
        )?;
        drop(snapshot);

        let kinds = self.kinds.clone();
        // In a commit of its own, so that a store that refuses it fails nobody else.
        self.write_urgently(move |tx| {
            let now = Mark::of(tx.view())?;
            if now.map(|mark| mark.record) != found.map(|mark| mark.record) {
                return Err(overtaken());
            }
            spare_cited(&kinds, tx.view(), read_to..tx.size(), &mut blobs)?;
            let removed: Vec<Digest> = blobs.iter().copied().collect();
            let record = tx.append(&Pruned { elsewhere, base_sha256, removed_blobs: blobs })?;
            let mark = Mark { record, swept: now.map_or(0, |mark| mark.swept) };
            let count = removed.len() as u64;
            let mut removal = Removal { blobs: removed, ..Removal::default() };
            mark.store(&mut removal)?;
            Base::discard_others(base_sha256, &mut removal);
            tx.remove(removal);
            Ok((mark, count))
        })
    }

    /// Makes a commit that appends nothing, provided that the store still has the `expected` mark.
    fn remove(&self, expected: Option<Mark>, removal: Removal) -> Result<()> {
        let transaction = self.store.write()?;
        if expected.is_some() && Mark::of(&*transaction)? != expected {
            return Err(overtaken());
        }
        let head = transaction.head()?.ok_or_else(overtaken)?;
        let batch = Batch { removal: Some(removal), is_urgent: true, ..Batch::default() };
        transaction.commit(&batch, &head)
    }
}

fn overtaken() -> Error {
    Error::Unavailable("another prune is at work on it".into())
}
