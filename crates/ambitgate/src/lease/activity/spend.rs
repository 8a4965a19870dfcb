//! Spending from a lease's budget and from every ancestor's, in one transaction.

use ambitgate_journal::{self as journal, Event, State, Tables};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Evidence, EvidenceRef, Finding, Operation, Outcome, Replayed, Role};
use crate::lease::activity::verdict::{compare, findings, reason, summary};
use crate::lease::activity::{end, quota};
use crate::lease::state::state_denial;
use crate::lease::{Amount, Budget, LeaseId, LeaseState, Verdict};
use crate::{Engine, Error, EvidenceId, Result, Time};

/// Spend steps, tokens or money. A spend that the lease or any ancestor cannot cover is denied
/// whole, so spend before using.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spend {
    /// The lease.
    pub lease_id: LeaseId,
    /// Tool calls or turns.
    #[serde(default)]
    pub steps: u64,
    /// Input plus output.
    #[serde(default)]
    pub tokens: u64,
    /// In US dollars.
    #[serde(default)]
    pub cost_usd: f64,
}

/// The answer to [`Spend`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spent {
    /// Allow or deny.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// One line for people.
    pub reason: String,
    /// The steps, tokens and cost that can still be spent, where they are limited.
    pub left: Budget,
    /// The record of this answer.
    pub evidence: EvidenceRef,
}

impl Operation for Spend {
    const NAME: &'static str = "lease/spend";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = Spent;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Spent> {
        let Self { lease_id, steps, tokens, cost_usd } = self;
        if steps.max(tokens) > Budget::MAX || !(0.0..=Amount::MAX_COST_USD).contains(&cost_usd) {
            let (count, cost) = (Budget::MAX, Amount::MAX_COST_USD);
            let reason = format!("spend 0 to {count} steps or tokens, and 0 to {cost} dollars");
            return Err(Error::invalid("request_invalid", reason));
        }
        let (amount, by) = (Amount { steps, tokens, cost_usd }, caller.clone());
        quota::write_for(engine, caller, Some(lease_id), move |tx| {
            let lease_state = LeaseState::find_for(tx, &by, lease_id)?;
            end::note_expiry(tx, lease_state.as_ref())?;
            let verdict = judge(tx, lease_state.as_ref(), amount, tx.now())?;
            let record = SpendRecord { lease_id, amount, verdict, caller: by.to_string() };
            let evidence = EvidenceRef { id: tx.append(&record)? };
            let left = LeaseState::find(tx, lease_id)?.map(|after| after.left(tx)).transpose()?;
            let (verdict, left) = (record.verdict, left.unwrap_or_default().budget());
            Ok::<_, Error>(Spent { reason: reason(&verdict), verdict, left, evidence })
        })
    }

    fn outcome(spent: &Spent) -> Outcome {
        spent.verdict.is_allow().into()
    }
}

fn judge(state: &dyn State, of: Option<&LeaseState>, amount: Amount, now: Time) -> Result<Verdict> {
    Ok(state_denial(state, of, Some(amount), now)?.map_or(Verdict::Allow, Verdict::Deny))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SpendRecord {
    lease_id: LeaseId,
    amount: Amount,
    #[serde(flatten)]
    verdict: Verdict,
    caller: String,
}

impl SpendRecord {
    fn subject(&self) -> String {
        format!("spend of {}", self.amount)
    }
}

impl Event for SpendRecord {
    const KIND: &'static str = "lease.spend";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        match self.verdict {
            Verdict::Allow => LeaseState::charge(tables, self.lease_id, self.amount),
            _ => Ok(()),
        }
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.lease_id.to_string());
        add("status", self.verdict.word());
    }
}

impl Evidence for SpendRecord {
    fn summary(&self) -> String {
        summary(&self.verdict, &self.subject())
    }

    fn findings(&self, _: &Engine, _: Time) -> Result<Vec<Finding>> {
        Ok(findings(&self.verdict, &self.subject()))
    }

    fn replay(&self, _: &Engine, before: &dyn State, at: Time) -> Result<Replayed> {
        let lease_state = LeaseState::find(before, self.lease_id)?;
        Ok(compare(&self.verdict, &judge(before, lease_state.as_ref(), self.amount, at)?))
    }
}
