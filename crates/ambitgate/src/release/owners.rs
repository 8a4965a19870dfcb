//! Who owns each source, and what the build left out, from the list that a manifest covers.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use ambitgate_core::context::{Manifest, files as names, limits};
use serde::Deserialize;

use super::ExclusionReason;
use super::ownership::Ownership;
use crate::{Digest, Engine, Result, files};

/// What a release's `sources.json` adds to its manifest.
#[derive(Debug, Default)]
pub struct Owners {
    ownerships: Vec<Ownership>,
    /// In the manifest's order.
    released: Vec<Released>,
    /// In order of id.
    excluded: Vec<Excluded>,
}

#[derive(Debug, Default)]
struct Released {
    /// A place in `ownerships`.
    owner: Option<u32>,
    date_in_page: bool,
}

#[derive(Debug)]
struct Excluded {
    source_id: String,
    owner: Option<u32>,
    reasons: Vec<ExclusionReason>,
    details: Vec<String>,
}

/// A source that the build saw, whether or not it let it in.
#[derive(Clone, Copy)]
pub(crate) struct Listed<'a> {
    pub source_id: &'a str,
    pub ownership: Option<&'a Ownership>,
    /// Empty unless it was left out.
    pub reasons: &'a [ExclusionReason],
    /// What the build could not read in the page itself, and where.
    pub details: &'a [String],
    /// Renewing it changes its bytes.
    pub date_in_page: bool,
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
    #[serde(default)]
    date_in_page: bool,
    reason: Option<String>,
    #[serde(default)]
    also: Vec<String>,
    #[serde(default)]
    details: Vec<String>,
}

impl Owners {
    /// `None` unless `list` is in our format, and is the one that `manifest` covers.
    pub fn parse(manifest: &Manifest, list: &[u8]) -> Option<Self> {
        if Digest::of(list) != manifest.header().sources_sha256 {
            return None;
        }
        let List { mut sources, mut excluded, .. } = serde_json::from_slice(list).ok()?;
        for rows in [&mut sources, &mut excluded] {
            rows.sort_by(|a, b| a.source_id.cmp(&b.source_id));
        }
        let (mut ownerships, mut places) = (Vec::new(), HashMap::new());
        let mut place = |owner: Option<String>| {
            Some(*places.entry(owner?).or_insert_with_key(|line| {
                ownerships.push(Ownership::new(line));
                ownerships.len() as u32 - 1
            }))
        };
        let mut rows = sources.into_iter().peekable();
        let released = Vec::from_iter(manifest.sources().map(|source| {
            while rows.next_if(|row| *row.source_id < *source.source_id).is_some() {}
            let row = rows.next_if(|row| row.source_id == source.source_id);
            row.map(|row| Released { owner: place(row.owner), date_in_page: row.date_in_page })
                .unwrap_or_default()
        }));
        let excluded = Vec::from_iter(excluded.into_iter().map(|row| Excluded {
            source_id: row.source_id.into(),
            owner: place(row.owner),
            // A reason that a later version wrote must not cost the list its owners.
            reasons: row.reason.iter().chain(&row.also).flat_map(|it| it.parse()).collect(),
            details: row.details,
        }));
        Some(Self { ownerships, released, excluded })
    }

    /// The owners of a source that is in `manifest`, or that its build left out, as one line.
    pub fn line(&self, manifest: &Manifest, source_id: &str) -> Option<&str> {
        let owner = match manifest.position(source_id) {
            Some(position) => self.released.get(position)?.owner,
            None => self.excluded(source_id)?.owner,
        };
        self.ownership(owner).map(|it| &*it.line)
    }

    /// Why the build left a source out. Empty if it did not.
    pub fn why_excluded(&self, source_id: &str) -> &[ExclusionReason] {
        self.excluded(source_id).map_or(&[], |it| &it.reasons)
    }

    /// From beside the manifest if it is a `file`, or else from the journal.
    pub(crate) fn read(
        engine: &Engine,
        manifest: &Manifest,
        file: Option<&str>,
    ) -> Result<Option<Self>> {
        let list = match file {
            Some(file) => list_beside(file.as_ref())?,
            None => engine.journal().read(|it| it.blob(manifest.header().sources_sha256))?,
        };
        Ok(list.and_then(|list| Self::parse(manifest, &list)))
    }

    /// Each source that the build left out, in order of id.
    pub(crate) fn left_out(&self) -> impl Iterator<Item = Listed<'_>> {
        self.excluded.iter().map(|it| Listed {
            ownership: self.ownership(it.owner),
            reasons: &it.reasons,
            details: &it.details,
            ..Listed::unknown(&it.source_id)
        })
    }

    pub(super) fn ownerships(&self) -> &[Ownership] {
        &self.ownerships
    }

    fn ownership(&self, place: Option<u32>) -> Option<&Ownership> {
        self.ownerships.get(place? as usize)
    }

    fn excluded(&self, source_id: &str) -> Option<&Excluded> {
        let found = self.excluded.binary_search_by(|it| (*it.source_id).cmp(source_id));
        self.excluded.get(found.ok()?)
    }
}

impl<'a> Listed<'a> {
    /// What `owners`, which may not be known, says of any id.
    pub fn find(owners: Option<&'a Owners>, manifest: &Manifest, source_id: &'a str) -> Self {
        if let Some(position) = manifest.position(source_id) {
            return Self::at(owners, position, source_id);
        }
        let Some((owners, excluded)) = owners.and_then(|it| Some((it, it.excluded(source_id)?)))
        else {
            return Self::unknown(source_id);
        };
        let ownership = owners.ownership(excluded.owner);
        let Excluded { reasons, details, .. } = excluded;
        Self { ownership, reasons, details, ..Self::unknown(source_id) }
    }

    /// The source at `position` in the manifest.
    pub fn at(owners: Option<&'a Owners>, position: usize, source_id: &'a str) -> Self {
        let Some((owners, released)) = owners.and_then(|it| Some((it, it.released.get(position)?)))
        else {
            return Self::unknown(source_id);
        };
        let (ownership, date_in_page) = (owners.ownership(released.owner), released.date_in_page);
        Self { ownership, date_in_page, ..Self::unknown(source_id) }
    }

    pub fn unknown(source_id: &'a str) -> Self {
        Self { source_id, ownership: None, reasons: &[], details: &[], date_in_page: false }
    }

    /// All its owners in one line, as the release has them.
    pub fn owner(&self) -> Option<&'a str> {
        self.ownership.map(|it| &*it.line)
    }

    pub fn owners(&self) -> &'a [String] {
        self.ownership.map_or(&[], |it| &it.names)
    }

    /// It is meant to stay out.
    pub fn is_withdrawn(&self) -> bool {
        self.reasons.iter().any(|it| it.is_deliberate())
    }

    /// It is meant to be in, and was left out for want of a review.
    pub fn is_overdue(&self) -> bool {
        !self.is_withdrawn() && self.reasons.iter().any(|it| it.needs_review())
    }
}

/// The list of sources beside a manifest, not yet checked.
pub(super) fn list_beside(manifest: &Path) -> Result<Option<Vec<u8>>> {
    let path = manifest.with_file_name(names::SOURCES);
    path.is_file().then(|| files::read(&path, limits::MANIFEST_BYTES)).transpose()
}
