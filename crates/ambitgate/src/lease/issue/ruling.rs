//! Whether a manifest is granted, and for how long. Issuing and replay both ask here.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ambitgate_core::lease::narrow;
use ambitgate_journal::State;
use serde_json::Value;

use crate::lease::state::cache::Terms;
use crate::lease::{Finding, LeaseId, LeaseState, Manifest, Policy, Refusal, Status};
use crate::{Result, Time};

/// What a manifest is narrowed against.
pub(crate) enum Parent {
    Policy(Arc<Policy>),
    /// The terms are absent if there is no such lease.
    Lease(LeaseId, Option<Arc<Terms>>),
}

pub(crate) struct Allowance {
    pub manifest: Manifest,
    pub issued_at: Time,
    pub expires_at: Time,
}

/// Every reason to refuse, and the places in the manifest that some of them point to.
#[derive(Clone, Default)]
pub(crate) struct Refusals {
    pub refusals: Vec<Refusal>,
    pub findings: Vec<Finding>,
}

/// Reads a declared manifest, which must first fit its schema.
pub(crate) fn declared(document: &Value) -> Result<Manifest, Refusals> {
    Manifest::from_json(document).map_err(|findings| {
        let refusals = findings.iter().map(|finding| Refusal::of(finding, document)).collect();
        Refusals { refusals, findings }
    })
}

impl Refusals {
    pub fn codes(&self) -> Vec<String> {
        self.sorted().map(|refusal| refusal.code().into()).collect()
    }

    pub fn explanation(&self) -> String {
        self.sorted().map(Refusal::explanation).collect::<Vec<_>>().join("; ")
    }

    fn sorted(&self) -> impl Iterator<Item = Refusal> {
        self.refusals.iter().copied().collect::<BTreeSet<_>>().into_iter()
    }
}

pub(crate) fn rule(
    state: &dyn State,
    declared: &Manifest,
    parent: &Parent,
    now: Time,
) -> Result<Result<Allowance, Refusals>> {
    // The contract's times are to the millisecond.
    let issued_at = Time::from_micros(now.micros() - now.micros().rem_euclid(1000));
    let (mut refusals, mut findings): (Vec<_>, Vec<_>) =
        declared.unenforceable().into_iter().unzip();
    let bounds = match parent {
        Parent::Policy(policy) => Ok((policy.as_parent(), policy.lifetime.after(issued_at))),
        Parent::Lease(id, _) if declared.parent_lease_id.is_some_and(|named| named != *id) => {
            Err(Refusal::ParentMismatch)
        }
        // A prune may have forgotten a lease whose terms are still in memory.
        Parent::Lease(id, terms) => match (terms, LeaseState::find(state, *id)?) {
            (Some(terms), Some(lease_state)) if lease_state.status(now) == Status::Live => {
                let granted = terms.grant.manifest();
                let budget = lease_state.remaining(state, &granted.budget, issued_at)?;
                Ok((Manifest { budget, ..granted.clone() }, lease_state.expires_at))
            }
            (Some(_), Some(_)) => Err(Refusal::ParentEnded),
            _ => Err(Refusal::ParentUnknown),
        },
    };
    let narrowed = bounds.map_err(|refusal| vec![refusal]).and_then(|(parent, latest)| {
        let manifest = narrow(declared, &parent)?;
        let lifetime = Duration::from_millis(manifest.budget.wall_clock_ms.unwrap_or(u64::MAX));
        let lifetime = lifetime.min(latest.saturating_since(issued_at)).as_millis() as u64;
        if lifetime == 0 {
            return Err(vec![Refusal::NoLifetime]);
        }
        let expires_at = issued_at.saturating_add(Duration::from_millis(lifetime));
        Ok(Allowance { manifest, issued_at, expires_at })
    });
    match narrowed {
        Ok(allowance) if refusals.is_empty() => {
            // Denies add up from one generation to the next.
            (refusals, findings) = allowance.manifest.unenforceable().into_iter().unzip();
            if refusals.is_empty() {
                return Ok(Ok(allowance));
            }
        }
        narrowed => refusals.extend(narrowed.err().into_iter().flatten()),
    }
    Ok(Err(Refusals { refusals, findings }))
}
