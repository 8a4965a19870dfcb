//! A release read back from its folder, for reports. Its signature is not checked here.

use std::path::Path;

use ambitgate_core::Digest;
use ambitgate_core::context::{Manifest, files, limits};
use serde::Deserialize;

use super::{Edition, Row, SOURCES_SCHEMA};
use crate::input::read;
use crate::{Error, Reason};

/// A manifest, and the owners from the list of sources beside it.
#[derive(Debug)]
pub struct Published {
    manifest: Manifest,
    edition: Edition,
    /// In order of id.
    rows: Option<Vec<Row<String>>>,
}

#[derive(Deserialize)]
struct Sources {
    schema_version: String,
    sources: Vec<Row<String>>,
    excluded: Vec<Row<String>>,
}

impl Published {
    /// `path` is a release's manifest.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (bytes, manifest) = Self::read_manifest(path)?;
        let edition = Edition::of(manifest.release_id(), &bytes);
        let list = read(&path.with_file_name(files::SOURCES), 2 * limits::MANIFEST_BYTES).ok();
        let list = list.filter(|bytes| Digest::of(bytes) == manifest.header().sources_sha256);
        let list = list.and_then(|bytes| serde_json::from_slice::<Sources>(&bytes).ok());
        let rows = list.filter(|list| list.schema_version == SOURCES_SCHEMA).map(|list| {
            let mut rows: Vec<_> = list.sources.into_iter().chain(list.excluded).collect();
            rows.sort_by(|a, b| a.source_id.cmp(&b.source_id));
            rows
        });
        Ok(Self { manifest, edition, rows })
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
        self.rows.is_some()
    }

    pub fn owner(&self, source_id: &str) -> Option<&str> {
        self.row(source_id)?.owner.as_deref()
    }

    /// Why the build left a source out, if it did.
    pub fn left_out_for(&self, source_id: &str) -> Option<Reason> {
        self.row(source_id)?.reason
    }

    fn row(&self, source_id: &str) -> Option<&Row<String>> {
        let rows = self.rows.as_ref()?;
        rows.get(rows.binary_search_by(|row| row.source_id.as_str().cmp(source_id)).ok()?)
    }
}
