//! The requests that the proxy reads, and what the model calls among them cost.
//!
//! A request is decided and recorded before it is sent. The record of a model call also charges
//! what the call may cost, so a call that is never settled, as after a crash, stays charged that.

mod holds;
mod request;
mod settlement;
mod usage;

use ambitgate_journal::Tx;

pub(crate) use self::holds::leases_with_open_calls;
pub(super) use self::request::RequestRecord;
pub use self::request::{Admission, Admitted, Cost, HttpRequest, ModelCall};
pub(super) use self::settlement::UsageRecord;
pub use self::settlement::{CallEnd, Settlement};
pub use self::usage::{CredentialUsage, LeaseUsage, ModelUsage, ShowUsage};
use crate::engine::Caller;
use crate::lease::activity::quota::quota;
use crate::{Digest, Engine, Result, lease, token};

/// A request to decide.
#[derive(Debug)]
pub struct Unrecorded {
    /// What is asked for.
    pub request: HttpRequest,
    /// Whether it gets [`Admission::Wait`], and no record, while other calls hold its budget.
    pub can_wait: bool,
    /// The digest of the bearer token that it came with, which must still be valid.
    pub token_sha256: Option<Digest>,
}

/// Settles calls and then decides requests, all in one commit. A request whose lease is past
/// its quota, or whose token is revoked, fails alone.
pub fn record_requests(
    engine: &Engine,
    settlements: Vec<Settlement>,
    requests: Vec<Unrecorded>,
) -> Result<Vec<Result<Admission>>> {
    let settlements =
        settlements.into_iter().map(|it| Ok((lease::grant(engine, it.lease_id)?, it)));
    let settlements: Vec<_> = settlements.collect::<Result<_>>()?;
    let prepare = |asked: Unrecorded| {
        let quota = quota(engine, &Caller::Operator, Some(asked.request.lease_id))?;
        Ok((lease::grant(engine, asked.request.lease_id)?, quota, asked))
    };
    let requests: Vec<_> = requests.into_iter().map(prepare).collect::<Result<_>>()?;
    let record = move |tx: &mut Tx<'_>| {
        for (grant, settlement) in settlements {
            settlement.record(tx, &grant)?;
        }
        let mut admissions = Vec::with_capacity(requests.len());
        for (grant, quota, Unrecorded { request, can_wait, token_sha256 }) in requests {
            let is_valid = token_sha256.map_or(Ok(()), |it| token::bearer(tx, it).map(drop));
            admissions.push(match is_valid.and_then(|()| quota.require_room(tx)) {
                Ok(()) => Ok(quota.charge(tx, |tx| request.record(tx, &grant, can_wait))?),
                Err(refusal) => Err(refusal),
            });
        }
        Result::<_>::Ok(admissions)
    };
    engine.journal().write(record)
}
