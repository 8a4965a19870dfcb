//! Leases: issuing, checking and ending them.
//!
//! ```no_run
//! use ambitgate::api::Caller;
//! use ambitgate::lease::{Action, Issue};
//! use ambitgate::{Engine, Home};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let engine = Engine::open(Home::locate(None)?)?;
//! let lease = engine.call(Issue::from_file("agent.json".as_ref())?)?.into_lease()?;
//! match engine.check(&Caller::Operator, lease.lease_id, Action::tool("Read"))? {
//!     Ok(permit) => println!("allowed, as record {}", permit.evidence()),
//!     Err(decision) => println!("{}", decision.reason),
//! }
//! # Ok(())
//! # }
//! ```

mod amount;
mod application;
mod cache;
mod check;
mod check_record;
mod denials;
mod end;
mod issue;
mod issue_records;
mod keys;
mod links;
mod list;
mod offline;
mod origin;
mod policy;
mod policy_edit;
mod presence;
mod quota;
mod request;
mod resolve;
mod ruling;
mod show;
mod spend;
mod standing;
pub mod watch;

pub use ambitgate_core::lease::*;
use ambitgate_journal::State;
use serde_json::{Value, json};

pub use self::amount::Amount;
pub(crate) use self::cache::Leases;
pub(crate) use self::check::Prepared;
pub use self::check::{Checked, Decision, Permit};
pub(crate) use self::check_record::Consent;
pub use self::denials::{Observed, RecordDenials};
pub use self::end::{Complete, Ended, Revoke, Stop};
pub(crate) use self::end::{EndRecord, stop_all};
pub use self::issue::{FindLease, Issue, Issued};
pub use self::issue_records::RefusedRecord;
pub use self::keys::{LeaseKey, Verified, Verify};
pub use self::list::{ListLeases, Page};
pub use self::offline::{Narrow, Narrowed, Validate, Validated};
pub use self::origin::Origin;
pub use self::policy::{Init, PolicyInForce, ShowPolicy};
pub use self::policy_edit::AllowInPolicy;
pub use self::presence::{Attach, Attachment, Heartbeat, Noted};
pub(crate) use self::quota::charge_held;
pub use self::request::{Check, CheckAll};
pub use self::resolve::{resolve, trace};
pub use self::show::{GetStatus, Liveness, Show, Shown, Summary};
pub use self::spend::{Spend, Spent};
use self::standing::Standing;
pub use self::standing::{Ending, Status};
use crate::api::{Caller, Catalogue};
use crate::evidence::Registry;
use crate::{Error, Result, Time};

/// Fails unless `lease_id` is live at `now` and within the caller's reach.
pub(crate) fn require_live(
    state: &dyn State,
    caller: &Caller,
    lease_id: &str,
    now: Time,
) -> Result<()> {
    let lease_id = lease_id.parse().map_err(|error| Error::not_found("lease_unknown", error))?;
    Standing::reached(state, caller, lease_id)?.require_live(now)
}

/// Fails unless `lease_id` is within the caller's reach.
pub(crate) fn summary(
    state: &dyn State,
    caller: &Caller,
    lease_id: LeaseId,
    now: Time,
) -> Result<Summary> {
    Standing::reached(state, caller, lease_id)?.summary(state, now)
}

/// Fails if a reason that someone gave is too long to record.
pub(crate) fn check_reason(reason: Option<&str>) -> Result<()> {
    if reason.is_some_and(|reason| reason.chars().count() > LONGEST_REASON) {
        let why = format!("a reason has at most {LONGEST_REASON} characters");
        return Err(Error::invalid("request_invalid", why));
    }
    Ok(())
}

/// A line of the contract's journal: the members that all have, then `more`.
fn contract_record(at: Time, event: &str, lease_id: LeaseId, more: Value) -> Value {
    let at = format!("{at:.3}");
    let mut record =
        json!({"schema_version": SCHEMA_VERSION, "at": at, "event": event, "lease_id": lease_id});
    let more = more.as_object().into_iter().flatten();
    more.filter(|(_, value)| !value.is_null())
        .for_each(|(name, value)| record[name] = value.clone());
    record
}

pub(crate) fn operations(catalogue: &mut impl Catalogue) {
    catalogue.add::<Issue>();
    catalogue.add::<FindLease>();
    catalogue.add::<Check>();
    catalogue.add::<CheckAll>();
    catalogue.add::<RecordDenials>();
    catalogue.add::<Spend>();
    catalogue.add::<Heartbeat>();
    catalogue.add::<Attach>();
    catalogue.add::<Complete>();
    catalogue.add::<Stop>();
    catalogue.add::<Revoke>();
    catalogue.add::<GetStatus>();
    catalogue.add::<Show>();
    catalogue.add::<ListLeases>();
    catalogue.add::<Verify>();
    catalogue.add::<Narrow>();
    catalogue.add::<Validate>();
    catalogue.add::<Init>();
    catalogue.add::<ShowPolicy>();
    catalogue.add::<AllowInPolicy>();
}

pub(crate) fn register(registry: Registry) -> Registry {
    registry
        .with::<issue_records::Granted>()
        .with::<issue_records::Refused>()
        .with::<issue_records::NarrowedRecord>()
        .with::<check_record::CheckRecord>()
        .with::<denials::DenialsRecord>()
        .with::<spend::SpendRecord>()
        .with::<presence::HeartbeatRecord>()
        .with::<presence::AttachedRecord>()
        .with::<end::EndRecord>()
        .with::<policy::PolicyChanged>()
        .with::<keys::LeaseKeyRotated>()
}
