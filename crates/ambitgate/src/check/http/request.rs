//! One request, and the rule that both its decision and its replay follow.

use std::fmt;

use ambitgate_core::lease::meter::{Estimate, Hold};
use ambitgate_core::text::Printable;
use ambitgate_journal::{self as journal, Event, State, Tables, Tx};
use serde::{Deserialize, Serialize};

use super::holds::OpenCall;
use crate::engine::{Evidence, Finding, Replayed};
use crate::lease::activity::end;
use crate::lease::activity::origin::labelled;
use crate::lease::activity::verdict::{compare, findings, summary};
use crate::lease::rules::Matched;
use crate::lease::state::cache;
use crate::lease::{
    Action, Amount, Budget, CredentialName, Denial, Grant, LeaseId, LeaseState, List, Origin,
    Reason, Target, Verdict,
};
use crate::{Digest, Engine, EvidenceId, Result, Time};

/// The search term of each credential that a request was allowed with.
pub(super) const CREDENTIAL: &str = "credential";

/// A request as it is recorded: with no path, header or body.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HttpRequest {
    /// The lease that is to allow it.
    pub lease_id: LeaseId,
    /// The host and the port that it goes to.
    pub target: Target,
    /// Such as `POST`.
    pub method: String,
    /// Of the path and the query, as the agent sent them.
    pub path_sha256: Digest,
    /// The root policy's rules that it matched. Absent if its host has none.
    pub rules: Option<Matched>,
    /// Those whose secrets it is sent with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<CredentialName>,
    /// Absent unless it goes to a metered host and may cost something.
    pub cost: Option<Cost>,
}

/// What a request to a metered host may cost.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cost {
    /// Its answer will state its usage.
    Metered(ModelCall),
    /// No answer will, as for a batch.
    Unmetered,
}

/// A call whose cost can be held and settled.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ModelCall {
    /// Its model and its limits.
    #[serde(flatten)]
    pub estimate: Estimate,
    /// Of the body, as the agent sent it.
    pub request_sha256: Digest,
}

/// The answer to a request.
#[derive(Debug)]
pub enum Admission {
    /// It is recorded, and may be sent.
    Allow(Admitted),
    /// It is recorded, and must not be sent.
    Deny {
        /// Why not.
        denial: Denial,
        /// What the lease can still spend, if the request costs something.
        left: Budget,
    },
    /// Calls that are running hold the budget. Ask again.
    Wait,
}

/// Leave to send one request. Only [`record_requests`](super::record_requests) gives one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Admitted {
    /// The record of the request.
    pub evidence: EvidenceId,
    /// What a model call is charged until it is [settled](super::Settlement).
    pub hold: Option<Hold>,
}

impl HttpRequest {
    pub(super) fn record(
        self,
        tx: &mut Tx<'_>,
        grant: &Grant,
        can_wait: bool,
    ) -> Result<Admission> {
        let lease_state = LeaseState::get(tx, self.lease_id)?;
        end::note_expiry(tx, Some(&lease_state))?;
        let left = self.left(tx, &lease_state)?;
        let judged = self.judge(grant, &lease_state, &left, tx.now());
        if can_wait && judged.is_err() && self.cost.is_some() {
            let held = OpenCall::held_under(tx, lease_state.root(), tx.now())?;
            let tokens = left.tokens.map(|left| left.saturating_add(held.tokens));
            let cost_usd = left.cost_usd.map(|left| left + held.cost_usd);
            let once_settled = Budget { tokens, cost_usd, ..Budget::default() };
            if self.judge(grant, &lease_state, &once_settled, tx.now()).is_ok() {
                return Ok(Admission::Wait);
            }
        }
        let (hold, verdict) = split(judged);
        let record = RequestRecord { request: self, verdict, hold, origin: Origin::Proxy };
        let evidence = tx.append(&record)?;
        Ok(match record.verdict {
            Verdict::Deny(denial) => Admission::Deny { denial, left },
            _ => Admission::Allow(Admitted { evidence, hold }),
        })
    }

    /// The ancestors' budgets are read only for a request that costs something.
    fn left(&self, state: &dyn State, lease_state: &LeaseState) -> Result<Budget> {
        Ok(if self.cost.is_some() { lease_state.left(state)?.budget() } else { Budget::default() })
    }

