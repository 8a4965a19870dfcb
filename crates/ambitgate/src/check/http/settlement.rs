//! The end of a model call, when what it cost takes the place of what was held.

use ambitgate_core::lease::meter::Usage;
use ambitgate_core::text::Printable;
use ambitgate_journal::{self as journal, Event, State, Tables, Tx};
use serde::{Deserialize, Serialize};

use super::holds::OpenCall;
use crate::engine::{Evidence, Replayed};
use crate::lease::activity::origin::labelled;
use crate::lease::state::cache;
use crate::lease::{Amount, Grant, LeaseId, LeaseState, Origin};
use crate::{Digest, Engine, EvidenceId, Result, Time};

/// How a model call ended, as the proxy saw it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Settlement {
    /// The lease that made the call.
    pub lease_id: LeaseId,
    /// The record of its request.
    pub allowed_by: EvidenceId,
    /// Whether `usage` is the whole of it.
    pub end: CallEnd,
    /// What the provider stated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// What decides the charge for a model call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallEnd {
    /// It is charged its usage.
    Complete,
    /// It was never sent, or the provider answered with an error. It is charged nothing.
    Failed,
    /// It ended without its whole usage. It is charged what was held, or what was stated if that
    /// is more.
    Broken,
}

impl Settlement {
    /// The money is spent, so this is recorded even if the lease has ended or is past its quota.
    pub(super) fn record(self, tx: &mut Tx<'_>, grant: &Grant) -> Result<()> {
        let Some(call) = OpenCall::find(tx, self.lease_id, self.allowed_by)? else { return Ok(()) };
        let root = LeaseState::get(tx, self.lease_id)?.root();
        let record = self.against(call, grant);
        tx.on_account(&root.to_string(), |tx| tx.append(&record))?;
        Ok(())
    }

    fn against(self, call: OpenCall, grant: &Grant) -> UsageRecord {
        let OpenCall { model, request_sha256, held, .. } = call;
        let usage = self.usage.unwrap_or_default();
        let cost_usd = grant.policy().prices.get(&model).map_or(0.0, |price| price.of(usage));
        let (tokens, cost_usd) = match self.end {
            CallEnd::Complete => (usage.total(), cost_usd),
            CallEnd::Failed => (0, 0.0),
            CallEnd::Broken => (held.tokens.max(usage.total()), held.cost_usd.max(cost_usd)),
        };
        UsageRecord {
            settlement: self,
            model,
            request_sha256,
            tokens,
            cost_usd,
            origin: Origin::Proxy,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(in crate::check) struct UsageRecord {
    #[serde(flatten)]
    settlement: Settlement,
    model: String,
    request_sha256: Digest,
    /// With `cost_usd`, what is charged.
    tokens: u64,
    cost_usd: f64,
    origin: Origin,
}

impl UsageRecord {
    fn call(&self, state: &dyn State) -> journal::Result<Option<OpenCall>> {
        OpenCall::find(state, self.settlement.lease_id, self.settlement.allowed_by)
    }

    /// The model, and what its call was charged.
    pub(super) fn charge(self) -> (String, Amount) {
        (self.model, Amount { steps: 0, tokens: self.tokens, cost_usd: self.cost_usd })
    }

    fn essence(&self) -> (&str, Digest, u64, f64) {
        (&self.model, self.request_sha256, self.tokens, self.cost_usd)
    }
}

impl Event for UsageRecord {
    const KIND: &'static str = "lease.usage";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        let charged = Amount { steps: 0, tokens: self.tokens, cost_usd: self.cost_usd };
        let call = self.call(tables)?;
        call.map_or(Ok(()), |call| call.close(tables, self.settlement.allowed_by, charged))
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.settlement.lease_id.to_string());
    }
}

impl Evidence for UsageRecord {
    fn summary(&self) -> String {
        let Self { settlement, model, tokens, cost_usd, .. } = self;
        let cost = if *cost_usd > 0.0 { format!(", ${cost_usd}") } else { String::new() };
        let outcome = match (settlement.end, settlement.usage.unwrap_or_default()) {
            (CallEnd::Complete, usage) => format!("used {tokens} tokens ({usage}){cost}"),
            (CallEnd::Failed, _) => "failed, and is charged nothing".into(),
            (CallEnd::Broken, _) => {
                format!("gave no final usage, and is charged {tokens} tokens{cost}")
            }
        };
        labelled(Some(self.origin), format!("model {} {outcome}", Printable(model)))
    }

    fn replay(&self, engine: &Engine, before: &dyn State, _: Time) -> Result<Replayed> {
        let terms = cache::terms_in(engine, before, self.settlement.lease_id)?;
        let call = if terms.is_some() { self.call(before)? } else { None };
        let replayed = call.zip(terms).map(|(call, it)| self.settlement.against(call, &it.grant));
        Ok(match replayed {
            Some(replayed) if replayed.essence() == self.essence() => Replayed::Same,
            Some(_) => Replayed::Differs("the call's usage and price give another charge".into()),
            None => Replayed::Differs("no such call was waiting to be settled".into()),
        })
    }
}
