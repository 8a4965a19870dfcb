//! The agent's side of a request: its status, and giving up.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Stage;
use super::records::Closed;
use super::request::Request;
use crate::engine::{Caller, Operation, Role};
use crate::{Engine, Error, EvidenceId, Result, Time, approval};

/// A request that waits for a person.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[schemars(rename = "PendingApproval")]
#[display("waiting for a person to answer request {id}; see `ambitgate approvals list`")]
pub struct Pending {
    /// The request, which is the id of its record.
    pub id: EvidenceId,
    /// Silence until then is a refusal.
    pub expires_at: Time,
}

/// Get a request's status. It writes nothing, so it can be polled. Once the status is no longer
/// `pending`, or the arguments are lost, check the call again.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetStage {
    /// The request.
    pub id: EvidenceId,
}

/// Where a request stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ApprovalProgress")]
pub struct Progress {
    /// The request.
    pub id: EvidenceId,
    /// Its stage now.
    pub status: Stage,
    /// It waits, but nobody can see its arguments, as after a crash of the database. Checking the
    /// call again brings them back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub arguments_lost: bool,
}

impl Operation for GetStage {
    const NAME: &'static str = "approvals/status";
    const ROLES: &'static [Role] = &[Role::Holder, Role::Approver, Role::Auditor];
    type Output = Progress;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Progress> {
        let status = engine.journal().read(|state| match Request::find(state, self.id)? {
            Some(request) => request.stage(state, caller, state.now()),
            None => Ok(Stage::Closed),
        })?;
        // An auditor's database role cannot look at what is held.
        let arguments_lost = status == Stage::Pending
            && caller.role() != Role::Auditor
            && engine.is_writable()
            && !engine.journal().held_keys()?.contains(&approval::held_key(self.id));
        Ok(Progress { id: self.id, status, arguments_lost })
    }
}

/// Withdraw a request, with any answer that it has, because its call is no longer wanted.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Withdraw {
    /// The request.
    pub id: EvidenceId,
}

impl Operation for Withdraw {
    const NAME: &'static str = "approvals/withdraw";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = Progress;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Progress> {
        let caller = caller.clone();
        let closed = engine.journal().write(move |tx| {
            if let Some(request) = Request::find(tx, self.id)? {
                request.stage(tx, &caller, tx.now())?;
                tx.append(&Closed::new(request, Some(caller.to_string())))?;
            }
            Ok::<_, Error>(Progress { id: self.id, status: Stage::Closed, arguments_lost: false })
        })?;
        approval::tidy_approvals(engine).map(|()| closed)
    }
}
