//! The part of a check that concerns a person: using an answer, or asking for one.

use ambitgate_core::text::Printable;
use ambitgate_journal::Tx;

use super::LeaseDecision;
use super::record::Prepared;
use crate::approval::{
    self, Arguments, Call, Closed, Consent, Pending, Request, Requested, held_key,
};
use crate::lease::state::cache;
use crate::lease::{self, Verdict};
use crate::{Engine, Period, Result};

/// The most requests that one lease has open, so that an agent cannot bury the queue.
const MAX_OPEN: usize = 64;

/// What a person is to be asked.
pub(super) struct Question {
    call: Call,
    timeout: Period,
    arguments_bytes: u64,
    /// Why nobody can be asked.
    obstacle: Option<String>,
}

/// Keeps the arguments of a check that now waits, for the person to see.
pub(super) fn show(
    engine: &Engine,
    decision: &LeaseDecision,
    arguments: Option<Arguments>,
) -> Result<()> {
    if let (Some(pending), Some(arguments)) = (decision.approval, arguments) {
        engine.journal().hold(&held_key(pending.id), arguments.as_str().as_bytes())?;
    }
    // The decision is recorded and stands. What this leaves, the next call tidies.
    let _ = approval::tidy_approvals(engine);
    Ok(())
}

impl Question {
    /// `None` unless the lease names the action in `approvals`. A call that gave neither arguments
    /// nor their digest gets empty ones.
    pub fn about(
        engine: &Engine,
        check: &mut Prepared,
        arguments: &mut Option<Arguments>,
    ) -> Result<Option<Self>> {
        if check.granted != Verdict::ApprovalRequired {
            return Ok(None);
        }
        let arguments_sha256 = *check
            .arguments_sha256
            .get_or_insert_with(|| arguments.get_or_insert_default().sha256());
        Ok(Some(Self {
            call: Call { lease_id: check.lease_id, action: check.action.clone(), arguments_sha256 },
            timeout: cache::grant(engine, check.lease_id)?.policy().approval_timeout,
            arguments_bytes: arguments.as_ref().map_or(0, |it| it.as_str().len() as u64),
            obstacle: match arguments {
                None => Some("a digest of its arguments is nothing to show".into()),
                Some(arguments) if arguments.as_str().len() > Arguments::MAX_BYTES => {
                    Some(format!("its arguments are over {} MiB", Arguments::MAX_BYTES >> 20))
                }
                Some(_) => None,
            },
        }))
    }

    pub fn record(self, tx: &mut Tx<'_>, check: Prepared) -> Result<LeaseDecision> {
        // Nobody is asked about, and no answer is spent on, a call that is denied anyway.
        if check.verdict(tx)? != Verdict::ApprovalRequired {
            return check.record(tx, None);
        }
        let (now, caller) = (tx.now(), check.caller.clone());
        let mut request = self.call.request(tx)?;
        if let Some(stale) = request.take_if(|request| request.is_stale(now)) {
            tx.append(&Closed::new(stale, None))?;
        }
        let consent = request.as_ref().and_then(|request| request.consent(now));
        let mut decision = check.record(tx, consent)?;

        let is_full = || Request::count_for(tx, self.call.lease_id, now).map(|n| n >= MAX_OPEN);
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
                decision.reason += &format!(", but {MAX_OPEN} of this lease's calls already wait");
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
