//! What a lease's requests add up to.

use std::collections::BTreeMap;

use ambitgate_journal::{Elsewhere, Entry, Event as _, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::UsageRecord;
use super::request::CREDENTIAL;
use crate::engine::{Caller, Operation, Role};
use crate::lease::state::amount::Units;
use crate::lease::state::cache;
use crate::lease::{self, LeaseId};
use crate::{Engine, Result};

/// Add up a lease's own model calls, and the requests that it sent with each credential. Those of
/// its descendants are left out.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowUsage {
    /// The lease.
    pub lease_id: LeaseId,
}

/// A lease's model calls and credentials.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeaseUsage {
    /// In the order of their names.
    pub models: Vec<ModelUsage>,
    /// Each that it holds, used or not.
    pub credentials: Vec<CredentialUsage>,
    /// Present if some of the lease's records are pruned, and so are not counted.
    pub elsewhere: Option<Elsewhere>,
}

/// The metered calls to one model that have ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelUsage {
    /// As the agent named it.
    pub model: String,
    /// With those that failed.
    pub calls: u64,
    /// What they were charged.
    pub tokens: u64,
    /// In US dollars. Absent if the root policy has no price for the model.
    pub cost_usd: Option<f64>,
}

/// The use of one credential.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CredentialUsage {
    /// As the root policy names it.
    pub name: String,
    /// Where it may be sent.
    pub hosts: Vec<String>,
    /// How many were allowed with it.
    pub requests: u64,
}

impl Operation for ShowUsage {
    const NAME: &'static str = "lease/usage";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = LeaseUsage;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<LeaseUsage> {
        let granted = cache::lease_state(engine, caller, self.lease_id)?.granted;
        let elsewhere = engine.journal().elsewhere()?.filter(|it| granted.index() < it.records);
        let grant = lease::grant(engine, self.lease_id)?;
        let with = |field: &str, value: &str| {
            vec![("lease".into(), self.lease_id.to_string()), (field.into(), value.into())]
        };

        let query = Query { terms: with("kind", UsageRecord::KIND), ..Query::default() };
        let charge = |entry: Entry| entry.event().map(|record| record.map(UsageRecord::charge));
        let mut totals = BTreeMap::<String, (u64, Units)>::new();
        for charge in engine.journal().search_map(&query, charge)? {
            let Some((model, amount)) = charge? else { continue };
            let (calls, units) = totals.entry(model).or_default();
            (*calls, *units) = (*calls + 1, units.plus(amount.units()));
        }
        let models = totals.into_iter().map(|(model, (calls, units))| {
            let (amount, is_priced) = (units.amount(), grant.policy().prices.contains_key(&model));
            let cost_usd = is_priced.then_some(amount.cost_usd);
            ModelUsage { model, calls, tokens: amount.tokens, cost_usd }
        });

        let held = grant.policy().credentials.iter().filter(|it| grant.grants_tool(it.0.tool()));
        let uses =
            Vec::from_iter(held.clone().map(|(name, _)| with(CREDENTIAL, &name.to_string())));
        let counted = held.zip(engine.journal().count_each(&uses)?);
        let credentials = counted.map(|((name, credential), requests)| CredentialUsage {
            name: name.to_string(),
            hosts: credential.hosts.iter().map(ToString::to_string).collect(),
            requests,
        });
        Ok(LeaseUsage { models: models.collect(), credentials: credentials.collect(), elsewhere })
    }
}
