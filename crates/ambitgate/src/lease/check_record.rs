//! The record of a check, and the rule that both the check and its replay follow.

use ambitgate_journal::{self as journal, Event, State, Tables};
use serde::{Deserialize, Serialize};

use super::origin::labelled;
use super::standing::objection;
use super::{Action, Amount, Denial, LeaseId, Origin, Reason, Standing, Verdict};
use crate::approval::Call;
use crate::evidence::{Evidence, Finding, Replayed, variants};
use crate::{Digest, Engine, EvidenceId, Result, Time};

#[derive(Serialize, Deserialize)]
pub(super) struct CheckRecord {
    pub lease_id: LeaseId,
    pub action: Action,
    #[serde(flatten)]
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments_sha256: Option<Digest>,
    /// What the caller's disk showed, which replay could not look up again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protected: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consent: Option<Consent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    pub caller: String,
}

/// What came of asking a person.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Consent {
    /// Given, as this record shows.
    Given(EvidenceId),
    Rejected,
    Expired,
}

/// Adds to what the matcher `granted` all that can change while a lease lives.
pub(super) fn judge(
    state: &dyn State,
    standing: Option<&Standing>,
    action: &Action,
    granted: Verdict,
    consent: Option<Consent>,
    now: Time,
) -> Result<Verdict> {
    let cost = cost(action).filter(|_| !matches!(granted, Verdict::Deny(_)));
    Ok(match (objection(state, standing, cost, now)?, granted, consent) {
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
        cost.map_or(Ok(()), |cost| Standing::charge(tables, self.lease_id, cost))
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
        labelled(self.origin, summary(&self.verdict, &self.action))
    }

    fn findings(&self, _: &Engine, _: Time) -> Result<Vec<Finding>> {
        Ok(self.verdict.denial().map(|denial| finding(&self.action, denial)).into_iter().collect())
    }

    fn replay(&self, engine: &Engine, before: &dyn State, at: Time) -> Result<Replayed> {
        let standing = Standing::find(before, self.lease_id)?;
        let granted = match &standing {
            Some(standing) => {
                engine.terms_of(standing)?.grant.decide_with(&self.action, self.protected)
            }
            None => Verdict::Deny(Reason::LeaseUnknown.into()),
        };
        let consent = self.answered_call().map_or(Ok(None), |call| call.consent(before, at))?;
        if consent != self.consent {
            return Ok(Replayed::Differs("this call had no such answer to use".into()));
        }
        let verdict = judge(before, standing.as_ref(), &self.action, granted, consent, at)?;
        Ok(compare(&self.verdict, &verdict))
    }
}

pub(super) fn summary(verdict: &Verdict, subject: &dyn std::fmt::Display) -> String {
    let code = verdict.denial().map(|denial| format!(" ({})", denial.code));
    format!("{} {subject}{}", verdict.word(), code.unwrap_or_default())
}

pub(super) fn finding(subject: &dyn std::fmt::Display, denial: &Denial) -> Finding {
    Finding {
        subject: subject.to_string(),
        code: denial.code.to_string(),
        remedy: Some(denial.to_string()),
        ..Finding::default()
    }
}

/// The entry that a denial suggests is advice, and no part of the decision.
pub(super) fn compare(recorded: &Verdict, replayed: &Verdict) -> Replayed {
    let essence = |verdict: &Verdict| (verdict.word(), verdict.denial().map(|denial| denial.code));
    if essence(recorded) == essence(replayed) {
        return Replayed::Same;
    }
    Replayed::Differs(format!("the rules give: {}", summary(replayed, &"it")))
}
