//! A release read back from its folder, for reports. Its signature is not checked here.

use std::path::Path;

use ambitgate::release::{Expiring, ListExpiring, Owners};
use ambitgate_core::context::{Manifest, files, limits};

use super::Edition;
use crate::input::read;
use crate::{Error, Reason};

/// A manifest, and the owners from the list of sources beside it.
#[derive(Debug)]
pub struct Published {
    manifest: Manifest,
    edition: Edition,
    owners: Option<Owners>,
}

impl Published {
    /// `path` is a release's manifest.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (bytes, manifest) = Self::read_manifest(path)?;
        let edition = Edition::of(manifest.release_id(), &bytes);
        let list = read(&path.with_file_name(files::SOURCES), 2 * limits::MANIFEST_BYTES).ok();
        let owners = list.and_then(|list| Owners::parse(&manifest, &list));
        Ok(Self { manifest, edition, owners })
    }

    /// A manifest's exact bytes, and what they say.
    pub(crate) fn read_manifest(path: &Path) -> Result<(Vec<u8>, Manifest), Error> {
        let bytes = read(path, limits::MANIFEST_BYTES)?;
        let help = "name a folder that `release build` wrote, or the manifest in it";
        let manifest = Manifest::parse(&bytes).map_err(|error| Error::input(path, error, help))?;
        Ok((bytes, manifest))
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn edition(&self) -> &Edition {
        &self.edition
    }

    /// False if the list of sources is absent, another tool's, or not the one the manifest covers.
    pub fn knows_owners(&self) -> bool {
        self.owners.is_some()
    }

    /// All of a source's owners, in one line.
    pub fn owner(&self, source_id: &str) -> Option<&str> {
        self.owners.as_ref()?.line(&self.manifest, source_id)
    }

    /// Why the build left a source out, if it did.
    pub fn left_out_for(&self, source_id: &str) -> Option<Reason> {
        self.owners.as_ref()?.why_excluded(source_id).first().copied()
    }

    /// What `release/expiring` would answer if this release were the current one.
    pub fn expiring(&self, query: &ListExpiring) -> ambitgate::Result<Expiring> {
        query.against(&self.manifest, self.edition.manifest_sha256, self.owners.as_ref())
    }
}
