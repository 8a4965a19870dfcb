//! Moving a journal to another store.

use crate::prune::Repeat;
use crate::store::{Batch, PAGE_ROWS, Removal};
use crate::{Error, Journal, Keep, LogVerifier, Result, Store, Verification, scan, tables};

impl Journal {
    /// Verifies this journal and copies all of it into `target`, which must have no records. The
    /// records appear there all at once or not at all, with the same ids and checkpoints. A pruned
    /// journal is copied as it is, and an archive gives a whole one.
    ///
    /// This moves an embedded journal into PostgreSQL, or makes a backup.
    /// Only one of the two may be written to afterwards, or the log forks.
    pub fn copy_to(&self, target: &dyn Store, keys: &[LogVerifier]) -> Result<Verification> {
        self.copy(target, keys, None)
    }

    /// As [`copy_to`](Self::copy_to), for an archive. It leaves out what its latest
    /// [prune](Self::prune) removed, so the target needs no more room than the store had.
    pub fn restore_to(
        &self,
        target: &dyn Store,
        keys: &[LogVerifier],
        keep: Keep<'_>,
    ) -> Result<Verification> {
        self.copy(target, keys, Some(keep))
    }

    fn copy(
        &self,
        target: &dyn Store,
        keys: &[LogVerifier],
        keep: Option<Keep<'_>>,
    ) -> Result<Verification> {
        let occupied = || Error::Invalid("the target already holds a journal".into());
        if target.read()?.head()?.is_some() {
            return Err(occupied());
        }
        let snapshot = self.snapshot()?;
        let view = &*snapshot.view;
        let (mut verification, derived) = self.audit(Ok(view), keys, None, None)?;
        if let Some(fault) = verification.faults.first() {
            return Err(Error::Damaged(fault.clone()));
        }
        let Some(head) = &snapshot.head else { return Ok(verification) };
        let keep = keep.filter(|_| verification.elsewhere.is_none());
        let repeat = keep.map(|keep| Repeat::of(&self.kinds, &snapshot, &derived, keep));
        let mut repeat = repeat.transpose()?.flatten();
        let mut blobs = view.blobs()?;
        if let Some(repeat) = &repeat {
            verification.elsewhere = Some(repeat.elsewhere.clone());
            blobs.retain(|digest| repeat.blobs.contains(digest));
        }
        if verification.elsewhere.is_some() {
            target.require_prunable()?;
        }
        for digest in blobs {
            target.put_blob(digest, &snapshot.blob(digest)?.ok_or(Error::NoSuchBlob(digest))?)?;
        }

        let mut transaction = target.write()?;
        if transaction.head()?.is_some() {
            return Err(occupied());
        }
        for rows in scan::pages(view, 0..head.size) {
            transaction.stage(&match &mut repeat {
                Some(repeat) => repeat.thin(rows?)?,
                None => Batch { rows: rows?, ..Batch::default() },
            })?;
        }
        let mut leave =
            |removal| transaction.stage(&Batch { removal: Some(removal), ..Batch::default() });
        repeat.into_iter().flat_map(|repeat| repeat.remnants).try_for_each(&mut leave)?;
        let mut from = String::new();
        while let Some((key, bytes)) = view.remnant_from(&from)? {
            from = tables::successor(&key);
            leave(Removal { remnants: [(key, bytes)].into(), ..Removal::default() })?;
        }
        let mut rows = derived.0.into_iter().map(|(key, json)| (key, Some(json))).peekable();
        while rows.peek().is_some() {
            let changes = rows.by_ref().take(PAGE_ROWS).collect();
            transaction.stage(&Batch { changes, ..Batch::default() })?;
        }
        transaction.commit(&Batch::default(), &head.encode()?)?;
        Ok(verification)
    }
}
