//! Large values that records cite by digest.

use std::collections::HashSet;

use ambitgate_core::{Digest, Hasher};
use parking_lot::Mutex;

use crate::store::View;
use crate::{Error, Result};

const MAX_REMEMBERED: usize = 4096;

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

    pub fn contains(&self, digest: Digest) -> bool {
        self.0.lock().contains(&digest)
    }

    pub fn insert(&self, digest: Digest) {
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
