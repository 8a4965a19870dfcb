//! Who owns each source, from the list of sources that a manifest's digest covers.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use ambitgate_core::context::{Manifest, files as names, limits};
use serde::Deserialize;

use super::Held;
use crate::{Digest, Engine, Result, files};

/// Each source's owner, in the manifest's order.
#[derive(Default)]
pub(super) struct Owners {
    names: Vec<String>,
    /// Places in `names`.
    of_sources: Vec<Option<u32>>,
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(rename = "schema_version")]
    _version: Version,
    #[serde(borrow)]
    sources: Vec<Row<'a>>,
}

#[derive(Deserialize)]
enum Version {
    #[serde(rename = "ambitgate.sources.v1")]
    V1,
}

#[derive(Deserialize)]
struct Row<'a> {
    #[serde(borrow)]
    source_id: Cow<'a, str>,
    owner: Option<String>,
}

impl Owners {
    /// `None` unless `list` is in our format, and is the one that `manifest` covers.
    pub fn parse(manifest: &Manifest, list: &[u8]) -> Option<Self> {
        if Digest::of(list) != manifest.header().sources_sha256 {
            return None;
        }
        let mut rows = serde_json::from_slice::<List>(list).ok()?.sources;
        rows.sort_by(|a, b| a.source_id.cmp(&b.source_id));
        let mut rows = rows.into_iter().peekable();
        let (mut owners, mut places) = (Self::default(), HashMap::new());
        for source in manifest.sources() {
            while rows.next_if(|row| *row.source_id < *source.source_id).is_some() {}
            let row = rows.next_if(|row| row.source_id == source.source_id);
            let place = row.and_then(|row| row.owner).map(|name| {
                *places.entry(name).or_insert_with_key(|name| {
                    owners.names.push(name.clone());
                    owners.names.len() as u32 - 1
                })
            });
            owners.of_sources.push(place);
        }
        Some(owners)
    }

    /// The owner of the source at `position` in the manifest.
    pub fn of(&self, position: usize) -> Option<&str> {
        let place = (*self.of_sources.get(position)?)?;
        Some(&self.names[place as usize])
    }
}

/// The list of sources beside a manifest, not yet checked.
pub(super) fn list_beside(manifest: &Path) -> Result<Option<Vec<u8>>> {
    let path = manifest.with_file_name(names::SOURCES);
    path.is_file().then(|| files::read(&path, limits::MANIFEST_BYTES)).transpose()
}

impl Held {
    /// Read when first asked for, so that the gate never waits for it.
    pub(super) fn owners(&self, engine: &Engine) -> Result<Option<&Owners>> {
        if self.owners.get().is_none() {
            let manifest = self.release.manifest();
            let list = match self.signature_file {
                Some(_) => list_beside(self.corpus.as_ref())?,
                None => engine.journal().read(|it| it.blob(manifest.header().sources_sha256))?,
            };
            if let Some(owners) = list.and_then(|list| Owners::parse(manifest, &list)) {
                self.owners.get_or_init(|| owners);
            }
        }
        Ok(self.owners.get())
    }
}