    /// A person's answer is in a record of its own, the check of the tool that a rule needs.
    fn check_rules(&self, grant: &Grant) -> Result<(), Denial> {
        let action = Action::Host(self.target.clone());
        match grant.apply_rules(&action, Verdict::Allow, self.rules.as_ref()) {
            Verdict::Deny(denial) => Err(denial),
            _ if self.rules.is_none() && grant.policy().has_rules(&action) => {
                Err(Reason::NoRuleMatches.into())
            }
            _ => Ok(()),
        }
    }

    fn judge(
        &self,
        grant: &Grant,
        lease_state: &LeaseState,
        left: &Budget,
        now: Time,
    ) -> Result<Option<Hold>, Denial> {
        lease_state.status(now).denial_reason().map_or(Ok(()), Err)?;
        grant.check_host(&self.target)?;
        self.check_rules(grant)?;
        for name in &self.credentials {
            if !grant.grants_tool(name.tool()) {
                let tool = name.tool().as_str();
                return Err(Denial::lacking(Reason::ToolNotGranted, List::Tools, tool));
            }
            if !grant.policy().credentials.get(name).is_some_and(|it| it.is_for(&self.target.host))
            {
                return Err(Reason::ForeignCredential.into());
            }
        }
        match &self.cost {
            Some(Cost::Metered(ModelCall { estimate, .. })) => {
                Ok(Some(estimate.hold(grant.policy().prices.get(&estimate.model), left)?))
            }
            Some(Cost::Unmetered) if left.limits_models() => Err(Reason::CallNotMetered.into()),
            _ => Ok(None),
        }
    }
}

fn split(judged: Result<Option<Hold>, Denial>) -> (Option<Hold>, Verdict) {
    (judged.as_ref().ok().copied().flatten(), judged.map(drop).into())
}

/// Safe for a terminal: `POST api.example.com:443 with credential:example, model some-model`.
impl fmt::Display for HttpRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Printable(&self.method), self.target)?;
        self.credentials.iter().try_for_each(|name| write!(f, " with {}", name.tool()))?;
        self.rules.iter().try_for_each(|rules| write!(f, ", by {rules}"))?;
        match &self.cost {
            Some(Cost::Metered(call)) => write!(f, ", model {}", Printable(&call.estimate.model)),
            Some(Cost::Unmetered) => f.write_str(", not metered"),
            None => Ok(()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(in crate::check) struct RequestRecord {
    #[serde(flatten)]
    pub request: HttpRequest,
    #[serde(flatten)]
    verdict: Verdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hold: Option<Hold>,
    origin: Origin,
}

impl Event for RequestRecord {
    const KIND: &'static str = "lease.request";
    const CHANGES_STATE: bool = true;

    fn apply(&self, id: EvidenceId, at: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        let (Some(hold), Some(Cost::Metered(call))) = (self.hold, &self.request.cost) else {
            return Ok(());
        };
        let call = OpenCall {
            lease_id: self.request.lease_id,
            model: call.estimate.model.clone(),
            request_sha256: call.request_sha256,
            held: Amount { steps: 0, tokens: hold.tokens, cost_usd: hold.cost_usd },
            at,
        };
        call.open(tables, id)
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.request.lease_id.to_string());
        add("status", self.verdict.word());
        if self.verdict.is_allow() {
            self.request.credentials.iter().for_each(|name| add(CREDENTIAL, &name.to_string()));
        }
    }
}

impl Evidence for RequestRecord {
    fn summary(&self) -> String {
        let held = self.hold.map(|hold| format!(", holding {} tokens", hold.tokens));
        let summary = summary(&self.verdict, &self.request) + &held.unwrap_or_default();
        labelled(Some(self.origin), summary)
    }

    fn findings(&self, _: &Engine, _: Time) -> Result<Vec<Finding>> {
        Ok(findings(&self.verdict, &self.request))
    }

    fn replay(&self, engine: &Engine, before: &dyn State, at: Time) -> Result<Replayed> {
        let Some(lease_state) = LeaseState::find(before, self.request.lease_id)? else {
            return Ok(Replayed::Differs(Reason::LeaseUnknown.explanation().into()));
        };
        let (terms, left) =
            (cache::terms_of(engine, &lease_state)?, self.request.left(before, &lease_state)?);
        let (hold, verdict) = split(self.request.judge(&terms.grant, &lease_state, &left, at));
        Ok(match compare(&self.verdict, &verdict) {
            Replayed::Same if hold != self.hold => {
                Replayed::Differs("the rules hold another amount".into())
            }
            compared => compared,
        })
    }
}
