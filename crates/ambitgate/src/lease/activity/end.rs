//! The four ways in which a lease ends. Its descendants end in the same commit.

use ambitgate_core::text::quote;
use ambitgate_journal::{self as journal, Event, Query, State, Tables, Tx};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::{Caller, Evidence, EvidenceRef, Operation, Outcome, Replayed, Role, variants};
use crate::lease::state::{held_by, open_under};
use crate::lease::{Amount, Ending, LeaseId, LeaseState, Status, check_reason, contract_record};
use crate::{Engine, Error, EvidenceId, Result, Time};

/// The most expiries in one commit, so that other writers are not held up.
const EXPIRIES_PER_COMMIT: usize = 1000;

/// End a lease because its agent has finished. Live descendants are revoked.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Complete {
    /// The lease.
    pub lease_id: LeaseId,
}

/// End a lease as its operator. Live descendants are revoked.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    /// The lease.
    pub lease_id: LeaseId,
    /// At most 500 characters.
    #[serde(default)]
    pub reason: Option<String>,
}

/// Revoke a lease and all its descendants.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revoke {
    /// The lease.
    pub lease_id: LeaseId,
    /// At most 500 characters.
    pub reason: String,
    /// The ancestor that revokes it. By default a holder's own lease, else the issuer.
    #[serde(default)]
    pub by: Option<LeaseId>,
}

/// How a lease ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ended {
    /// The lease.
    pub lease_id: LeaseId,
    /// How it ended, which is not as was asked if it had ended before.
    pub status: Status,
    /// How many descendants ended with it.
    pub descendants: u64,
    /// Absent if it had ended before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<EvidenceRef>,
    /// How it had ended before, for an operator who revokes or stops it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierEnd>,
}

/// An ending that stands in place of the one that was asked for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EarlierEnd {
    /// When it was recorded.
    pub at: Time,
    /// Who ended the lease, or its ancestor. For an expiry, `issuer`.
    pub caller: String,
    /// As it was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Its record.
    pub evidence: EvidenceRef,
}

impl EarlierEnd {
    fn of(engine: &Engine, lease_id: LeaseId) -> Result<Option<Self>> {
        let terms =
            vec![("lease".into(), lease_id.to_string()), ("kind".into(), EndRecord::KIND.into())];
        let query = Query { terms, newest_first: true, limit: 1, ..Query::default() };
        let Some(entry) = engine.journal().search(&query)?.pop() else { return Ok(None) };
        let (at, evidence) = (entry.at, EvidenceRef { id: entry.id });
        let record = entry.event()?;
        Ok(record.map(|EndRecord { caller, reason, .. }| Self { at, caller, reason, evidence }))
    }
}

impl Operation for Complete {
    const NAME: &'static str = "lease/complete";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = Ended;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Ended> {
        EndRecord::new(self.lease_id, Status::Completed, caller).carry_out(engine, caller)
    }

    fn outcome(ended: &Ended) -> Outcome {
        (ended.status == Status::Completed).into()
    }
}

impl Operation for Stop {
    const NAME: &'static str = "lease/stop";
    const ROLES: &'static [Role] = &[];
    type Output = Ended;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Ended> {
        let reason = self.reason.or_else(|| Some("stopped by the operator".into()));
        EndRecord { reason, ..EndRecord::new(self.lease_id, Status::Stopped, caller) }
            .carry_out(engine, caller)
    }

    fn outcome(ended: &Ended) -> Outcome {
        (ended.status == Status::Stopped).into()
    }
}

impl Operation for Revoke {
    const NAME: &'static str = "lease/revoke";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = Ended;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Ended> {
        let (reason, by) = (Some(self.reason), self.by.or(held_by(caller)?));
        EndRecord { reason, by, ..EndRecord::new(self.lease_id, Status::Revoked, caller) }
            .carry_out(engine, caller)
    }

    fn outcome(ended: &Ended) -> Outcome {
        (ended.status == Status::Revoked).into()
    }
}

