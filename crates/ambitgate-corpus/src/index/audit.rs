//! What the gate would say to each chunk of an index, and what would put it right.

use std::collections::{BTreeMap, HashMap};

use ambitgate_core::context::{Candidate, Manifest, Reason, Reasons, TextFault, limits};
use ambitgate_core::text::shorten;
use ambitgate_core::{Digest, Time};
use ambitgate_signing::TextCheck;
use serde::{Deserialize, Serialize};

use super::corpora::Corpora;
use super::{Chunk, IndexError};
use crate::Edition;

/// An index can name any number of sources, so only this many findings are itemised.
const FINDINGS: usize = 1000;

/// A manifest, with the digest that names its edition.
#[derive(Debug, Clone, Copy, derive_more::Deref)]
pub struct ManifestRef<'a> {
    #[deref(forward)]
    pub manifest: &'a Manifest,
    pub sha256: Digest,
    /// The name of its corpus, if it was given one.
    pub corpus: Option<&'a str>,
    /// The releases of other corpora that are in the same store.
    pub others: &'a [ManifestRef<'a>],
}

impl<'a> ManifestRef<'a> {
    pub fn new(manifest: &'a Manifest, sha256: Digest) -> Self {
        Self { manifest, sha256, corpus: None, others: &[] }
    }

    pub fn edition(self) -> Edition {
        Edition { release_id: self.release_id().into(), manifest_sha256: self.sha256 }
    }
}

impl<'a> From<&'a ambitgate::release::Release> for ManifestRef<'a> {
    fn from(release: &'a ambitgate::release::Release) -> Self {
        Self::new(release.manifest(), release.reference().manifest_sha256)
    }
}

/// Judges chunks one at a time.
pub struct Auditor<'a> {
    manifest: ManifestRef<'a>,
    pub(super) corpora: Corpora<'a>,
    check: TextCheck,
    now: Time,
    audit: Audit,
    /// The approved sources that have chunks.
    indexed: HashMap<Box<str>, Indexed>,
    findings: HashMap<Box<str>, Vec<Finding>>,
    itemised: usize,
}

/// What one chunk shows of its source. The greatest stands for the source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Indexed {
    InAnotherVersion,
    Approved,
    /// Deleting the chunk leaves a gap in the source.
    Damaged,
}

impl<'a> Auditor<'a> {
    pub fn new(manifest: ManifestRef<'a>, now: Time) -> Result<Self, IndexError> {
        Ok(Self {
            manifest,
            corpora: Corpora::of(manifest),
            check: TextCheck::of(&manifest)?,
            now,
            audit: Audit::new(manifest),
            indexed: HashMap::new(),
            findings: HashMap::new(),
            itemised: 0,
        })
    }

    /// Counts `chunk`, and says what a sync does to it, if anything.
    pub fn visit(&mut self, chunk: Chunk<'_>) -> Option<Action> {
        self.judge(chunk)?.action
    }

    /// `None` for a chunk of another corpus, which is not counted.
    pub(super) fn judge(&mut self, chunk: Chunk<'_>) -> Option<Fault> {
        if self.corpora.is_anothers(&chunk) {
            return None;
        }
        let Chunk { id, source_id, source_content_sha256, context_release_id, .. } = chunk;
        let candidate = [id, source_id, source_content_sha256, context_release_id];
        let reasons = self.manifest.objections(Candidate::from_row(candidate), self.now);
        let listed = !reasons.contains(Reason::SourceNotInSignedRelease);
        let approved = listed && !reasons.contains(Reason::SourceDigestMismatch);
        let unstamped = chunk.is_unstamped();
        let text_fault = approved.then(|| chunk.text_fault(&self.check)).flatten();

        let action = if text_fault.is_some() {
            // No filter hides it, so it cannot be held for another edition.
            Some(Action::Delete)
        } else if approved {
            // An expired source keeps its chunks: a renewal brings them back with no embedding.
            reasons.contains(Reason::ContextReleaseMismatch).then_some(Action::Restamp)
        } else if unstamped && !listed {
            // Nothing shows that this chunk is ours to delete.
            None
        } else if chunk.serves_another_edition {
            Some(Action::Hold)
        } else {
            Some(Action::Delete)
        };

        if listed {
            let shown = match (approved, text_fault) {
                (false, _) => Indexed::InAnotherVersion,
                (true, None) => Indexed::Approved,
                (true, Some(_)) => Indexed::Damaged,
            };
            match self.indexed.get_mut(source_id) {
                Some(indexed) => *indexed = shown.max(*indexed),
                None => drop(self.indexed.insert(source_id.into(), shown)),
            }
        }
        let fault = Fault { reasons, text_fault, unstamped, action };
        self.audit.count(fault);
        self.audit.unchecked += u64::from(approved && text_fault.is_none() && chunk.is_unchecked());
        if !fault.is_none() {
            self.itemise(chunk, fault);
        }
        Some(fault)
    }

