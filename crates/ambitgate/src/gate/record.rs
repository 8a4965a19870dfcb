//! The record of a gate decision, which holds every input that a replay needs.

use std::path::PathBuf;

use ambitgate_core::context::{
    Candidates, Denial, Manifest, Reasons, Screen, StoredChunk, TextFault, limits,
};
use ambitgate_journal::Event;
use ambitgate_signing::TextCheck;
use serde::{Deserialize, Serialize};

use super::explain::Pages;
use super::texts::{self, RefusedText, Texts};
use super::{Decision, DecisionEvidence, Judgement, Status};
use crate::release::{LoadedRelease, ReleaseRef};
use crate::{Digest, Engine, Error, EvidenceId, Result, Time};

pub(super) const CANDIDATE_INVALID: &str = "candidate_invalid";
const NO_CANDIDATES: &str = "no_candidates";

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct GateRecord {
    pub status: Status,
    pub request_id: String,
    pub caller: String,
    pub lease_id: Option<String>,
    pub corpus: Option<String>,
    /// Present when the release was read from files; `corpus` is then the manifest's path.
    pub signature_file: Option<PathBuf>,
    pub release: Option<ReleaseRef>,
    pub fault: Option<Error>,
    pub denied: Vec<Denial>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_texts: Vec<RefusedText>,
    pub screen: Option<Screen>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub screened: Vec<Screened>,
    #[serde(serialize_with = "Candidates::serialize_rows")]
    #[serde(deserialize_with = "Candidates::deserialize_rows")]
    pub candidates: Candidates,
    #[serde(default, skip_serializing_if = "Texts::is_empty")]
    pub texts: Texts,
}

/// A chunk that was left out before the candidates were judged.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Screened {
    #[serde(flatten)]
    pub chunk: StoredChunk,
    /// At the time of the decision. One that was left out under another edition may have none.
    pub reasons: Reasons,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text_fault: Option<TextFault>,
}

impl Screened {
    /// The chunks that a caller has left out, not yet compared with a release.
    pub(super) fn earlier(chunks: Vec<StoredChunk>) -> Result<Vec<Self>> {
        let (count, bytes) = (limits::CANDIDATES, limits::VALUE_BYTES);
        let values = chunks.iter().flat_map(|chunk| chunk.candidate().row());
        if chunks.len() > count || values.map(str::len).max() > Some(bytes) {
            let reason = format!("/screened: has at most {count} chunks, of {bytes} bytes a value");
            return Err(Error::invalid("request_invalid", reason));
        }
        let unjudged = |chunk| Self { chunk, reasons: Reasons::default(), text_fault: None };
        Ok(chunks.into_iter().map(unjudged).collect())
    }
}

pub(super) fn no_candidates() -> Error {
    Error::insufficient(NO_CANDIDATES, "there are no candidates")
        .help("an empty retrieval is not a pass; do not call the model")
}

impl GateRecord {
    /// The search term of each source that had a chunk denied: its corpus, a NUL and its id.
    pub const DENIED_SOURCE: &str = "denied_source";

    /// Screens, applies the rule, and checks the texts of a PASS. Returns the fault, if any.
    ///
    /// `text_faults` is what [`Texts::faults`] gives for the candidates as they came.
    pub(super) fn judge(
        &mut self,
        manifest: &Manifest,
        text_faults: &[Option<TextFault>],
        now: Time,
    ) -> Option<Error> {
        for left_out in &mut self.screened {
            left_out.reasons = manifest.objections(left_out.chunk.candidate(), now);
        }
        let text_faults = match self.screen {
            Some(screen) => &self.leave_out(screen, manifest, text_faults, now),
            None => text_faults,
        };
        let fault;
        (self.denied, self.refused_texts, fault) = self.judgement(manifest, text_faults, now);
        self.status = status(&self.denied, fault.as_ref());
        fault
    }

    /// Moves stale candidates to `screened`, and returns the text faults of the others.
    fn leave_out(
        &mut self,
        screen: Screen,
        manifest: &Manifest,
        text_faults: &[Option<TextFault>],
        now: Time,
    ) -> Vec<Option<TextFault>> {
        let (mut kept, mut kept_faults) = (Vec::new(), Vec::new());
        for (at, chunk) in self.candidates.iter().enumerate() {
            let (reasons, fault) =
                (manifest.objections(chunk, now), text_faults.get(at).copied().flatten());
            let text_fault = fault.filter(|_| screen == Screen::History);
            if reasons.is_empty() && text_fault.is_none() {
                kept.push(chunk);
                kept_faults.push(fault);
            } else {
                self.screened.push(Screened { chunk: chunk.into(), reasons, text_fault });
            }
        }
        if kept.len() < self.candidates.len() {
            self.candidates = Candidates::new(kept).expect("some of a valid set are valid");
        }
        kept_faults
    }

    pub(super) fn refuse(&mut self, fault: &Error) {
        self.status = fault.into();
        let mut fault = fault.clone();
        // A parser's message quotes its input, which here could be the text of a chunk.
        if fault.code == CANDIDATE_INVALID {
            let place = fault.reason.split_once(": ").filter(|(place, _)| place.starts_with('/'));
            fault.reason =
                format!("the candidates are not valid at {}", place.map_or("/", |it| it.0));
        }
        self.fault = Some(fault);
    }

