//! Reading one lease: its status alone, or all that is known of it.

use std::sync::Arc;

use ambitgate_journal::{self as journal, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Backend, Caller, EvidenceRef, Operation, Role};
use crate::lease::activity::end;
use crate::lease::issue::records::Granted;
use crate::lease::state::{LABELS, Label, cache};
use crate::lease::{
    Amount, Budget, Containment, Ending, Grant, Lease, LeaseId, LeaseState, Manifest, Place,
    Policy, Status,
};
use crate::{Engine, Result, Time};

/// Get a lease's status. It reads one row and writes nothing, so it can be polled.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetStatus {
    /// The lease.
    pub lease_id: LeaseId,
}

/// Whether a lease is live, and until when.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Liveness {
    /// The lease.
    pub lease_id: LeaseId,
    /// Its status now.
    pub status: Status,
    /// The first instant at which it is over.
    pub expires_at: Time,
}

impl Operation for GetStatus {
    const NAME: &'static str = "lease/status";
    const ROLES: &'static [Role] = &[Role::Auditor, Role::Holder];
    type Output = Liveness;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Liveness> {
        engine.journal().read(|state| {
            Ok(LeaseState::reached(state, caller, self.lease_id)?.liveness(state.now()))
        })
    }
}

/// A lease without its lists.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LeaseSummary")]
pub struct Summary {
    /// The lease.
    pub lease_id: LeaseId,
    /// Absent for a root lease.
    pub parent_lease_id: Option<LeaseId>,
    /// Its status now.
    pub status: Status,
    /// The manifest's `agent.name`.
    pub name: String,
    /// The manifest's `intent.purpose`.
    pub purpose: String,
    /// When it was granted.
    pub issued_at: Time,
    /// The first instant at which it is over.
    pub expires_at: Time,
    /// How many it has issued, live or not.
    pub children: u64,
    /// Its own limits on steps, tokens and cost.
    pub limits: Budget,
    /// By this lease and its descendants.
    pub spent: Amount,
    /// The last sign that its agent runs.
    pub heartbeat_at: Option<Time>,
    /// `advisory` if any process was attached so; absent if none was attached.
    pub containment: Option<Containment>,
    /// Absent until its end is recorded.
    pub ending: Option<Ending>,
    /// The record of its grant.
    pub evidence: EvidenceRef,
}

impl LeaseState {
    pub fn liveness(&self, now: Time) -> Liveness {
        Liveness { lease_id: self.id, status: self.status(now), expires_at: self.expires_at }
    }

    pub fn summary(&self, state: &dyn State, now: Time) -> Result<Summary> {
        let missing = || journal::Error::Damaged(format!("lease {} has no label", self.id));
        let Label { name, purpose, issued_at } =
            LABELS.get(state, &self.id.to_string())?.ok_or_else(missing)?;
        Ok(Summary {
            lease_id: self.id,
            parent_lease_id: self.parent(),
            status: self.status(now),
            name,
            purpose,
            issued_at,
            expires_at: self.expires_at,
            children: self.children,
            limits: self.limits.budget(),
            spent: self.spent.amount(),
            heartbeat_at: self.heartbeat_at,
            containment: self.containment,
            ending: self.ending.clone(),
            evidence: EvidenceRef { id: self.granted },
        })
    }
}

/// Show a lease: what was declared, what was granted, and what is left to spend.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    /// The lease.
    pub lease_id: LeaseId,
}

/// All that is known of a lease.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Shown {
    /// Its status and what it has spent.
    #[serde(flatten)]
    pub summary: Summary,
    /// Oldest first.
    pub ancestors: Vec<LeaseId>,
    /// The least that it or any ancestor has left, and the children that it can still have alive.
    pub left: Budget,
    /// The signed grant.
    pub lease: Lease,
    /// What was asked for.
    pub declared: Manifest,
    /// What its paths are relative to.
    #[serde(flatten)]
    pub place: Place,
    /// The root policy that the root of its tree was issued under.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub policy: Arc<Policy>,
}

impl Shown {
    /// The matcher, for a point of enforcement whose engine is elsewhere.
    pub fn grant(&self) -> Grant {
        Grant::new(self.lease.manifest.clone(), self.policy.clone(), self.place.clone())
    }
}

impl Operation for Show {
    const NAME: &'static str = "lease/show";
    const ROLES: &'static [Role] = &[Role::Auditor, Role::Holder];
    type Output = Shown;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Shown> {
        expire_leases_for(engine, caller);
        let granted = cache::lease_state(engine, caller, self.lease_id)?.granted;
        let Granted { lease, declared, place, policy, .. } = cache::cited(engine, granted)?;
        let policy = cache::recorded_policy(engine, policy)?;
        engine.journal().read(|state| {
            let (lease_state, now) = (LeaseState::get(state, self.lease_id)?, state.now());
            let left = lease_state.remaining(state, &lease.manifest.budget, now)?;
            let (summary, ancestors) = (lease_state.summary(state, now)?, lease_state.ancestors);
            Ok(Shown { summary, ancestors, left, lease, declared, place, policy })
        })
    }
}

/// [`Manifest::warnings`] for a lease that was just issued. The lease stands even if it cannot be
/// read back, so that is a warning too.
pub fn warnings(backend: &Backend, lease_id: LeaseId, declared: &Manifest) -> Vec<String> {
    let grant = match backend {
        Backend::Embedded(engine) => cache::grant(engine, lease_id),
        Backend::Remote(_) => backend.call(Show { lease_id }).map(|shown| shown.grant().into()),
    };
    grant.map_or_else(|error| vec![error.to_string()], |grant| declared.warnings(&grant))
}

/// An operator who sees a lease as expired finds that in the journal too.
pub(crate) fn expire_leases_for(engine: &Engine, caller: &Caller) {
    if engine.is_writable() && *caller == Caller::Operator {
        // Reading must work on a full disk, and an expiry holds without its record.
        let _ = end::expire_leases(engine);
    }
}