    pub fn finish(mut self) -> Audit {
        let blank = ["", "\n", "\r\n"].map(|it| Digest::of(it).to_string());
        for source in self.manifest.sources() {
            match self.indexed.get(source.source_id) {
                Some(Indexed::Approved) => {}
                Some(_) => self.audit.reingest.push(source.source_id.into()),
                // An empty file has nothing to ingest.
                None if blank.iter().any(|it| source.content_sha256.is(it)) => {}
                None => self.audit.add.push(source.source_id.into()),
            }
        }
        self.audit.findings = self.findings.into_values().flatten().collect();
        self.audit.findings.sort_by(|a, b| a.source_id.cmp(&b.source_id));
        self.audit
    }

    fn itemise(&mut self, chunk: Chunk, fault: Fault) {
        let source_id = shorten(chunk.source_id, limits::VALUE_BYTES);
        let of_source = self.findings.get_mut(&*source_id);
        match of_source.and_then(|all| all.iter_mut().find(|it| it.fault == fault)) {
            Some(finding) => finding.chunks += 1,
            None if self.itemised == FINDINGS => self.audit.not_itemised += 1,
            None => {
                self.itemised += 1;
                self.findings.entry((*source_id).into()).or_default().push(Finding {
                    source_id: source_id.into(),
                    chunks: 1,
                    first_chunk_id: shorten(chunk.id, limits::VALUE_BYTES).into(),
                    fault,
                });
            }
        }
    }
}

/// What a sync does to a chunk, or asks of the ingestion job for a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// The chunk's source id and digest are both in the release: give it the release's id.
    Restamp,
    /// The chunk's source, or that version of it, is not in the release; or its text is refused.
    Delete,
    /// As `Delete`, but not until the other edition that serves the chunk is retired.
    Hold,
    /// The source has chunks, but none of the approved version, or one whose text is refused.
    Reingest,
    /// The source has no chunks.
    Add,
}

/// How an index stands against a release. The counts are of chunks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Audit {
    #[serde(flatten)]
    pub edition: Edition,
    /// The release names an ingestion key.
    pub needs_signatures: bool,
    /// The sum of `admitted`, `denied`, `unstamped` and `held`.
    pub chunks: u64,
    pub admitted: u64,
    pub denied: u64,
    /// Without a source id or a digest, which the gate answers with ERROR.
    pub unstamped: u64,
    /// Kept for another edition, and out of reach of this one's filter.
    pub held: u64,
    /// Why chunks are denied. One chunk may have several reasons.
    pub reasons: BTreeMap<Reason, u64>,
    /// The same for their texts.
    pub text_faults: BTreeMap<TextFault, u64>,
    /// Of the approved chunks, those that have a digest of their own and came with no text.
    pub unchecked: u64,
    pub restamp: u64,
    pub delete: u64,
    /// Approved sources that are indexed in another version only, or have a refused text.
    pub reingest: Vec<String>,
    /// Approved sources that have no chunks.
    pub add: Vec<String>,
    /// The chunks that are not admitted, by source.
    pub findings: Vec<Finding>,
    /// Those of them that did not fit in `findings`.
    pub not_itemised: u64,
}

impl Audit {
    fn new(manifest: ManifestRef<'_>) -> Self {
        Self {
            edition: manifest.edition(),
            needs_signatures: manifest.ingestion_key().is_some(),
            chunks: 0,
            admitted: 0,
            denied: 0,
            unstamped: 0,
            held: 0,
            reasons: BTreeMap::new(),
            text_faults: BTreeMap::new(),
            unchecked: 0,
            restamp: 0,
            delete: 0,
            reingest: Vec::new(),
            add: Vec::new(),
            findings: Vec::new(),
            not_itemised: 0,
        }
    }

    /// Whether retrieving some chunk would fail a request. A signature proves nothing of a text
    /// that was not seen.
    pub fn has_failing_chunks(&self) -> bool {
        self.denied + self.unstamped > 0 || self.needs_signatures && self.unchecked > 0
    }

    /// Whether some approved source cannot be retrieved.
    pub fn has_missing_sources(&self) -> bool {
        !self.reingest.is_empty() || !self.add.is_empty()
    }

    fn count(&mut self, fault: Fault) {
        let Fault { reasons, text_fault, unstamped, action } = fault;
        self.chunks += 1;
        self.restamp += u64::from(action == Some(Action::Restamp));
        self.delete += u64::from(action == Some(Action::Delete));
        if fault.is_none() {
            self.admitted += 1;
        } else if action == Some(Action::Hold) {
            self.held += 1;
        } else if unstamped {
            self.unstamped += 1;
        } else {
            self.denied += 1;
            reasons.iter().for_each(|reason| *self.reasons.entry(reason).or_default() += 1);
            text_fault.iter().for_each(|&it| *self.text_faults.entry(it).or_default() += 1);
        }
    }
}

/// Chunks of one source that have the same fault.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// Empty if the chunks name none.
    pub source_id: String,
    pub chunks: u64,
    pub first_chunk_id: String,
    #[serde(flatten)]
    pub fault: Fault,
}

/// What is wrong with a chunk, and what a sync does about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Fault {
    pub reasons: Reasons,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_fault: Option<TextFault>,
    pub unstamped: bool,
    pub action: Option<Action>,
}

impl Fault {
    fn is_none(self) -> bool {
        self.reasons.is_empty() && self.text_fault.is_none()
    }
}
