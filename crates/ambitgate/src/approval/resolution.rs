//! What became of a request. Its row goes once its answer is used, so this reads the records.

use std::fmt;

use ambitgate_core::text::{Printable, quote};
use ambitgate_journal::{Entry, Event, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::records::{Closed, Decided, Requested};
use super::request::NOT_PENDING;
use crate::engine::{Caller, EvidenceRef, Operation, Role};
use crate::lease::LeaseState;
use crate::{Engine, Error, EvidenceId, Result, Time};

const UNKNOWN: &str = "approval_unknown";

/// Show what ended a request's wait, and who did that. The answer is null while it still waits.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowResolution {
    /// The request.
    pub id: EvidenceId,
}

impl Operation for ShowResolution {
    const NAME: &'static str = "approvals/resolution";
    const ROLES: &'static [Role] = &[Role::Approver, Role::Auditor];
    type Output = Option<Resolution>;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Option<Resolution>> {
        Resolution::of(engine, self.id)
    }
}

/// What ended a request's wait.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ApprovalResolution")]
pub struct Resolution {
    /// What happened.
    pub outcome: Resolved,
    /// When it happened.
    pub at: Time,
    /// Who answered or withdrew it, as that is recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The reason for a rejection, or for the end of the lease.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The record of the answer or the withdrawal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<EvidenceRef>,
}

/// The ways in which a request stops waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ApprovalOutcome")]
pub enum Resolved {
    /// A person approved it.
    Approved,
    /// A person rejected it.
    Rejected,
    /// The call was no longer wanted.
    Withdrawn,
    /// Nobody answered in time.
    Expired,
    /// Its lease ended first.
    LeaseEnded,
}

impl Resolution {
    fn of(engine: &Engine, id: EvidenceId) -> Result<Option<Self>> {
        let (entry, now) =
            engine.journal().read(|it| it.entry(id).map(|entry| (entry, it.now())))?;
        let requested = entry.as_ref().map(Entry::event::<Requested>).transpose()?.flatten();
        let Requested { call, expires_at, .. } = requested.ok_or_else(|| {
            let other = entry.map(|it| {
                format!("; that is a `{}` record, and a request has an id of its own", it.kind)
            });
            Error::not_found(
                UNKNOWN,
                format!("there is no request {id}{}", other.unwrap_or_default()),
            )
        })?;
        for kind in [Decided::KIND, Closed::KIND] {
            let terms =
                vec![("lease".into(), call.lease_id.to_string()), ("kind".into(), kind.into())];
            let (after, until) = (Some(id.index()), Some(expires_at));
            let query = Query { terms, after, until, ..Query::default() };
            let found = engine.journal().search_map(&query, |entry| Self::recorded(&entry, id))?;
            if let Some(resolution) = found.into_iter().find_map(Result::transpose) {
                return resolution.map(Some);
            }
        }
        let ending = engine.journal().read(|it| LeaseState::get(it, call.lease_id))?.ending;
        let (outcome, at, reason) = match ending.filter(|ending| ending.at < expires_at) {
            Some(ending) => (Resolved::LeaseEnded, ending.at, ending.reason),
            None if now >= expires_at => (Resolved::Expired, expires_at, None),
            None => return Ok(None),
        };
        Ok(Some(Self { outcome, at, by: None, reason, evidence: None }))
    }

    /// Has the refusal of a request that no longer waits say what became of it.
    pub(super) fn explain(engine: &Engine, id: EvidenceId, error: Error) -> Error {
        match (error.code == NOT_PENDING).then(|| Self::of(engine, id)) {
            Some(Ok(Some(it))) => Error { reason: format!("request {id} {it}"), ..error },
            Some(Err(Error { code, reason, .. })) if code == UNKNOWN => Error { reason, ..error },
            _ => error,
        }
    }

    /// `None` unless `entry` answers or withdraws the request `id`.
    fn recorded(entry: &Entry, id: EvidenceId) -> Result<Option<Self>> {
        let (outcome, by, reason) = match (entry.event()?, entry.event()?) {
            (Some(Decided { approval_id, answer, by, .. }), _) if approval_id == id => {
                let outcome = if answer.approved { Resolved::Approved } else { Resolved::Rejected };
                (outcome, by, answer.reason)
            }
            (_, Some(Closed { approval_id, caller: Some(by), .. })) if approval_id == id => {
                (Resolved::Withdrawn, by, None)
            }
            _ => return Ok(None),
        };
        let evidence = Some(EvidenceRef { id: entry.id });
        Ok(Some(Self { outcome, at: entry.at, by: Some(by), reason, evidence }))
    }
}

/// Safe for a terminal, and follows the request's name: `was approved already by operator at …`.
impl fmt::Display for Resolution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.outcome {
            Resolved::Approved => "was approved already",
            Resolved::Rejected => "was rejected already",
            Resolved::Withdrawn => "was withdrawn",
            Resolved::Expired => "has expired, unanswered",
            Resolved::LeaseEnded => "belongs to a lease that has ended",
        })?;
        self.by.iter().try_for_each(|by| write!(f, " by {}", Printable(by)))?;
        write!(f, " at {:.0}", self.at)?;
        self.reason.iter().try_for_each(|reason| write!(f, ": {}", quote(reason)))
    }
}
