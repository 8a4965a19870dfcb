//! What the journal keeps of an approval. Its use is part of the check that it allowed.

use ambitgate_core::text::{Printable, quote};
use ambitgate_journal::{self as journal, Event, State, Tables};
use serde::{Deserialize, Serialize};

use super::request::{Answer, Call, Request};
use crate::engine::{Evidence, Replayed};
use crate::lease::{Action, LeaseId, charge_held};
use crate::{Engine, ErrorKind, EvidenceId, Result, Time};

/// A call waits for a person. This record's id is the request's.
#[derive(Serialize, Deserialize)]
pub(crate) struct Requested {
    #[serde(flatten)]
    pub call: Call,
    /// The size of the arguments that are held for the person to see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments_bytes: Option<u64>,
    pub expires_at: Time,
    pub caller: String,
}

impl Event for Requested {
    const KIND: &'static str = "approval.requested";
    const CHANGES_STATE: bool = true;

    fn apply(&self, id: EvidenceId, at: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        let (call, expires_at) = (self.call.clone(), self.expires_at);
        call.close(tables)?;
        self.arguments_bytes.map_or(Ok(()), |bytes| charge_held(tables, call.lease_id, bytes))?;
        Request { id, call, requested_at: at, expires_at, answer: None }.store(tables)
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.call.lease_id.to_string());
    }
}

impl Evidence for Requested {
    fn summary(&self) -> String {
        format!("{} waits for a person until {:.0}", self.call.action, self.expires_at)
    }
}

/// A person has answered.
#[derive(Serialize, Deserialize)]
pub(crate) struct Decided {
    pub approval_id: EvidenceId,
    #[serde(flatten)]
    pub call: Call,
    #[serde(flatten)]
    pub answer: Answer,
    pub by: String,
}

impl Event for Decided {
    const KIND: &'static str = "approval.decided";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, at: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        let Some(request) = Request::find(tables, self.approval_id)? else { return Ok(()) };
        // An answer given at the last moment can still be used.
        let expires_at =
            at.saturating_add(request.expires_at.saturating_since(request.requested_at));
        Request { answer: Some(self.answer.clone()), expires_at, ..request }.store(tables)
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.call.lease_id.to_string());
        add("status", word(self.answer.approved));
    }
}

fn word(approved: bool) -> &'static str {
    if approved { "approved" } else { "rejected" }
}

impl Evidence for Decided {
    fn statuses() -> Vec<String> {
        [true, false].map(|approved| word(approved).into()).into()
    }

    fn summary(&self) -> String {
        let reason = self.answer.reason.as_deref().map(|reason| format!(": {}", quote(reason)));
        let (action, by) = (&self.call.action, Printable(&self.by));
        format!("{action} {} by {by}{}", word(self.answer.approved), reason.unwrap_or_default())
    }

    fn replay(&self, _: &Engine, before: &dyn State, at: Time) -> Result<Replayed> {
        Ok(match Request::pending(before, self.approval_id, at) {
            Err(error) if error.kind == ErrorKind::Refused => Replayed::Differs(error.reason),
            Err(error) => return Err(error),
            Ok(request) if request.call != self.call => {
                Replayed::Differs("the request was for another call".into())
            }
            Ok(_) if self.by.starts_with("lease:") => {
                Replayed::Differs("a lease's holder cannot answer a request".into())
            }
            Ok(_) => Replayed::Same,
        })
    }
}

/// A request has ended, and no check used it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Closed {
    pub approval_id: EvidenceId,
    lease_id: LeaseId,
    action: Action,
    /// Who withdrew it. Absent if it expired, or its lease ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
}

impl Closed {
    pub fn new(request: Request, withdrawn_by: Option<String>) -> Self {
        let Call { lease_id, action, .. } = request.call;
        Self { approval_id: request.id, lease_id, action, caller: withdrawn_by }
    }
}

impl Event for Closed {
    const KIND: &'static str = "approval.closed";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        Request::find(tables, self.approval_id)?.map_or(Ok(()), |it| it.call.close(tables))
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.lease_id.to_string());
    }
}

impl Evidence for Closed {
    fn summary(&self) -> String {
        let how = if self.caller.is_some() { "was withdrawn" } else { "lapsed" };
        format!("the request for {} {how}", self.action)
    }
}
