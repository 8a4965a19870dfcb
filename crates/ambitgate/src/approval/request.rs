//! The requests that are open, as the log has them.

use std::time::Duration;

use ambitgate_journal::{self as journal, State, Table, Tables};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::Caller;
use crate::lease::{self, Action, LeaseId, Status};
use crate::{Digest, Error, EvidenceId, Result, Time};

/// Oldest first. A row lasts until its answer is used, or it is closed.
const REQUESTS: Table<Request> = Table::new("approvals");
/// By [`Call::key`]. A call has one request at most.
const BY_CALL: Table<EvidenceId> = Table::new("approval_calls");
/// How long after a request expires its call is refused for that. Later, the call asks anew.
const REFUSES_FOR: Duration = Duration::from_secs(60);
pub(super) const NOT_PENDING: &str = "approval_not_pending";

/// What an approval is bound to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub lease_id: LeaseId,
    pub action: Action,
    pub arguments_sha256: Digest,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Request {
    pub id: EvidenceId,
    pub call: Call,
    pub requested_at: Time,
    /// Until when it can be answered, and then until when the answer can be used.
    pub expires_at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub approved: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What came of asking a person.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Consent {
    /// Given, as this record shows.
    Given(EvidenceId),
    Rejected,
    Expired,
}

/// How far a request has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ApprovalStage")]
pub enum Stage {
    /// Nobody has answered yet.
    Pending,
    /// The next check of the call is allowed.
    Approved,
    /// The next check of the call is denied.
    Rejected,
    /// It was not answered, or its approval not used, in time.
    Expired,
    /// Its answer was used, it was withdrawn, or its lease has ended.
    Closed,
}

impl Call {
    /// The answer that a check of this call gets at `now`, if there is one.
    pub fn consent(&self, state: &dyn State, now: Time) -> journal::Result<Option<Consent>> {
        Ok(self.request(state)?.and_then(|request| request.consent(now)))
    }

    /// Removes this call's request, so that its answer cannot be used again.
    pub fn close(&self, tables: &mut dyn Tables) -> journal::Result<()> {
        if let Some(id) = BY_CALL.get(tables, &self.key())? {
            REQUESTS.delete(tables, &key_of(id))?;
        }
        BY_CALL.delete(tables, &self.key())
    }

    pub(crate) fn request(&self, state: &dyn State) -> journal::Result<Option<Request>> {
        BY_CALL.get(state, &self.key())?.map_or(Ok(None), |id| Request::find(state, id))
    }

    fn key(&self) -> String {
        let call = serde_json::json!([self.action, self.arguments_sha256]);
        format!("{}/{}", self.lease_id, Digest::of(call.to_string()))
    }
}

impl Request {
    pub fn find(state: &dyn State, id: EvidenceId) -> journal::Result<Option<Self>> {
        Ok(REQUESTS.get(state, &key_of(id))?.filter(|request| request.id == id))
    }

    /// The request `id`, if a person can answer it now.
    pub fn pending(state: &dyn State, id: EvidenceId, now: Time) -> Result<Self> {
        let request = Self::find(state, id)?;
        let stage = request.as_ref().map(|it| it.stage(state, &Caller::Operator, now));
        let why = match (request, stage.transpose()?) {
            (Some(request), Some(Stage::Pending)) => return Ok(request),
            (_, Some(Stage::Approved)) => "was approved already",
            (_, Some(Stage::Rejected)) => "was rejected already",
            (_, Some(Stage::Expired)) => "has expired",
            (_, Some(_)) => "belongs to a lease that has ended",
            (_, None) => "is not waiting for an answer",
        };
        Err(Error::refused(NOT_PENDING, format!("request {id} {why}"))
            .help("`approvals list` shows those that are waiting"))
    }

    pub fn all(state: &dyn State) -> journal::Result<Vec<Self>> {
        let rows = REQUESTS.scan(state, "", None, usize::MAX)?;
        Ok(rows.into_iter().map(|(_, request)| request).collect())
    }

    /// How many of a lease's requests have not expired.
    pub fn count_for(state: &dyn State, lease_id: LeaseId, now: Time) -> journal::Result<usize> {
        let ids = BY_CALL.scan(state, &format!("{lease_id}/"), None, usize::MAX)?;
        ids.into_iter().try_fold(0, |count, (_, id)| {
            Ok(count + usize::from(Self::find(state, id)?.is_some_and(|it| now < it.expires_at)))
        })
    }

    pub fn store(&self, tables: &mut dyn Tables) -> journal::Result<()> {
        BY_CALL.put(tables, &self.call.key(), &self.id)?;
        REQUESTS.put(tables, &key_of(self.id), self)
    }

    /// Fails if the request's lease is beyond the caller's reach.
    pub fn stage(&self, state: &dyn State, caller: &Caller, now: Time) -> Result<Stage> {
        Ok(
            match (
                lease::summary(state, caller, self.call.lease_id, now)?.status,
                self.consent(now),
            ) {
                (Status::Live, None) if now < self.expires_at => Stage::Pending,
                (Status::Live, Some(Consent::Given(_))) => Stage::Approved,
                (Status::Live, Some(Consent::Rejected)) => Stage::Rejected,
                (Status::Live, _) => Stage::Expired,
                _ => Stage::Closed,
            },
        )
    }

    pub fn consent(&self, now: Time) -> Option<Consent> {
        match &self.answer {
            _ if self.is_stale(now) => None,
            Some(Answer { approved: false, .. }) => Some(Consent::Rejected),
            _ if now >= self.expires_at => Some(Consent::Expired),
            Some(_) => Some(Consent::Given(self.id)),
            None => None,
        }
    }

    /// Whether it no longer bears on any check.
    pub fn is_stale(&self, now: Time) -> bool {
        now >= self.expires_at.saturating_add(REFUSES_FOR)
    }
}

fn key_of(id: EvidenceId) -> String {
    format!("{:016x}", id.index())
}
