//! A person's answer. No lease's holder can give one, for its own lease or any other.

use std::env;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::records::Decided;
use super::request::{Answer, Request};
use super::{Resolution, ShowApproval, Stage};
use crate::engine::{Caller, EvidenceRef, Operation, Role};
use crate::lease::{ActionKind, LeaseId, check_reason};
use crate::{Engine, Error, EvidenceId, Result, approval};

/// Approve a request. The call that it shows is then allowed once.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    /// The request.
    pub id: EvidenceId,
}

/// Reject a request.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reject {
    /// The request.
    pub id: EvidenceId,
    /// It is recorded, and the agent reads it. At most 500 characters.
    #[serde(default)]
    pub reason: Option<String>,
}

/// A person's answer, as it was recorded.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Answered {
    /// The request.
    pub id: EvidenceId,
    /// The lease.
    pub lease_id: LeaseId,
    /// A tool or a command.
    pub kind: ActionKind,
    /// Its name.
    pub action: String,
    /// Approved or rejected.
    pub status: Stage,
    /// Who answered, as it is recorded.
    pub by: String,
    /// The record of this answer.
    pub evidence: EvidenceRef,
}

impl Operation for Approve {
    const NAME: &'static str = "approvals/approve";
    const ROLES: &'static [Role] = &[Role::Approver];
    type Output = Answered;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Answered> {
        // What cannot be shown cannot be approved.
        ShowApproval { id: self.id }.run(engine, caller)?;
        Answer { approved: true, reason: None }.give(engine, caller, self.id)
    }
}

impl Operation for Reject {
    const NAME: &'static str = "approvals/reject";
    const ROLES: &'static [Role] = &[Role::Approver];
    type Output = Answered;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Answered> {
        let reason = self.reason.filter(|reason| !reason.trim().is_empty());
        check_reason(reason.as_deref())?;
        Answer { approved: false, reason }.give(engine, caller, self.id)
    }
}

impl Answer {
    fn give(self, engine: &Engine, caller: &Caller, id: EvidenceId) -> Result<Answered> {
        let status = if self.approved { Stage::Approved } else { Stage::Rejected };
        let by = name(caller);
        let answered = engine.journal().write(move |tx| {
            let call = Request::pending(tx, id, tx.now())?.call;
            let (lease_id, kind, action) = (call.lease_id, call.action.kind(), call.name());
            let record = Decided { approval_id: id, call, answer: self, by: by.clone() };
            let evidence = EvidenceRef { id: tx.append(&record)? };
            Ok::<_, Error>(Answered { id, lease_id, kind, action, status, by, evidence })
        });
        let answered = answered.map_err(|error| Resolution::explain(engine, id, error))?;
        // The answer is recorded and stands. What this leaves, the next call tidies.
        let _ = approval::tidy_approvals(engine);
        Ok(answered)
    }
}

/// Several people may share an operator's home, so the login name is added.
fn name(caller: &Caller) -> String {
    let login = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok());
    match (caller, login) {
        (Caller::Operator, Some(login)) if !login.is_empty() => format!("{caller} ({login})"),
        _ => caller.to_string(),
    }
}
