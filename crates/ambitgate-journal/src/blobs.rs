//! Large values that records cite by digest.

use std::collections::HashSet;

use ambitgate_core::{Digest, Hasher};
use parking_lot::Mutex;

use crate::store::View;
use crate::{Error, Journal, Result};

const MAX_REMEMBERED: usize = 4096;

impl Journal {
    /// Stores `bytes` durably, unless they are there already. Call it before the
    /// [`write`](Self::write) that cites them, not inside it.
    pub fn put_blob(&self, bytes: &[u8], digest: Digest) -> Result<()> {
        self.writer()?.refuse_reentry()?;
        if self.known_blobs.contains(digest) {
            return Ok(());
        }
        if !self.store.read()?.has_blob(digest)? {
            self.store.put_blob(digest, bytes)?;
        }
        self.known_blobs.insert(digest);
        Ok(())
    }
}

/// Blobs that this process has seen in the store, which never deletes one.
#[derive(Default)]
pub(crate) struct KnownBlobs(Mutex<HashSet<Digest>>);

impl KnownBlobs {
    pub fn require(&self, view: &dyn View, digest: Digest) -> Result<()> {
        if !self.contains(digest) {
            if !view.has_blob(digest)? {
                return Err(Error::NoSuchBlob(digest));
            }
            self.insert(digest);
        }
        Ok(())
    }

    fn contains(&self, digest: Digest) -> bool {
        self.0.lock().contains(&digest)
    }

    fn insert(&self, digest: Digest) {
        let mut known = self.0.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(digest);
    }
}

/// Gives a blob's parts to `visit`, and then checks its digest. `false` if there is no such blob.
pub(crate) fn read_checked(
    view: &dyn View,
    digest: Digest,
    mut visit: impl FnMut(&[u8]),
) -> Result<bool> {
    let mut hasher = Hasher::default();
    let found = view.blob(digest, &mut |part| {
        hasher.update(part);
        visit(part);
    })?;
    if found && hasher.finish() != digest {
        return Err(Error::Damaged(format!("blob {digest} does not match its digest")));
    }
    Ok(found)
}
