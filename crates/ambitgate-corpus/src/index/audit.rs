//! What the gate would say to each chunk of an index, and what would put it right.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;

use ambitgate_core::Time;
use ambitgate_core::context::{Candidate, Manifest, Reason, Reasons, limits};
use ambitgate_core::text::shorten;
use serde::{Deserialize, Serialize};

use super::Chunk;

/// An index can name any number of sources, so only this many findings are itemised.
const FINDINGS: usize = 1000;

/// Judges chunks one at a time. `M` is `&Manifest`, or any other pointer to one.
pub struct Auditor<M> {
    manifest: M,
    now: Time,
    audit: Audit,
    /// For each approved source that has chunks, whether any is of the approved version.
    indexed: HashMap<Box<str>, bool>,
    findings: HashMap<Box<str>, Vec<Finding>>,
    itemised: usize,
}

impl<M: Deref<Target = Manifest>> Auditor<M> {
    pub fn new(manifest: M, now: Time) -> Self {
        let audit = Audit { release_id: manifest.release_id().into(), ..Audit::default() };
        Self {
            manifest,
            now,
            audit,
            indexed: HashMap::new(),
            findings: HashMap::new(),
            itemised: 0,
        }
    }

    pub fn manifest(&self) -> &M {
        &self.manifest
    }

    /// Counts `chunk`, and says what a sync does to it, if anything.
    pub fn visit(&mut self, chunk: Chunk<'_>) -> Option<Action> {
        let Chunk { id, source_id, source_content_sha256, context_release_id, .. } = chunk;
        let candidate = [id, source_id, source_content_sha256, context_release_id];
        let reasons = self.manifest.objections(Candidate::from_row(candidate), self.now);
        let listed = !reasons.contains(Reason::SourceNotInSignedRelease);
        let approved = listed && !reasons.contains(Reason::SourceDigestMismatch);
        let unstamped = chunk.is_unstamped();

        let action = if approved {
            // An expired source keeps its chunks: a renewal brings them back with no embedding.
            reasons.contains(Reason::ContextReleaseMismatch).then_some(Action::Restamp)
        } else if unstamped && !listed {
            // Nothing shows that this chunk is ours to delete.
            None
        } else if chunk.serves_another_release {
            Some(Action::Hold)
        } else {
            Some(Action::Delete)
        };

        if listed {
            match self.indexed.get_mut(source_id) {
                Some(any_approved) => *any_approved |= approved,
                None => drop(self.indexed.insert(source_id.into(), approved)),
            }
        }
        self.audit.count(reasons, unstamped, action);
        if !reasons.is_empty() {
            self.itemise(chunk, reasons, unstamped, action);
        }
        action
    }

    pub fn finish(mut self) -> Audit {
        for source in self.manifest.sources() {
            match self.indexed.get(source.source_id) {
                Some(true) => {}
                Some(false) => self.audit.reingest.push(source.source_id.into()),
                None => self.audit.add.push(source.source_id.into()),
            }
        }
        self.audit.findings = self.findings.into_values().flatten().collect();
        self.audit.findings.sort_by(|a, b| a.source_id.cmp(&b.source_id));
        self.audit
    }

    fn itemise(&mut self, chunk: Chunk, reasons: Reasons, unstamped: bool, action: Option<Action>) {
        let source_id = shorten(chunk.source_id, limits::VALUE_BYTES);
        let alike = |it: &&mut Finding| {
            (it.reasons, it.unstamped, it.action) == (reasons, unstamped, action)
        };
        match self.findings.get_mut(&*source_id).and_then(|all| all.iter_mut().find(alike)) {
            Some(finding) => finding.chunks += 1,
            None if self.itemised == FINDINGS => self.audit.not_itemised += 1,
            None => {
                self.itemised += 1;
                self.findings.entry((*source_id).into()).or_default().push(Finding {
                    source_id: source_id.into(),
                    chunks: 1,
                    first_chunk_id: shorten(chunk.id, limits::VALUE_BYTES).into(),
                    reasons,
                    unstamped,
                    action,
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
    /// The chunk's source, or that version of it, is not in the release.
    Delete,
    /// As `Delete`, but not until the other release that serves the chunk is retired.
    Hold,
    /// The source has chunks, but none of the approved version.
    Reingest,
    /// The source has no chunks.
    Add,
}

/// How an index stands against a release. The counts are of chunks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Audit {
    pub release_id: String,
    /// The sum of `admitted`, `denied`, `unstamped` and `held`.
    pub chunks: u64,
    pub admitted: u64,
    pub denied: u64,
    /// Without a source id or a digest, which the gate answers with ERROR.
    pub unstamped: u64,
    /// Kept for another release, and out of reach of this one's filter.
    pub held: u64,
    /// Why chunks are denied. One chunk may have several reasons.
    pub reasons: BTreeMap<Reason, u64>,
    pub restamp: u64,
    pub delete: u64,
    /// Approved sources that are indexed in another version only.
    pub reingest: Vec<String>,
    /// Approved sources that have no chunks.
    pub add: Vec<String>,
    /// The chunks that are not admitted, by source.
    pub findings: Vec<Finding>,
    /// Those of them that did not fit in `findings`.
    pub not_itemised: u64,
}

impl Audit {
    /// Whether retrieving some chunk would fail a request.
    pub fn has_failing_chunks(&self) -> bool {
        self.denied + self.unstamped > 0
    }

    /// Whether some approved source cannot be retrieved.
    pub fn has_missing_sources(&self) -> bool {
        !self.reingest.is_empty() || !self.add.is_empty()
    }

    fn count(&mut self, reasons: Reasons, unstamped: bool, action: Option<Action>) {
        self.chunks += 1;
        self.restamp += u64::from(action == Some(Action::Restamp));
        self.delete += u64::from(action == Some(Action::Delete));
        if reasons.is_empty() {
            self.admitted += 1;
        } else if action == Some(Action::Hold) {
            self.held += 1;
        } else if unstamped {
            self.unstamped += 1;
        } else {
            self.denied += 1;
            reasons.iter().for_each(|reason| *self.reasons.entry(reason).or_default() += 1);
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
    pub reasons: Reasons,
    pub unstamped: bool,
    pub action: Option<Action>,
}
