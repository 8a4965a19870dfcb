//! What records cite, parsed once each: manifests, and their lists of owners.

use std::collections::VecDeque;
use std::sync::Arc;

use ambitgate_core::context::Manifest;
use parking_lot::Mutex;

use crate::release::{Owners, ReleaseRef};
use crate::source::trust::stored;
use crate::{Digest, Engine, Error, Result};

/// How many sources stay in memory, besides those of the last two manifests.
const KEPT_SOURCES: usize = 500_000;

#[derive(Default)]
pub(crate) struct Manifests {
    /// The latest first.
    kept: Mutex<VecDeque<(Digest, Arc<Manifest>)>>,
    /// The last that was asked for, by the digest of its manifest.
    owners: Mutex<Option<(Digest, Arc<Owners>)>>,
}

/// The owners of a cited manifest, if its list is in the journal or still beside its `file`.
pub(crate) fn cited_owners(
    engine: &Engine,
    release: &ReleaseRef,
    manifest: &Manifest,
    file: Option<&str>,
) -> Option<Arc<Owners>> {
    let digest = release.manifest_sha256;
    let mut kept = engine.cache::<Manifests>().owners.lock();
    if kept.as_ref().is_none_or(|(known, _)| *known != digest) {
        *kept = Some((digest, Owners::read(engine, manifest, file).ok()??.into()));
    }
    kept.as_ref().map(|(_, owners)| owners.clone())
}

/// The manifest with the digest that a record gives. Who signed it is not checked here.
pub(crate) fn cited_manifest(engine: &Engine, release: &ReleaseRef) -> Result<Arc<Manifest>> {
    let digest = release.manifest_sha256;
    // Held while parsing, so that threads that need the same one wait and do not repeat it.
    let mut kept = engine.cache::<Manifests>().kept.lock();
    if let Some((_, manifest)) = kept.iter().find(|(known, _)| *known == digest) {
        return Ok(manifest.clone());
    }
    let manifest = Manifest::parse(&stored(engine.journal(), digest)?);
    let manifest = Arc::new(manifest.map_err(|error| Error::invalid("manifest_invalid", error))?);
    kept.push_front((digest, manifest.clone()));
    let mut sources = 0;
    let within = kept.iter().skip(2).take(62).take_while(|(_, manifest)| {
        sources += manifest.sources().len();
        sources <= KEPT_SOURCES
    });
    let keep = 2 + within.count();
    kept.truncate(keep);
    Ok(manifest)
}
