//! A verdict in words, and beside its replay.

use crate::engine::{Finding, Replayed};
use crate::lease::Verdict;

pub(crate) fn summary(verdict: &Verdict, subject: &dyn std::fmt::Display) -> String {
    let code = verdict.denial().map(|denial| format!(" ({})", denial.code));
    format!("{} {subject}{}", verdict.word(), code.unwrap_or_default())
}

pub(crate) fn findings(verdict: &Verdict, subject: &dyn std::fmt::Display) -> Vec<Finding> {
    Vec::from_iter(verdict.denial().map(|denial| Finding {
        subject: subject.to_string(),
        code: denial.code.to_string(),
        remedy: Some(denial.to_string()),
        ..Finding::default()
    }))
}

/// The entry that a denial suggests is advice, and no part of the decision.
pub(crate) fn compare(recorded: &Verdict, replayed: &Verdict) -> Replayed {
    let essence = |verdict: &Verdict| (verdict.word(), verdict.denial().map(|denial| denial.code));
    if essence(recorded) == essence(replayed) {
        return Replayed::Same;
    }
    Replayed::Differs(format!("the rules give: {}", summary(replayed, &"it")))
}

pub(crate) fn reason(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Allow => "the lease grants it".into(),
        Verdict::ApprovalRequired => "a person must approve it first".into(),
        Verdict::Deny(denial) => denial.to_string(),
    }
}
