//! The part of a check that concerns a person: using an answer, or asking for one.

use std::fmt;

use ambitgate_core::text::Printable;
use ambitgate_journal::Tx;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Arguments;
use super::queue::held_key;
use super::records::{Closed, Requested};
use super::request::{Call, Request};
use crate::lease::{self, Consent, Decision, Prepared, Verdict};
use crate::{Engine, EvidenceId, Period, Result, Time};

/// The most requests that one lease has open, so that an agent cannot bury the queue.
const MOST_OPEN: usize = 64;

/// A request that waits for a person.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PendingApproval")]
pub struct Pending {
    pub id: EvidenceId,
    /// Silence until then is a refusal.
    pub expires_at: Time,
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "waiting for a person to answer request {}; see `ambitgate approvals list`",
            self.id
        )
    }
}

/// Decides and records the check of an action that the lease names in `approvals`.
pub(crate) fn decide(
    engine: &Engine,
    mut check: Prepared,
    arguments: Option<Arguments>,
) -> Result<Decision> {
    let arguments = arguments.or_else(|| check.arguments_sha256.is_none().then(Arguments::default));
    let arguments_sha256 = *check.arguments_sha256.get_or_insert(Arguments::default().sha256());
    let asking = Asking {
        call: Call { lease_id: check.lease_id, action: check.action.clone(), arguments_sha256 },
        timeout: engine.grant(check.lease_id)?.policy().approval_timeout,
        arguments_bytes: arguments.as_ref().map_or(0, |it| it.as_str().len() as u64),
        obstacle: match &arguments {
            None => Some("a digest of its arguments is nothing to show".into()),
            Some(arguments) if arguments.as_str().len() > Arguments::LARGEST => {
                Some(format!("its arguments are over {} MiB", Arguments::LARGEST >> 20))
            }
            Some(_) => None,
        },
    };
    let decision =
        engine.journal().write(move |tx| check.quota.charge(tx, |tx| asking.record(tx, check)));
    let decision = decision?.into_inner();
    if let (Some(pending), Some(arguments)) = (decision.approval, arguments) {
        engine.journal().hold(&held_key(pending.id), arguments.as_str().as_bytes())?;
    }
    // The decision is recorded and stands. What this leaves, the next call tidies.
    let _ = engine.tidy_approvals();
    Ok(decision)
}

struct Asking {
    call: Call,
    timeout: Period,
    arguments_bytes: u64,
    /// Why nobody can be asked.
    obstacle: Option<String>,
}

impl Asking {
    fn record(self, tx: &mut Tx<'_>, check: Prepared) -> Result<Decision> {
        // Nobody is asked about, and no answer is spent on, a call that is denied anyway.
        if check.verdict(tx)? != Verdict::ApprovalRequired {
            return check.append(tx, None);
        }
        let (now, caller) = (tx.now(), check.caller.clone());
        let mut request = self.call.request(tx)?;
        if let Some(stale) = request.take_if(|request| request.is_stale(now)) {
            tx.append(&Closed::new(stale, None))?;
        }
        let consent = request.as_ref().and_then(|request| request.consent(now));
        let mut decision = check.append(tx, consent)?;

        let is_full = || Request::count_for(tx, self.call.lease_id, now).map(|n| n >= MOST_OPEN);
        match (request, consent, self.obstacle) {
            (_, Some(Consent::Given(_)), _) => decision.reason = "a person approved it".into(),
            (Some(Request { answer: Some(answer), .. }), Some(Consent::Rejected), _) => {
                decision.reason.extend(answer.reason.map(|it| format!(": {}", Printable(&it))));
            }
            (_, Some(_), _) => {}
            (Some(Request { id, expires_at, .. }), None, _) => {
                decision.approval = Some(Pending { id, expires_at });
            }
            (None, None, Some(obstacle)) => decision.reason += &format!(", but {obstacle}"),
            (None, None, None) if is_full()? => {
                decision.reason += &format!(", but {MOST_OPEN} of this lease's calls already wait");
            }
            (None, None, None) => {
                let lease = lease::summary(tx, &caller, self.call.lease_id, now)?;
                let expires_at = self.timeout.after(now).min(lease.expires_at);
                let (call, caller) = (self.call, caller.to_string());
                let id = tx.append(&Requested {
                    call,
                    arguments_bytes: Some(self.arguments_bytes),
                    expires_at,
                    caller,
                })?;
                decision.approval = Some(Pending { id, expires_at });
            }
        }
        Ok(decision)
    }
}
