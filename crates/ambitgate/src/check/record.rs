//! The record of a check, and the rule that both the check and its replay follow.

use ambitgate_journal::{self as journal, Event, State, Tables, Tx};
use serde::{Deserialize, Serialize};

use super::{Check, LeaseDecision, Subject};
use crate::approval::{Arguments, Call, Consent};
use crate::engine::{Caller, Evidence, EvidenceRef, Finding, Replayed, variants};
use crate::lease::activity::end;
use crate::lease::activity::origin::labelled;
use crate::lease::activity::verdict::{compare, findings, reason, summary};
use crate::lease::rules::Matched;
use crate::lease::state::{cache, state_denial};
use crate::lease::{Action, Amount, Grant, LeaseId, LeaseState, Origin, Reason, Verdict};
use crate::{Digest, Engine, Error, EvidenceId, Result, Time};

const NO_RULE_NAMED: &str = "the root policy has rules for it, and the record names none";

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub(crate) struct CheckRecord {
    pub lease_id: LeaseId,
    pub action: Action,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub arguments_sha256: Option<Digest>,
    pub rules: Option<Matched>,
    /// What the caller's disk showed, which replay could not look up again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protected: bool,
    pub consent: Option<Consent>,
    pub origin: Option<Origin>,
    pub caller: String,
}

/// A check that lacks only what can change: the lease's status, its budget and an approval.
pub(super) struct Prepared {
    pub caller: Caller,
    pub lease_id: LeaseId,
    pub action: Action,
    pub arguments_sha256: Option<Digest>,
    rules: Option<Matched>,
    protected: bool,
    origin: Origin,
    /// What the matcher says.
    pub granted: Verdict,
    /// Its denial in words.
    explained: Option<String>,
}

impl Prepared {
    /// Asks the matcher, before the write in which the check is recorded.
    pub fn new(engine: &Engine, caller: &Caller, check: &Check) -> Result<Self> {
        let Check { lease_id, subject, arguments, arguments_sha256: stated, origin } = check;
        let arguments_sha256 = arguments.as_ref().map(Arguments::sha256).or(*stated);
        if stated.is_some() && *stated != arguments_sha256 {
            let reason = "`arguments_sha256` is not the digest of `arguments`";
            return Err(Error::invalid("request_invalid", reason));
        }
        let grant = cache::terms(engine, *lease_id)?.map(|terms| terms.grant.clone());
        let action = subject.clone().action(grant.as_deref());
        let protected = matches!(subject, Subject::Path { protected: true, .. });
        let rules = grant.as_deref().and_then(|grant| match_rules(grant, &action, check));
        let granted =
            grant.as_deref().map_or(Verdict::Deny(Reason::LeaseUnknown.into()), |grant| {
                grant.apply_rules(&action, grant.decide_with(&action, protected), rules.as_ref())
            });
        let explained = grant.zip(granted.denial()).map(|(grant, it)| grant.explain(&action, it));
        let (lease_id, origin, caller) = (*lease_id, origin.vouched_by(caller), caller.clone());
        Ok(Self {
            caller,
            lease_id,
            action,
            arguments_sha256,
            rules,
            protected,
            origin,
            granted,
            explained,
        })
    }

    /// What [`record`](Self::record) would decide now with no consent. It appends nothing.
    pub fn verdict(&self, tx: &Tx<'_>) -> Result<Verdict> {
        let lease_state = LeaseState::find_for(tx, &self.caller, self.lease_id)?;
        judge(tx, lease_state.as_ref(), &self.action, self.granted.clone(), None, tx.now())
    }

    /// Decides and appends. `consent` counts only where an approval is all that is lacking.
    pub fn record(self, tx: &mut Tx<'_>, consent: Option<Consent>) -> Result<LeaseDecision> {
        let Self { lease_id, action, granted, explained, .. } = self;
        let lease_state = LeaseState::find_for(tx, &self.caller, lease_id)?;
        end::note_expiry(tx, lease_state.as_ref())?;
        let consent = consent.filter(|_| granted == Verdict::ApprovalRequired);
        let verdict = judge(tx, lease_state.as_ref(), &action, granted.clone(), consent, tx.now())?;
        let reason = explained.filter(|_| verdict == granted).unwrap_or_else(|| reason(&verdict));
        let record = CheckRecord {
            lease_id,
            action,
            verdict,
            arguments_sha256: self.arguments_sha256,
            rules: self.rules,
            protected: self.protected,
            consent,
            origin: Some(self.origin),
            caller: self.caller.to_string(),
        };
        let evidence = EvidenceRef { id: tx.append(&record)? };
        let CheckRecord { action, verdict, rules, .. } = record;
        Ok(LeaseDecision { reason, verdict, action, rules, evidence, approval: None })
    }
}

