//! Deciding checks, and recording that before anyone acts.

use ambitgate_journal::Tx;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ask::{self, Question};
use super::record::Prepared;
use super::request::Check;
use crate::approval::Pending;
use crate::engine::{Caller, EvidenceRef, Operation, Outcome, Role};
use crate::lease::activity::quota;
use crate::lease::rules::Matched;
use crate::lease::{Action, ActionKind, Reason, Verdict};
use crate::{Engine, Error, Result};

/// The recorded answer to a check.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeaseDecision {
    /// Allow, deny, or wait for a person.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// One line for people, safe for a terminal.
    pub reason: String,
    /// What was decided, normalised.
    pub action: Action,
    /// The root policy's rules that the call matched, if it has any for this action.
    pub rules: Option<Matched>,
    /// The record of the check.
    pub evidence: EvidenceRef,
    /// The request that now waits for a person.
    pub approval: Option<Pending>,
}

impl LeaseDecision {
    /// The reason that a person gave for rejecting the call, safe for a terminal.
    pub fn rejected_because(&self) -> Option<&str> {
        self.reason.strip_prefix(Reason::ApprovalRejected.explanation())?.strip_prefix(": ")
    }
}

impl Operation for Check {
    const NAME: &'static str = "lease/check";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = LeaseDecision;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<LeaseDecision> {
        decide_each(engine, caller, vec![self])?.remove(0)
    }

    fn outcome(decision: &LeaseDecision) -> Outcome {
        match decision.verdict {
            Verdict::Allow => Outcome::Yes,
            Verdict::ApprovalRequired => Outcome::Incomplete,
            Verdict::Deny(_) => Outcome::No,
        }
    }
}

/// Decides unrelated checks in one commit. One whose lease is past its quota fails alone.
pub(super) fn decide_each(
    engine: &Engine,
    caller: &Caller,
    checks: Vec<Check>,
) -> Result<Vec<Result<LeaseDecision>>> {
    let (mut all, mut shown) = (Vec::new(), Vec::new());
    for mut check in checks {
        let mut prepared = Prepared::new(engine, caller, &check)?;
        let question = Question::about(engine, &mut prepared, &mut check.arguments)?;
        shown.push(question.is_some().then_some(check.arguments));
        all.push((quota::quota(engine, caller, Some(check.lease_id))?, prepared, question));
    }
    let decided = engine.journal().write(move |tx| {
        let decide = |(quota, check, question): (quota::Quota, Prepared, Option<Question>)| {
            let record = |tx: &mut Tx<'_>| match question {
                Some(question) => question.record(tx, check),
                None => check.record(tx, None),
            };
            quota.charge_if_room(tx, record)
        };
        all.into_iter().map(decide).collect::<Result<Vec<_>>>()
    })?;
    for (decision, arguments) in decided.iter().zip(shown) {
        if let (Ok(decision), Some(arguments)) = (decision, arguments) {
            ask::show(engine, decision, arguments)?;
        }
    }
    Ok(decided)
}

/// Decide the parts of one call together, such as a tool and each command in its line. If any is
/// denied, only the denials are recorded and returned, and nothing is spent; likewise if any
/// needs an approval.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckAll {
    /// From 1 to 1,000.
    pub checks: Vec<Check>,
}

impl CheckAll {
    /// The most checks in one call.
    pub const MAX: usize = 1000;
}

impl Operation for CheckAll {
    const NAME: &'static str = "lease/check-all";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = Vec<LeaseDecision>;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Vec<LeaseDecision>> {
        let tools =
            self.checks.iter().filter(|check| check.subject.kind() == ActionKind::Tool).count();
        if !(1..=Self::MAX).contains(&self.checks.len()) || tools > 1 {
            let reason = format!("give 1 to {} checks, with at most one tool", Self::MAX);
            return Err(Error::invalid("request_invalid", reason));
        }
        let all = self.checks.iter().map(|check| Prepared::new(engine, caller, check));
        let all: Vec<_> = all.collect::<Result<_>>()?;

        quota::write_for(engine, caller, all.first().map(|one| one.lease_id), move |tx| {
            let severities =
                all.iter().map(|one| one.verdict(tx).map(|verdict| severity(&verdict)));
            let severities: Vec<_> = severities.collect::<Result<_>>()?;
            let worst = severities.iter().max().copied();
            let decisive = all.into_iter().zip(severities).filter(|(_, it)| Some(*it) == worst);
            decisive.map(|(one, _)| one.record(tx, None)).collect::<Result<Vec<_>>>()
        })
    }

    fn outcome(decisions: &Vec<LeaseDecision>) -> Outcome {
        decisions.first().map_or(Outcome::No, Check::outcome)
    }
}

fn severity(verdict: &Verdict) -> u8 {
    match verdict {
        Verdict::Allow => 0,
        Verdict::ApprovalRequired => 1,
        Verdict::Deny(_) => 2,
    }
}