/// Records the expiry of leases that are past it, and returns how many there were.
///
/// Such a lease allows nothing whether or not this is called, and it writes only if one is due.
pub fn expire_leases(engine: &Engine) -> Result<usize> {
    let due = engine.journal().read(|state| LeaseState::overdue(state, state.now(), 1))?;
    if due.is_empty() {
        return Ok(0);
    }
    engine.journal().write(|tx| expire_overdue(tx, EXPIRIES_PER_COMMIT))
}

pub(crate) fn expire_overdue(tx: &mut Tx<'_>, most: usize) -> Result<usize> {
    let overdue = LeaseState::overdue(tx, tx.now(), most)?;
    overdue.iter().try_for_each(|&id| tx.append(&EndRecord::expiry(id)).map(drop))?;
    Ok(overdue.len())
}

/// Ends every live lease as the operator, and returns how many there were.
pub(crate) fn stop_all(tx: &mut Tx<'_>, reason: &str) -> Result<u64> {
    let mut count = 0;
    for (id, _) in open_under(tx, None)? {
        count += stop(tx, id, reason)?;
    }
    Ok(count)
}

/// Ends a lease as the operator, if it is live, and returns how many ended with it and itself.
pub(crate) fn stop(tx: &mut Tx<'_>, id: LeaseId, reason: &str) -> Result<u64> {
    let lease_state = LeaseState::get(tx, id)?;
    if lease_state.status(tx.now()) != Status::Live {
        return Ok(0);
    }
    let stop = EndRecord::new(id, Status::Stopped, &Caller::Operator);
    let stop = EndRecord { reason: Some(reason.into()), ..stop };
    tx.append(&stop)?;
    Ok(1 + stop.revoke_descendants(tx, lease_state)?)
}

/// Records that a lease has expired, if that is so and is not recorded yet.
pub(crate) fn note_expiry(tx: &mut Tx<'_>, lease_state: Option<&LeaseState>) -> Result<()> {
    if let Some(lease_state) = lease_state
        && lease_state.ending.is_none()
        && lease_state.status(tx.now()) == Status::Expired
    {
        tx.append(&EndRecord::expiry(lease_state.id))?;
    }
    Ok(())
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub(crate) struct EndRecord {
    lease_id: LeaseId,
    status: Status,
    by: Option<LeaseId>,
    reason: Option<String>,
    /// What a completed lease and its descendants spent.
    spent: Option<Amount>,
    caller: String,
}

impl EndRecord {
    fn new(lease_id: LeaseId, status: Status, caller: &dyn ToString) -> Self {
        Self { lease_id, status, by: None, reason: None, spent: None, caller: caller.to_string() }
    }

    fn expiry(lease_id: LeaseId) -> Self {
        Self::new(lease_id, Status::Expired, &"issuer")
    }

    fn carry_out(mut self, engine: &Engine, caller: &Caller) -> Result<Ended> {
        check_reason(self.reason.as_deref())?;
        // The space that is kept for a full disk is not an agent's to use up.
        let is_operators = self.status != Status::Completed && caller.role() == Role::Admin;
        let (caller, lease_id) = (caller.clone(), self.lease_id);
        let end = move |tx: &mut Tx<'_>| {
            let lease_state = LeaseState::reached(tx, &caller, lease_id)?;
            if let Some(by) = self.by {
                LeaseState::find_for(tx, &caller, by)?;
                if !lease_state.is_under(by) {
                    let reason = format!("lease {by} is not an ancestor of {lease_id} (rule L3)");
                    return Err(Error::refused("not_an_ancestor", reason)
                        .help("a lease ends itself with `lease complete`"));
                }
            }
            let status = lease_state.status(tx.now());
            if status != Status::Live {
                note_expiry(tx, Some(&lease_state))?;
                return Ok(Ended {
                    lease_id,
                    status,
                    descendants: 0,
                    evidence: None,
                    earlier: None,
                });
            }
            self.spent = (self.status == Status::Completed).then(|| lease_state.spent.amount());
            let evidence = Some(EvidenceRef { id: tx.append(&self)? });
            let descendants = self.revoke_descendants(tx, lease_state)?;
            Ok(Ended { lease_id, status: self.status, descendants, evidence, earlier: None })
        };
        // A lease ends once, so this needs no quota.
        let journal = engine.journal();
        let ended = if is_operators { journal.write_urgently(end) } else { journal.write(end) };
        let mut ended = ended?;
        engine.after_lease_end();
        if is_operators && ended.evidence.is_none() {
            ended.earlier = EarlierEnd::of(engine, lease_id)?;
        }
        Ok(ended)
    }

    /// Each gets a record of its own, so that a reader of the contract's lines needs no tree.
    fn revoke_descendants(&self, tx: &mut Tx<'_>, lease_state: LeaseState) -> Result<u64> {
        let (by, reason) = match self.status {
            Status::Revoked => (self.by, self.reason.clone()),
            status => (Some(self.lease_id), Some(format!("an ancestor was {status}"))),
        };
        let (mut pending, mut count) = (vec![lease_state], 0);
        while let Some(parent) = pending.pop() {
            for (id, expires_at) in open_under(tx, Some(parent.id))? {
                if tx.now() >= expires_at {
                    continue;
                }
                let record = Self::new(id, Status::Revoked, &self.caller);
                tx.append(&Self { by, reason: reason.clone(), ..record })?;
                pending.push(LeaseState::get(tx, id)?);
                count += 1;
            }
        }
        Ok(count)
    }
}