    /// The one place where candidates get their outcome, for the gate and for replay alike.
    fn judgement(
        &self,
        manifest: &Manifest,
        text_faults: &[Option<TextFault>],
        now: Time,
    ) -> (Vec<Denial>, Vec<RefusedText>, Option<Error>) {
        if self.candidates.is_empty() {
            return (Vec::new(), Vec::new(), Some(no_candidates()));
        }
        let denied = manifest.denials(&self.candidates, now);
        let checked = self.candidates.iter().zip(text_faults).take_while(|_| denied.is_empty());
        let refused = Vec::from_iter(checked.filter_map(|(chunk, fault)| Some((chunk, (*fault)?))));
        let fault = refused.first().map(|&(chunk, fault)| texts::refusal(chunk, fault));
        let refused = refused
            .into_iter()
            .map(|(chunk, code)| RefusedText { chunk_id: chunk.chunk_id.into(), code });
        (denied, refused.collect(), fault)
    }

    /// How this record differs from what the rules give at its time, if it does.
    pub fn difference(&self, manifest: &Manifest, check: &TextCheck, at: Time) -> Option<String> {
        let text_faults = self.texts.faults(check, &self.candidates);
        let (denied, refused_texts, fault) = self.judgement(manifest, &text_faults, at);
        let status = status(&denied, fault.as_ref());
        let is_wrong = |Screened { chunk, reasons, text_fault }: &Screened| {
            *reasons != manifest.objections(chunk.candidate(), at)
                || text_fault.is_some() && *text_fault != self.texts.fault(check, chunk.candidate())
        };
        if status != self.status {
            Some(format!("recorded as {}, but the rule gives {status}", self.status))
        } else if denied != self.denied || refused_texts != self.refused_texts {
            Some("the rule denies other chunks, or for other reasons".into())
        } else if self.screened.iter().any(is_wrong) {
            Some("the rule gives other reasons for a chunk that was left out".into())
        } else {
            None
        }
    }

    /// Whether anything in this record came of a comparison with its release.
    pub fn rests_on_release(&self) -> bool {
        self.is_judged() || !self.refused_texts.is_empty() || self.is_nothing_left()
    }

    fn is_nothing_left(&self) -> bool {
        !self.screened.is_empty() && self.fault.as_ref().is_some_and(|it| it.code == NO_CANDIDATES)
    }

    /// Whether the answer was PASS or FAIL.
    pub fn is_judged(&self) -> bool {
        matches!(self.status, Status::Pass | Status::Fail)
    }

    /// The ids that were not denied, in order.
    pub fn admitted_chunk_ids(&self) -> impl Iterator<Item = &str> {
        let mut denied = self.denied.iter().peekable();
        let all = self.candidates.iter().map(|candidate| candidate.chunk_id);
        all.filter(move |id| self.is_judged() && denied.next_if(|it| it.chunk_id == *id).is_none())
    }

    pub(super) fn decision(
        &self,
        id: EvidenceId,
        decided_at: Time,
        mut fault: Option<Error>,
        engine: &Engine,
        held: Option<&LoadedRelease>,
    ) -> Decision {
        let mut denied_sources = Vec::new();
        // A PASS never waits for the list of owners.
        if let Some(held) = held.filter(|_| self.status != Status::Pass && self.rests_on_release())
        {
            let pages = Pages::of(held, engine);
            denied_sources = pages.denied_sources(self);
            let refused =
                self.refused_texts.first().and_then(|it| self.candidates.find(&it.chunk_id));
            fault = fault.map(|fault| match refused {
                Some(chunk) => pages.name_owner(fault, chunk.source_id),
                None => pages.nothing_left(fault, &self.screened),
            });
        }
        let signature_sha256 = self.release.as_ref().map(|release| release.signature_sha256);
        let evidence = DecisionEvidence {
            id,
            decided_at,
            signature_sha256,
            denied_sources,
            screened_count: self.screened.len(),
        };
        let admitted_chunk_ids = self.admitted_chunk_ids().map(String::from).collect();
        let release = match (fault, &self.release) {
            (None, Some(release)) => release,
            (fault, _) => {
                let fault = fault.expect("a decision without a release has a fault");
                return Decision::fault(self.request_id.clone(), fault, Some(evidence));
            }
        };
        let judgement = Judgement {
            schema_version: Default::default(),
            request_id: self.request_id.clone(),
            context_release_id: release.release_id.clone(),
            manifest_sha256: release.manifest_sha256,
            candidate_count: self.candidates.len(),
            admitted_chunk_ids,
            denied: self.denied.clone(),
            evidence,
        };
        if self.status == Status::Pass {
            Decision::Pass(judgement)
        } else {
            Decision::Fail(judgement)
        }
    }
}

fn status(denied: &[Denial], fault: Option<&Error>) -> Status {
    fault.map_or(if denied.is_empty() { Status::Pass } else { Status::Fail }, Status::from)
}

impl Event for GateRecord {
    const KIND: &'static str = "gate";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("status", self.status.as_str());
        add("request", &self.request_id);
        self.lease_id.iter().for_each(|id| add("lease", id));
        self.corpus.iter().for_each(|name| add("corpus", name));
        self.candidates.iter().for_each(|candidate| add("source", candidate.source_id));
        self.screened.iter().for_each(|left_out| add("source", &left_out.chunk.source_id));
        let denied = self.denied.iter().filter_map(|denial| self.candidates.find(&denial.chunk_id));
        let corpus = self.corpus.as_deref().unwrap_or_default();
        denied.for_each(|it| add(Self::DENIED_SOURCE, &format!("{corpus}\0{}", it.source_id)));
    }

    fn blobs(&self) -> Vec<Digest> {
        self.release.as_ref().map(ReleaseRef::blobs).unwrap_or_default()
    }
}
