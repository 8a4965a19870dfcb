//! The gate's answer, as it is sent.

use std::fmt;

use ambitgate_core::context::{Denial, Reasons};
use ambitgate_core::text::{counted, quote};
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::assembly::is_zero;
use crate::engine::Outcome;
use crate::{Digest, Error, ErrorKind, EvidenceId, Time};

/// One of four answers. Only `PASS` lets anything through.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Decision {
    /// Every chunk may be used.
    Pass(Judgement),
    /// At least one chunk is denied, so none may be used.
    Fail(Judgement),
    /// There are no candidates, or there is no release.
    InsufficientData(Fault),
    /// The request, the release or the journal is at fault.
    Error(Fault),
}

/// A [`Decision`] without its details.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[display("{}", ambitgate_core::json::name_of(self))]
pub enum Status {
    /// Every chunk may be used.
    Pass,
    /// At least one chunk is denied.
    Fail,
    /// There are no candidates, or there is no release.
    InsufficientData,
    /// The request, the release or the journal is at fault.
    Error,
}

/// Candidates were compared with a verified release.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Judgement {
    /// The version of this format.
    pub schema_version: DecisionVersion,
    /// The caller's own name for the request.
    pub request_id: String,
    /// The release's id.
    pub context_release_id: String,
    /// The digest of the manifest, which names the edition.
    pub manifest_sha256: Digest,
    /// How many were judged.
    pub candidate_count: usize,
    /// In a `FAIL` these are for diagnosis only.
    pub admitted_chunk_ids: Vec<String>,
    /// Empty in a `PASS`.
    pub denied: Vec<Denial>,
    /// The record of this answer.
    pub evidence: DecisionEvidence,
}

/// A denial as a person needs it: which page, whose it is, and what to do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[display("{}: {reasons}", page(source_id, owner.as_deref()))]
pub struct DeniedSource {
    /// The source's id in the release.
    pub source_id: String,
    /// Absent unless the release's `sources.json` lists the source with one.
    pub owner: Option<String>,
    /// Why it fails.
    pub reasons: Reasons,
    /// What its owner should do.
    pub remedy: String,
}

pub(super) fn page(source_id: &str, owner: Option<&str>) -> String {
    let owner = owner.map(|owner| format!(" (owner {})", quote(owner)));
    format!("{}{}", quote(source_id), owner.unwrap_or_default())
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DecisionVersion {
    #[default]
    #[serde(rename = "aidefend.h020004-decision.v1")]
    V1,
}

/// No comparison could be made, or a chunk's text was refused.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// One line for people.
    pub reason: String,
    /// A stable name for programs.
    pub code: String,
    /// The remedy.
    pub help: Option<String>,
    /// The caller's own name for the request.
    pub request_id: String,
    /// Absent if the refusal itself could not be recorded.
    pub evidence: Option<DecisionEvidence>,
}

/// All that we add to a decision, whose other members are fixed by its schema.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DecisionEvidence {
    /// What `explain` and an assembly take.
    pub id: EvidenceId,
    /// The time against which expiries were judged.
    pub decided_at: Time,
    /// Absent if no release was verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature_sha256: Option<Digest>,
    /// The first 20 sources that had a chunk denied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied_sources: Vec<DeniedSource>,
    /// How many chunks were left out before the candidates were judged.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub screened_count: usize,
}

impl Decision {
    /// The answer when the journal, or the server that has it, could not be reached.
    pub fn unrecorded(request_id: String, error: Error) -> Self {
        let code = match error.kind {
            ErrorKind::Unavailable => "evidence_unavailable".into(),
            _ => error.code,
        };
        Self::fault(request_id, Error { code, ..error }, None)
    }

    pub(super) fn fault(
        request_id: String,
        error: Error,
        evidence: Option<DecisionEvidence>,
    ) -> Self {
        let status = Status::from(&error);
        let Error { code, reason, help, .. } = error;
        let fault = Fault { reason, code: code.into(), help, request_id, evidence };
        match status {
            Status::InsufficientData => Self::InsufficientData(fault),
            _ => Self::Error(fault),
        }
    }

    /// Which of the four it is.
    pub fn status(&self) -> Status {
        match self {
            Self::Pass(_) => Status::Pass,
            Self::Fail(_) => Status::Fail,
            Self::InsufficientData(_) => Status::InsufficientData,
            Self::Error(_) => Status::Error,
        }
    }

    /// Absent only if the journal could not be written.
    pub fn evidence(&self) -> Option<&DecisionEvidence> {
        match self {
            Self::Pass(judgement) | Self::Fail(judgement) => Some(&judgement.evidence),
            Self::InsufficientData(fault) | Self::Error(fault) => fault.evidence.as_ref(),
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.status())?;
        match self {
            Self::Pass(all) | Self::Fail(all) => {
                f.write_str(&verdict(all.denied.len(), all.candidate_count))
            }
            Self::InsufficientData(fault) | Self::Error(fault) => {
                write!(f, "{} [{}]", fault.reason, fault.code)
            }
        }
    }
}

/// What became of `all` candidates, in words.
pub(super) fn verdict(denied: usize, all: usize) -> String {
    match denied {
        0 => format!("{all} of {} admitted", counted(all, "chunk")),
        _ => format!("{denied} of {} denied", counted(all, "chunk")),
    }
}

impl Status {
    /// As it is written in JSON, such as `PASS`.
    pub fn as_str(self) -> &'static str {
        ambitgate_core::json::name_of(&self)
    }
}

impl From<&Error> for Status {
    fn from(error: &Error) -> Self {
        if error.kind == ErrorKind::Insufficient { Self::InsufficientData } else { Self::Error }
    }
}

impl From<Status> for Outcome {
    fn from(status: Status) -> Self {
        match status {
            Status::Pass => Self::Yes,
            Status::Fail => Self::No,
            Status::InsufficientData => Self::Incomplete,
            Status::Error => Self::Error,
        }
    }
}
