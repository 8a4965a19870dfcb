//! Deciding an action under a lease, and recording that before anyone acts.

use std::net::SocketAddr;

use ambitgate_journal::Tx;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check_record::{CheckRecord, Consent, judge};
use super::quota::Quota;
use super::{Action, LeaseId, Origin, Reason, Standing, Verdict, end};
use crate::api::{Caller, EvidenceRef, Outcome};
use crate::approval::Pending;
use crate::{Digest, Engine, EvidenceId, Recorded, Result};

/// The recorded answer to a check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LeaseDecision")]
pub struct Decision {
    #[serde(flatten)]
    pub verdict: Verdict,
    /// One line for people, safe for a terminal.
    pub reason: String,
    /// What was decided, normalised.
    pub action: Action,
    pub evidence: EvidenceRef,
    /// The request that now waits for a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Pending>,
}

impl Decision {
    pub fn outcome(&self) -> Outcome {
        match self.verdict {
            Verdict::Allow => Outcome::Yes,
            Verdict::ApprovalRequired => Outcome::Incomplete,
            Verdict::Deny(_) => Outcome::No,
        }
    }
}

/// A permit, or the decision that withholds it.
pub type Checked = Result<Recorded<Permit>, Box<Decision>>;

/// Leave to do exactly one action. Only [`Engine::check`] makes one.
#[derive(Debug)]
pub struct Permit {
    action: Action,
    evidence: EvidenceId,
}

impl Permit {
    pub fn action(&self) -> &Action {
        &self.action
    }

    pub fn evidence(&self) -> EvidenceId {
        self.evidence
    }

    /// Where to dial, if what was allowed is a connection to a checked address and port.
    pub fn socket_address(&self) -> Option<SocketAddr> {
        let Action::Connect { target, address } = &self.action else { return None };
        Some(SocketAddr::new(*address, target.port?))
    }
}

impl Engine {
    /// Decides and records one action. An allowed tool spends a step.
    ///
    /// A path in `action` must be resolved already; [`Check`](super::Check) takes any.
    pub fn check(&self, caller: &Caller, lease_id: LeaseId, action: Action) -> Result<Checked> {
        let prepared = self.prepare(caller, Origin::Asked, lease_id, action, None, false)?;
        Ok(permit(self.journal().write(move |tx| prepared.record(tx, None))?))
    }

    /// As [`check`](Self::check), for a point of enforcement that has seen the attempt.
    pub fn enforce(&self, origin: Origin, lease_id: LeaseId, action: Action) -> Result<Checked> {
        let prepared = self.prepare(&Caller::Operator, origin, lease_id, action, None, false)?;
        Ok(permit(self.journal().write(move |tx| prepared.record(tx, None))?))
    }

    /// As [`enforce`](Self::enforce) for each of several unrelated actions, in one commit. A lease
    /// that is past its quota fails alone.
    pub fn enforce_each(
        &self,
        origin: Origin,
        actions: impl IntoIterator<Item = (LeaseId, Action)>,
    ) -> Result<Vec<Result<Checked>>> {
        let prepare =
            |(id, action)| self.prepare(&Caller::Operator, origin, id, action, None, false);
        let all: Vec<_> = actions.into_iter().map(prepare).collect::<Result<_>>()?;
        let decided = self.journal().write(move |tx| {
            let record = |one: Prepared| match one.quota.require_room(tx) {
                Ok(()) => one.record(tx, None).map(Ok),
                Err(refusal) => Ok(Err(refusal)),
            };
            all.into_iter().map(record).collect::<Result<Vec<_>>>()
        })?;
        let mut decisions = Vec::new();
        let commit = decided.map(|all| decisions = all);
        let checked = |one| permit(commit.clone().map(|()| one));
        Ok(decisions.into_iter().map(|one| one.map(checked)).collect())
    }

    /// Asks the matcher. Call it before the write in which the check is recorded.
    pub(crate) fn prepare(
        &self,
        caller: &Caller,
        origin: Origin,
        lease_id: LeaseId,
        action: Action,
        arguments_sha256: Option<Digest>,
        protected: bool,
    ) -> Result<Prepared> {
        let granted = match self.terms(lease_id)? {
            Some(terms) => terms.grant.decide_with(&action, protected),
            None => Verdict::Deny(Reason::LeaseUnknown.into()),
        };
        let (origin, quota) = (origin.vouched_by(caller), self.quota(caller, Some(lease_id))?);
        let caller = caller.clone();
        Ok(Prepared {
            caller,
            lease_id,
            action,
            arguments_sha256,
            protected,
            origin,
            quota,
            granted,
        })
    }
}

fn permit(decided: Recorded<Decision>) -> Checked {
    let permit = |decision: Decision| match decision.verdict {
        Verdict::Allow => Ok(Permit { action: decision.action, evidence: decision.evidence.id }),
        _ => Err(decision.into()),
    };
    decided.map(permit).transpose()
}

/// A check that lacks only what can change: the lease's status, its budget and an approval.
#[derive(Debug, Clone)]
pub(crate) struct Prepared {
    pub caller: Caller,
    pub lease_id: LeaseId,
    pub action: Action,
    pub arguments_sha256: Option<Digest>,
    protected: bool,
    origin: Origin,
    pub quota: Quota,
    granted: Verdict,
}

impl Prepared {
    pub fn needs_approval(&self) -> bool {
        self.granted == Verdict::ApprovalRequired
    }

    /// What [`record`](Self::record) would decide now with no consent. It appends nothing.
    pub fn verdict(&self, tx: &Tx<'_>) -> Result<Verdict> {
        let standing = Standing::find_for(tx, &self.caller, self.lease_id)?;
        judge(tx, standing.as_ref(), &self.action, self.granted.clone(), None, tx.now())
    }

    /// Decides and appends. `consent` counts only where an approval is all that is lacking.
    pub fn record(self, tx: &mut Tx<'_>, consent: Option<Consent>) -> Result<Decision> {
        self.quota.charge(tx, |tx| self.append(tx, consent))
    }

    /// As [`record`](Self::record), as part of a write that is [charged](Quota::charge) whole.
    pub fn append(self, tx: &mut Tx<'_>, consent: Option<Consent>) -> Result<Decision> {
        let Self { caller, lease_id, action, arguments_sha256, protected, origin, granted, .. } =
            self;
        let standing = Standing::find_for(tx, &caller, lease_id)?;
        end::note_expiry(tx, standing.as_ref())?;
        let consent = consent.filter(|_| granted == Verdict::ApprovalRequired);
        let verdict = judge(tx, standing.as_ref(), &action, granted, consent, tx.now())?;
        let (origin, caller) = (Some(origin), caller.to_string());
        let record = CheckRecord {
            lease_id,
            action,
            verdict,
            arguments_sha256,
            protected,
            consent,
            origin,
            caller,
        };
        let evidence = EvidenceRef { id: tx.append(&record)? };
        let CheckRecord { action, verdict, .. } = record;
        Ok(Decision { reason: reason(&verdict), verdict, action, evidence, approval: None })
    }
}

pub(super) fn reason(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Allow => "the lease grants it".into(),
        Verdict::ApprovalRequired => "a person must approve it first".into(),
        Verdict::Deny(denial) => denial.to_string(),
    }
}
