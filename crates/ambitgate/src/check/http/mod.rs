//! The requests that the proxy reads, and what the model calls among them cost.
//!
//! A request is decided and recorded before it is sent. The record of a model call also charges
//! what the call may cost, so a call that is never settled, as after a crash, stays charged that.

mod holds;
mod request;
mod settlement;

use ambitgate_journal::Tx;

pub(super) use self::request::RequestRecord;
pub use self::request::{Admission, Admitted, Cost, HttpRequest, ModelCall};
pub(super) use self::settlement::UsageRecord;
pub use self::settlement::{CallEnd, Settlement};
use crate::engine::Caller;
use crate::lease::activity::quota::quota;
use crate::{Engine, Result, lease};

/// Settles calls and then decides requests, all in one commit. A request whose lease is past
/// its quota fails alone.
///
/// A request that is marked as able to wait gets [`Admission::Wait`], and no record, while its
/// budget is held by other calls.
pub fn record_requests(
    engine: &Engine,
    settlements: Vec<Settlement>,
    requests: Vec<(HttpRequest, bool)>,
) -> Result<Vec<Result<Admission>>> {
    let settlements =
        settlements.into_iter().map(|it| Ok((lease::grant(engine, it.lease_id)?, it)));
    let settlements: Vec<_> = settlements.collect::<Result<_>>()?;
    let prepare = |(request, can_wait): (HttpRequest, bool)| {
        let quota = quota(engine, &Caller::Operator, Some(request.lease_id))?;
        Ok((lease::grant(engine, request.lease_id)?, quota, request, can_wait))
    };
    let requests: Vec<_> = requests.into_iter().map(prepare).collect::<Result<_>>()?;
    let record = move |tx: &mut Tx<'_>| {
        for (grant, settlement) in settlements {
            settlement.record(tx, &grant)?;
        }
        let mut admissions = Vec::with_capacity(requests.len());
        for (grant, quota, request, can_wait) in requests {
            admissions.push(match quota.require_room(tx) {
                Ok(()) => Ok(quota.charge(tx, |tx| request.record(tx, &grant, can_wait))?),
                Err(refusal) => Err(refusal),
            });
        }
        Result::<_>::Ok(admissions)
    };
    engine.journal().write(record)
}
