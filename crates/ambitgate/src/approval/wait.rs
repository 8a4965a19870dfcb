//! The agent's side: waiting for an answer, and giving up.

use std::thread;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::records::Closed;
use super::request::Request;
use super::{Pending, Stage};
use crate::api::{Backend, Caller, Operation, Role};
use crate::lease::{Check, Decision};
use crate::{Engine, Error, EvidenceId, Result};

const POLL: Duration = Duration::from_millis(100);

impl Backend {
    /// Checks a call and, if it needs a person, blocks until one answers or the request expires.
    ///
    /// Meanwhile `keep_waiting` is called about ten times a second. If it returns false the request
    /// is withdrawn. The verdict is `ApprovalRequired` only then, or if nobody could be asked.
    pub fn check_and_wait(
        &self,
        check: &Check,
        mut keep_waiting: impl FnMut(&Pending) -> bool,
    ) -> Result<Decision> {
        loop {
            // An identical call may have used the answer first. Then this one asks anew.
            let decision = self.call(check.clone())?;
            let Some(pending) = decision.approval else { return Ok(decision) };
            match self.wait_for_answer(&pending, &mut keep_waiting) {
                Ok(true) => {}
                interrupted => {
                    let withdrawn = self.call(Withdraw { id: pending.id });
                    return interrupted.and(withdrawn).map(|_| decision);
                }
            }
        }
    }

    /// Returns false if the caller gave up first.
    fn wait_for_answer(
        &self,
        pending: &Pending,
        keep_waiting: &mut impl FnMut(&Pending) -> bool,
    ) -> Result<bool> {
        while keep_waiting(pending) {
            thread::sleep(POLL);
            if self.call(GetStage { id: pending.id })?.status != Stage::Pending {
                return Ok(keep_waiting(pending));
            }
        }
        Ok(false)
    }
}

/// Get a request's status. It writes nothing, so it can be polled. Once the status is no longer
/// `pending`, check the call again.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetStage {
    pub id: EvidenceId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ApprovalProgress")]
pub struct Progress {
    pub id: EvidenceId,
    pub status: Stage,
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
        Ok(Progress { id: self.id, status })
    }
}

/// Withdraw a request, with any answer that it has, because its call is no longer wanted.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Withdraw {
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
            Ok::<_, Error>(Progress { id: self.id, status: Stage::Closed })
        })?;
        engine.tidy_approvals().map(|()| closed.into_inner())
    }
}
