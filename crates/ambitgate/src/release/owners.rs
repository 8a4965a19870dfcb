//! Who owns each source, from the list of sources that a manifest's digest covers.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::OnceLock;

use ambitgate_core::context::{Manifest, files as names, limits};
use parking_lot::Mutex;
use serde::Deserialize;

use super::LoadedRelease;
use super::stamp::Stamp;
use crate::{Digest, Engine, Result, files};

/// Each source's owner, in the manifest's order.
#[derive(Default)]
pub(crate) struct Owners {
    names: Vec<String>,
    /// Places in `names`.
    of_sources: Vec<Option<u32>>,
    /// The owner of each source that the build left out, and why it did.
    excluded: HashMap<String, (Option<String>, Option<String>)>,
}

/// The owners of one release, read when first asked for so that a PASS never waits for them.
#[derive(Default)]
pub(super) struct LazyOwners {
    owners: OnceLock<Owners>,
    /// A file that was not the manifest's list, and need not be read for each denial.
    unfit: Mutex<Option<Stamp>>,
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(rename = "schema_version")]
    _version: Version,
    #[serde(borrow)]
    sources: Vec<Row<'a>>,
    #[serde(borrow, default)]
    excluded: Vec<Row<'a>>,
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
    reason: Option<String>,
}

impl Owners {
    /// `None` unless `list` is in our format, and is the one that `manifest` covers.
    pub fn parse(manifest: &Manifest, list: &[u8]) -> Option<Self> {
        if Digest::of(list) != manifest.header().sources_sha256 {
            return None;
        }
        let List { sources: mut rows, excluded, .. } = serde_json::from_slice(list).ok()?;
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
        let excluded =
            excluded.into_iter().map(|row| (row.source_id.into(), (row.owner, row.reason)));
        Some(Self { excluded: excluded.collect(), ..owners })
    }

    /// From beside the manifest if it is a `file`, or else from the journal.
    pub fn read(engine: &Engine, manifest: &Manifest, file: Option<&str>) -> Result<Option<Self>> {
        let list = match file {
            Some(file) => list_beside(file.as_ref())?,
            None => engine.journal().read(|it| it.blob(manifest.header().sources_sha256))?,
        };
        Ok(list.and_then(|list| Self::parse(manifest, &list)))
    }

    /// The owner of a source that is in `manifest`, or that its build left out.
    pub fn find(&self, manifest: &Manifest, source_id: &str) -> Option<&str> {
        match manifest.position(source_id) {
            Some(position) => self.of(position),
            None => self.excluded.get(source_id)?.0.as_deref(),
        }
    }

    pub fn why_excluded(&self, source_id: &str) -> Option<&str> {
        self.excluded.get(source_id)?.1.as_deref()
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

impl LoadedRelease {
    pub(crate) fn owners(&self, engine: &Engine) -> Result<Option<&Owners>> {
        let LazyOwners { owners, unfit } = &self.owners;
        if owners.get().is_none() {
            let file = self.signature_file.is_some().then_some(&*self.corpus);
            let stamp =
                file.and_then(|it| Stamp::of(&Path::new(it).with_file_name(names::SOURCES)));
            if stamp.is_none() || stamp != *unfit.lock() {
                match Owners::read(engine, self.release.manifest(), file)? {
                    Some(read) => drop(owners.set(read)),
                    None => *unfit.lock() = stamp.filter(Stamp::is_settled),
                }
            }
        }
        Ok(owners.get())
    }
}