/// A tool's call that states neither arguments nor their digest has none.
fn match_rules(grant: &Grant, action: &Action, check: &Check) -> Option<Matched> {
    if !grant.policy().has_rules(action) {
        return None;
    }
    let input = match (&check.arguments, check.arguments_sha256, action) {
        (Some(arguments), ..) => Some(arguments.to_value()),
        (None, None, Action::Tool(_)) => Some(Arguments::default().to_value()),
        (None, ..) => None,
    };
    grant.policy().match_call(action, input.as_ref())
}

/// Adds to what the matcher `granted` all that can change while a lease lives.
pub(crate) fn judge(
    state: &dyn State,
    lease_state: Option<&LeaseState>,
    action: &Action,
    granted: Verdict,
    consent: Option<Consent>,
    now: Time,
) -> Result<Verdict> {
    let cost = cost(action).filter(|_| !matches!(granted, Verdict::Deny(_)));
    Ok(match (state_denial(state, lease_state, cost, now)?, granted, consent) {
        (Some(denial), ..) => Verdict::Deny(denial),
        (None, Verdict::ApprovalRequired, Some(consent)) => match consent {
            Consent::Given(_) => Verdict::Allow,
            Consent::Rejected => Verdict::Deny(Reason::ApprovalRejected.into()),
            Consent::Expired => Verdict::Deny(Reason::ApprovalExpired.into()),
        },
        (None, granted, _) => granted,
    })
}

fn cost(action: &Action) -> Option<Amount> {
    matches!(action, Action::Tool(_)).then_some(Amount::STEP)
}

impl CheckRecord {
    /// The call whose request for approval this check uses up.
    fn answered_call(&self) -> Option<Call> {
        let arguments_sha256 = self.consent.and(self.arguments_sha256)?;
        Some(Call { lease_id: self.lease_id, action: self.action.clone(), arguments_sha256 })
    }
}

impl Event for CheckRecord {
    const KIND: &'static str = "lease.check";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        self.answered_call().map_or(Ok(()), |call| call.close(tables))?;
        let cost = cost(&self.action).filter(|_| self.verdict.is_allow());
        cost.map_or(Ok(()), |cost| LeaseState::charge(tables, self.lease_id, cost))
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.lease_id.to_string());
        add("status", self.verdict.word());
    }
}

impl Evidence for CheckRecord {
    fn statuses() -> Vec<String> {
        variants::<Verdict>()
    }

    fn summary(&self) -> String {
        let rules = self.rules.as_ref().map(|rules| format!(", by {rules}"));
        labelled(self.origin, summary(&self.verdict, &self.action) + &rules.unwrap_or_default())
    }

    fn findings(&self, _: &Engine, _: Time) -> Result<Vec<Finding>> {
        Ok(findings(&self.verdict, &self.action))
    }

    fn replay(&self, engine: &Engine, before: &dyn State, at: Time) -> Result<Replayed> {
        let lease_state = LeaseState::find(before, self.lease_id)?;
        let granted = match &lease_state {
            Some(lease_state) => {
                let (grant, action) = (&cache::terms_of(engine, lease_state)?.grant, &self.action);
                if self.rules.is_none() && grant.policy().match_call(action, None).is_some() {
                    return Ok(Replayed::Differs(NO_RULE_NAMED.into()));
                }
                let granted = grant.decide_with(action, self.protected);
                grant.apply_rules(action, granted, self.rules.as_ref())
            }
            None => Verdict::Deny(Reason::LeaseUnknown.into()),
        };
        let consent = self.answered_call().map_or(Ok(None), |call| call.consent(before, at))?;
        if consent != self.consent {
            return Ok(Replayed::Differs("this call had no such answer to use".into()));
        }
        let verdict = judge(before, lease_state.as_ref(), &self.action, granted, consent, at)?;
        Ok(compare(&self.verdict, &verdict))
    }
}