impl Event for EndRecord {
    const KIND: &'static str = "lease.ended";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, at: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        if self.status == Status::Live {
            return Err(journal::Error::Invalid("a lease cannot end as live".into()));
        }
        let ending = Ending { status: self.status, at, by: self.by, reason: self.reason.clone() };
        LeaseState::close(tables, self.lease_id, ending)
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.lease_id.to_string());
        add("status", &self.status.to_string());
    }
}

impl Evidence for EndRecord {
    fn statuses() -> Vec<String> {
        variants::<Status>().into_iter().filter(|it| *it != Status::Live.to_string()).collect()
    }

    fn summary(&self) -> String {
        let reason = self.reason.as_deref().map(|reason| format!(": {}", quote(reason)));
        format!("lease {} {}{}", self.lease_id, self.status, reason.unwrap_or_default())
    }

    fn lease_record(&self, at: Time) -> Option<Value> {
        let by = self.by.map_or_else(|| "issuer".into(), |by| by.to_string());
        // The contract reads an absent figure as not measured.
        let mut usage = serde_json::Map::new();
        if let Some(Amount { tokens, cost_usd, .. }) = self.spent {
            usage.extend((tokens > 0).then(|| ("tokens".into(), tokens.into())));
            usage.extend((cost_usd > 0.0).then(|| ("cost_usd".into(), cost_usd.into())));
        }
        let more = json!({
            "by": (self.status == Status::Revoked).then_some(by),
            "reason": self.reason,
            "usage": (!usage.is_empty()).then_some(usage),
        });
        Some(contract_record(at, &self.status.to_string(), self.lease_id, more))
    }

    fn replay(&self, _: &Engine, before: &dyn State, at: Time) -> Result<Replayed> {
        let expected = if self.status == Status::Expired { Status::Expired } else { Status::Live };
        let could_end = LeaseState::find(before, self.lease_id)?.is_some_and(|lease_state| {
            lease_state.ending.is_none()
                && lease_state.status(at) == expected
                && self.by.is_none_or(|by| lease_state.is_under(by))
        });
        Ok(match could_end {
            true => Replayed::NotADecision,
            false => Replayed::Differs(format!("the lease could not be {} then", self.status)),
        })
    }
}
