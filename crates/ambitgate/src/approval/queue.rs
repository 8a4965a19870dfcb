//! What a person sees. Arguments are held beside the journal, and erased once they are not needed.

use std::collections::HashSet;
use std::path::PathBuf;

use ambitgate_journal::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::records::Closed;
use super::request::{Call, Request};
use super::{Arguments, Resolution, Stage};
use crate::engine::{Caller, Operation, Role};
use crate::lease::{self, Action, ActionKind, LeaseId, LeaseState};
use crate::{Digest, Engine, Error, EvidenceId, Result, Time};

/// A listing carries arguments until they add up to this many bytes.
const LISTED_BYTES: usize = 8 * Arguments::MAX_BYTES;

/// A call that waits for a person. Its names, `purpose` and `arguments` are agents' own words.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// The request, which is the id of its record.
    pub id: EvidenceId,
    /// The lease.
    pub lease_id: LeaseId,
    /// A tool or a command.
    pub kind: ActionKind,
    /// The tool's or the command's name.
    pub action: String,
    /// The manifest's `agent.name`.
    pub agent: String,
    /// The manifest's `intent.purpose`.
    pub purpose: String,
    /// The agents of the lease's ancestors, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delegated_by: Vec<String>,
    /// What the lease's paths are relative to.
    pub workspace: PathBuf,
    /// Absent for an auditor, and in a listing once 8 MiB of them have been given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Arguments>,
    /// The digest that an approval is bound to.
    pub arguments_sha256: Digest,
    /// When the call first asked.
    pub requested_at: Time,
    /// Silence until then is a refusal.
    pub expires_at: Time,
}

/// List the requests that wait for a person, oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListApprovals {
    /// Leave out the arguments, to poll cheaply.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub brief: bool,
}

impl Operation for ListApprovals {
    const NAME: &'static str = "approvals/list";
    const ROLES: &'static [Role] = &[Role::Approver, Role::Auditor];
    type Output = Vec<Approval>;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Vec<Approval>> {
        let may_answer = caller.role() != Role::Auditor;
        if may_answer && engine.is_writable() {
            tidy_approvals(engine)?;
        }
        // A request joins the queue once its arguments are held, a moment after its record.
        let held: HashSet<_> = engine.journal().held_keys()?.into_iter().collect();
        let is_pending =
            |it: &Request, stage| stage == Stage::Pending && held.contains(&held_key(it.id));
        let pending = engine.journal().read(|state| at_stage(state, state.now(), is_pending))?;
        let mut approvals =
            pending.into_iter().map(|it| Approval::of(it, engine)).collect::<Result<Vec<_>>>()?;
        let mut room = if may_answer && !self.brief { LISTED_BYTES } else { 0 };
        for approval in &mut approvals {
            if room > 0 {
                approval.arguments = approval.held_arguments(engine)?;
                room = room
                    .saturating_sub(approval.arguments.as_ref().map_or(0, |it| it.as_str().len()));
            }
        }
        Ok(approvals)
    }
}

/// Show one request that waits for a person, with its arguments.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowApproval {
    /// The request.
    pub id: EvidenceId,
}

impl Operation for ShowApproval {
    const NAME: &'static str = "approvals/show";
    const ROLES: &'static [Role] = &[Role::Approver];
    type Output = Approval;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Approval> {
        let request = engine.journal().read(|state| Request::pending(state, self.id, state.now()));
        let request = request.map_err(|error| Resolution::explain(engine, self.id, error))?;
        let approval = Approval::of(request, engine)?;
        let arguments = approval.held_arguments(engine)?.ok_or_else(|| {
            let reason = format!("the arguments of request {} are no longer held", self.id);
            Error::refused("arguments_lost", reason).help("reject it, and the agent can ask again")
        })?;
        Ok(Approval { arguments: Some(arguments), ..approval })
    }
}

impl Approval {
    fn of(request: Request, engine: &Engine) -> Result<Self> {
        let Request { id, call, requested_at, expires_at, .. } = request;
        let (lease, delegated_by) = engine.journal().read(|state| {
            let summary = |id| lease::summary(state, &Caller::Operator, id, state.now());
            let ancestors = LeaseState::get(state, call.lease_id)?.ancestors.into_iter();
            let names = ancestors.map(|id| Ok(summary(id)?.name)).collect::<Result<_>>()?;
            Ok::<_, Error>((summary(call.lease_id)?, names))
        })?;
        Ok(Self {
            id,
            lease_id: call.lease_id,
            kind: call.action.kind(),
            action: call.name(),
            agent: lease.name,
            purpose: lease.purpose,
            delegated_by,
            workspace: lease::grant(engine, call.lease_id)?.place().workspace.clone(),
            arguments: None,
            arguments_sha256: call.arguments_sha256,
            requested_at,
            expires_at,
        })
    }

    /// What is held is not signed, so it counts only if it has the recorded digest.
    fn held_arguments(&self, engine: &Engine) -> Result<Option<Arguments>> {
        let held = engine.journal().held(&held_key(self.id))?;
        let held = held.filter(|bytes| Digest::of(bytes) == self.arguments_sha256);
        Ok(held.and_then(|bytes| str::from_utf8(&bytes).ok()?.parse().ok()))
    }
}

impl Call {
    pub(crate) fn name(&self) -> String {
        match &self.action {
            Action::Tool(name) => name.to_string(),
            Action::Command(name) => name.to_string(),
            Action::Program(path) => path.clone(),
            other => other.to_string(),
        }
    }
}

/// Erases the arguments of requests that no longer wait, and closes those that have lapsed.
///
/// Everything that touches an approval does this. A server also does it on a timer.
pub fn tidy_approvals(engine: &Engine) -> Result<()> {
    // Read first: arguments are held after their request is recorded, so none is missed below.
    let mut spent: HashSet<_> = engine.journal().held_keys()?.into_iter().collect();
    let any_lapsed = engine.journal().read(|state| {
        for request in at_stage(state, state.now(), |_, stage| stage == Stage::Pending)? {
            spent.remove(&held_key(request.id));
        }
        lapsed(state, state.now()).map(|lapsed| !lapsed.is_empty())
    })?;
    spent.iter().try_for_each(|key| engine.journal().erase(key))?;
    if any_lapsed {
        let closed = engine.journal().write(|tx| {
            for request in lapsed(tx, tx.now())? {
                tx.append(&Closed::new(request, None))?;
            }
            Ok::<_, Error>(())
        });
        closed?;
    }
    Ok(())
}

fn lapsed(state: &dyn State, now: Time) -> Result<Vec<Request>> {
    at_stage(state, now, |request, stage| stage == Stage::Closed || request.is_stale(now))
}

fn at_stage(
    state: &dyn State,
    now: Time,
    is_wanted: impl Fn(&Request, Stage) -> bool,
) -> Result<Vec<Request>> {
    let mut wanted = Vec::new();
    for request in Request::all(state)? {
        if is_wanted(&request, request.stage(state, &Caller::Operator, now)?) {
            wanted.push(request);
        }
    }
    Ok(wanted)
}

/// The journal holds things under keys of hex digits alone.
pub(crate) fn held_key(id: EvidenceId) -> String {
    id.to_string().replace('-', "")
}
