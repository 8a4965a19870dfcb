//! Large values that records cite by digest.

use std::collections::HashSet;

use ambitgate_core::{Digest, Hasher};
use parking_lot::Mutex;

use crate::store::View;
use crate::{Error, EvidenceId, Result};

const MAX_REMEMBERED: usize = 4096;

/// Blobs that this process has seen in the store since a prune. Only a later one deletes any.
#[derive(Default)]
pub(crate) struct KnownBlobs(Mutex<(Option<EvidenceId>, HashSet<Digest>)>);

impl KnownBlobs {
    /// Call it under the write lock, with the record of the latest prune.
    pub fn require(
        &self,
        view: &dyn View,
        prune: Option<EvidenceId>,
        digests: &[Digest],
    ) -> Result<()> {
        let (since, known) = &mut *self.0.lock();
        if std::mem::replace(since, prune) != prune || known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        for &digest in digests {
            if !known.contains(&digest) {
                if !view.has_blob(digest)? {
                    return Err(Error::NoSuchBlob(digest));
                }
                known.insert(digest);
            }
        }
        Ok(())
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
