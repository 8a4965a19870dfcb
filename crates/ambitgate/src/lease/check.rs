//! Deciding an action under a lease, and recording that before anyone acts.

use std::net::SocketAddr;

use ambitgate_journal::Tx;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check_record::{CheckRecord, Consent, judge};
use super::{Action, LeaseId, Reason, Standing, Verdict, end};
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
        let prepared = self.prepare(caller, lease_id, action, None)?;
        Ok(permit(self.journal().write(move |tx| prepared.record(tx, None))?))
    }

    /// As [`check`](Self::check) for each of several unrelated actions, in one commit.
    pub fn check_each(
        &self,
        caller: &Caller,
        actions: impl IntoIterator<Item = (LeaseId, Action)>,
    ) -> Result<Vec<Checked>> {
        let all = actions.into_iter().map(|(id, action)| self.prepare(caller, id, action, None));
        let all: Vec<_> = all.collect::<Result<_>>()?;
        let decided = self.journal().write(move |tx| {
            all.into_iter().map(|one| one.record(tx, None)).collect::<Result<Vec<_>>>()
        })?;
        let mut decisions = Vec::new();
        let commit = decided.map(|all| decisions = all);
        Ok(decisions.into_iter().map(|one| permit(commit.clone().map(|()| one))).collect())
    }

    /// Asks the matcher. Call it before the write in which the check is recorded.
    pub(crate) fn prepare(
        &self,
        caller: &Caller,
        lease_id: LeaseId,
        action: Action,
        arguments_sha256: Option<Digest>,
    ) -> Result<Prepared> {
        let granted = match self.terms(lease_id)? {
            Some(terms) => terms.grant.decide(&action),
            None => Verdict::Deny(Reason::LeaseUnknown.into()),
        };
        Ok(Prepared { caller: caller.clone(), lease_id, action, arguments_sha256, granted })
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
        let Self { caller, lease_id, action, arguments_sha256, granted } = self;
        let standing = Standing::find_for(tx, &caller, lease_id)?;
        end::note_expiry(tx, standing.as_ref())?;
        let consent = consent.filter(|_| granted == Verdict::ApprovalRequired);
        let verdict = judge(tx, standing.as_ref(), &action, granted, consent, tx.now())?;
        let caller = caller.to_string();
        let record = CheckRecord { lease_id, action, verdict, arguments_sha256, consent, caller };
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
