//! What may be said about a call outside the journal.

use std::any::Any;

use ambitgate::context::Reasons;
use ambitgate::gate::{Assembly, Decision};
use ambitgate::{Error, ErrorKind, EvidenceId};

#[derive(Default)]
pub(crate) struct Facts {
    /// Such as `PASS` or `deny`, if the answer is a decision.
    pub decision: Option<&'static str>,
    /// Why the answer is not a yes. They come from fixed sets, and the first is the main one.
    pub codes: Vec<String>,
    pub evidence: Option<EvidenceId>,
    /// Chunks that were left out before a gate decision.
    pub screened: usize,
    /// What failed on the server's side, in its own words.
    pub outage: Option<String>,
}

impl Facts {
    pub fn of(output: &dyn Any) -> Self {
        None.or_else(|| output.downcast_ref().map(Self::of_gate))
            .or_else(|| output.downcast_ref().map(Self::of_assembly))
            .or_else(|| output.downcast_ref().map(Self::of_check))
            .or_else(|| output.downcast_ref::<Vec<_>>()?.first().map(Self::of_check))
            .unwrap_or_default()
    }

    pub fn of_error(error: &Error) -> Self {
        let outage = (error.kind == ErrorKind::Unavailable).then(|| error.reason.clone());
        Self { codes: vec![error.code.to_string()], outage, ..Self::default() }
    }

    pub fn code(&self) -> Option<&str> {
        self.codes.first().map(String::as_str)
    }

    fn of_gate(decision: &Decision) -> Self {
        let (codes, outage) = match decision {
            Decision::Pass(judgement) | Decision::Fail(judgement) => {
                let all: Reasons =
                    judgement.denied.iter().flat_map(|it| it.reasons.iter()).collect();
                (all.iter().map(|reason| reason.to_string()).collect(), None)
            }
            Decision::InsufficientData(fault) | Decision::Error(fault) => {
                (vec![fault.code.clone()], fault.evidence.is_none().then(|| fault.reason.clone()))
            }
        };
        let evidence = decision.evidence().map(|evidence| evidence.id);
        let screened = decision.evidence().map_or(0, |evidence| evidence.screened_count);
        Self { decision: Some(decision.status().as_str()), codes, evidence, screened, outage }
    }

    fn of_check(decision: &ambitgate::check::LeaseDecision) -> Self {
        Self {
            decision: Some(decision.verdict.word()),
            codes: decision.verdict.denial().iter().map(|denial| denial.code.to_string()).collect(),
            evidence: Some(decision.evidence.id),
            ..Self::default()
        }
    }

    fn of_assembly(assembly: &Assembly) -> Self {
        Self {
            decision: Some(if assembly.refusal.is_none() { "accepted" } else { "refused" }),
            codes: assembly.refusal.iter().map(|refusal| refusal.code.to_string()).collect(),
            evidence: Some(assembly.evidence.id),
            ..Self::default()
        }
    }
}
