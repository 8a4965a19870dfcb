//! Permits. What starts a command, dials a host or forwards a call takes one.

use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use super::decide::{LeaseDecision, decide_each};
use super::request::Check;
use crate::approval::{GetStage, Pending, Stage, Withdraw};
use crate::engine::{Backend, Caller};
use crate::lease::Action;
use crate::{Engine, EvidenceId, Result};

const POLL: Duration = Duration::from_millis(100);

/// A permit, or the decision that withholds it.
pub type Checked = Result<Permit, Box<LeaseDecision>>;

/// Proof that one action was allowed, and that its record is durable. Only a check makes one:
///
/// ```compile_fail,E0423
/// # use ambitgate::check::{LeaseDecision, Permit};
/// fn forge(decision: LeaseDecision) -> Permit { Permit(decision) }
/// ```
///
/// It cannot be read from JSON:
///
/// ```compile_fail,E0277
/// let permit: ambitgate::check::Permit = serde_json::from_str("{}").unwrap();
/// ```
///
/// Nor copied for a second action:
///
/// ```compile_fail,E0599
/// fn twice(permit: ambitgate::check::Permit) { permit.clone(); }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Permit(LeaseDecision);

impl Permit {
    /// What was allowed.
    pub fn action(&self) -> &Action {
        &self.0.action
    }

    /// The record of the check.
    pub fn evidence(&self) -> EvidenceId {
        self.0.evidence.id
    }

    /// Where to dial, if what was allowed is a connection to a checked address and port.
    pub fn socket_address(&self) -> Option<SocketAddr> {
        let Action::Connect { target, address } = self.action() else { return None };
        Some(SocketAddr::new(*address, target.port?))
    }
}

/// Decides several unrelated checks in one commit, and waits for no person. One whose lease is
/// past its quota fails alone.
pub fn permit_each(engine: &Engine, checks: Vec<Check>) -> Result<Vec<Result<Checked>>> {
    let decide = || decide_each(engine, &Caller::Operator, checks.clone());
    let decided = Backend::from(engine.clone()).persist(decide)?;
    Ok(decided.into_iter().map(|decision| decision.map(checked)).collect())
}

fn checked(recorded: LeaseDecision) -> Checked {
    if recorded.verdict.is_allow() { Ok(Permit(recorded)) } else { Err(recorded.into()) }
}

impl Backend {
    /// As [`check_and_wait`](Self::check_and_wait), for a caller that goes on to act.
    pub fn permit(
        &self,
        check: Check,
        keep_waiting: impl FnMut(&Pending) -> bool,
    ) -> Result<Checked> {
        self.check_and_wait(&check, keep_waiting).map(checked)
    }

    /// Checks a call and, if it needs a person, blocks until one answers or the request expires.
    ///
    /// Meanwhile `keep_waiting` is called about ten times a second. If it returns false the request
    /// is withdrawn. The verdict is `ApprovalRequired` only then, or if nobody could be asked.
    pub fn check_and_wait(
        &self,
        check: &Check,
        mut keep_waiting: impl FnMut(&Pending) -> bool,
    ) -> Result<LeaseDecision> {
        loop {
            // An identical call may have used the answer first. Then this one asks anew.
            let decision = self.persist(|| self.call(check.clone()))?;
            let Some(pending) = decision.approval else { return Ok(decision) };
            match self.wait_for_answer(check, &pending, &mut keep_waiting) {
                Ok(true) => {}
                interrupted => {
                    let withdrawn = self.call(Withdraw { id: pending.id });
                    return interrupted.and(withdrawn).map(|_| decision);
                }
            }
        }
    }

    /// Returns true when it is time to check again, and false if the caller gave up first.
    fn wait_for_answer(
        &self,
        check: &Check,
        pending: &Pending,
        keep_waiting: &mut impl FnMut(&Pending) -> bool,
    ) -> Result<bool> {
        let has_arguments = check.arguments.is_some() || check.arguments_sha256.is_none();
        while keep_waiting(pending) {
            thread::sleep(POLL);
            let progress = self.persist(|| self.call(GetStage { id: pending.id }))?;
            if progress.status != Stage::Pending || progress.arguments_lost && has_arguments {
                return Ok(keep_waiting(pending));
            }
        }
        Ok(false)
    }
}
