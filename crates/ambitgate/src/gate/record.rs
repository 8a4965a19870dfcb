//! The record of a gate decision, which holds every input that a replay needs.

use std::path::PathBuf;

use ambitgate_core::context::{Candidates, Denial, Manifest};
use ambitgate_journal::Event;
use serde::{Deserialize, Serialize};

use super::{Decision, DecisionEvidence, Judgement, Status};
use crate::release::ReleaseRef;
use crate::{Digest, Error, EvidenceId, Time};

pub(super) const CANDIDATE_INVALID: &str = "candidate_invalid";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct GateRecord {
    pub status: Status,
    pub request_id: String,
    pub caller: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corpus: Option<String>,
    /// Present when the release was read from files; `corpus` is then the manifest's path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature_file: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<ReleaseRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Error>,
    pub denied: Vec<Denial>,
    #[serde(serialize_with = "Candidates::serialize_rows")]
    #[serde(deserialize_with = "Candidates::deserialize_rows")]
    pub candidates: Candidates,
}

impl GateRecord {
    pub(super) fn judge(&mut self, manifest: &Manifest, now: Time) {
        (self.status, self.denied) = self.judgement(manifest, now);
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

    /// The one place where denials become a status, for the gate and for replay alike.
    pub fn judgement(&self, manifest: &Manifest, now: Time) -> (Status, Vec<Denial>) {
        let denied = manifest.denials(&self.candidates, now);
        let status = match (self.candidates.is_empty(), denied.is_empty()) {
            (true, _) => Status::InsufficientData,
            (false, true) => Status::Pass,
            (false, false) => Status::Fail,
        };
        (status, denied)
    }

    /// Whether the candidates were compared with a release.
    pub fn is_judged(&self) -> bool {
        matches!(self.status, Status::Pass | Status::Fail)
    }

    /// The ids that were not denied, in order.
    pub fn admitted_chunk_ids(&self) -> impl Iterator<Item = &str> {
        let mut denied = self.denied.iter().peekable();
        let all = self.candidates.iter().map(|candidate| candidate.chunk_id);
        all.filter(move |id| self.is_judged() && denied.next_if(|it| it.chunk_id == *id).is_none())
    }

    pub(super) fn into_decision(
        self,
        id: EvidenceId,
        decided_at: Time,
        fault: Option<Error>,
    ) -> Decision {
        let signature_sha256 = self.release.as_ref().map(|release| release.signature_sha256);
        let evidence = DecisionEvidence { id, decided_at, signature_sha256 };
        let admitted_chunk_ids = self.admitted_chunk_ids().map(String::from).collect();
        let release = match (fault, self.release) {
            (None, Some(release)) => release,
            (fault, _) => {
                let fault = fault.expect("a decision without a release has a fault");
                return Decision::fault(self.request_id, fault, Some(evidence));
            }
        };
        let judgement = Judgement {
            schema_version: Default::default(),
            request_id: self.request_id,
            context_release_id: release.release_id,
            manifest_sha256: release.manifest_sha256,
            candidate_count: self.candidates.len(),
            admitted_chunk_ids,
            denied: self.denied,
            evidence,
        };
        if self.status == Status::Pass {
            Decision::Pass(judgement)
        } else {
            Decision::Fail(judgement)
        }
    }
}

impl Event for GateRecord {
    const KIND: &'static str = "gate";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("status", self.status.as_str());
        add("request", &self.request_id);
        self.lease_id.iter().for_each(|id| add("lease", id));
        self.corpus.iter().for_each(|name| add("corpus", name));
        self.candidates.iter().for_each(|candidate| add("source", candidate.source_id));
        let denied = self.denied.iter().filter_map(|denial| self.candidates.find(&denial.chunk_id));
        denied.for_each(|candidate| add("denied_source", candidate.source_id));
    }

    fn blobs(&self) -> Vec<Digest> {
        self.release.as_ref().map(ReleaseRef::blobs).unwrap_or_default()
    }
}
