//! Leases: issuing, watching and ending them. [`check`](crate::check) has an example.

pub(crate) mod activity;
mod authority;
pub(crate) mod issue;
mod keys;
pub(crate) mod paths;
pub(crate) mod policy;
pub(crate) mod state;

pub use ambitgate_core::lease::rules;
pub use ambitgate_core::lease::{
    Access, Action, ActionKind, Agent, AgentKind, AgentName, Allow, AllowPath, Budget, CommandName,
    Containment, Credential, CredentialName, Denial, Deny, DenyPath, Entry, Finding, Grant, Host,
    HostPattern, Intent, Lease, LeaseId, List, Manifest, Place, Policy, Purpose, Reason, Refusal,
    RuntimeAgent, SecretCommand, Shape, Target, ToolName, Verdict,
};
use ambitgate_core::lease::{MAX_REASON_LEN, SCHEMA_VERSION};
use ambitgate_journal::State;
use serde_json::{Value, json};

pub use self::activity::definitions::RecordDefinitions;
pub use self::activity::denials::{Observed, RecordDenials};
pub use self::activity::end::{Complete, EarlierEnd, Ended, Revoke, Stop, expire_leases};
pub(crate) use self::activity::end::{EndRecord, stop_all};
pub use self::activity::origin::Origin;
pub use self::activity::presence::{Attach, Attachment, Heartbeat, LeaseRecord};
pub use self::activity::published::record_published;
pub(crate) use self::activity::quota::charge_held;
pub use self::activity::spend::{Spend, Spent};
use self::activity::{definitions, denials, end, presence, published, spend};
pub use self::authority::Authority;
pub use self::issue::offline::{Narrow, Narrowed, Validate, Validated, preview};
pub use self::issue::records::RefusedRecord;
pub use self::issue::{FindLease, Issue, Issued};
pub use self::keys::{LeaseKey, LeaseVerification, Verify, rotate_lease_key};
pub use self::paths::{resolve, trace};
pub use self::policy::edit::AllowInPolicy;
pub use self::policy::{Init, PolicyInForce, ShowPolicy, policy, policy_identity};
pub(crate) use self::state::LeaseState;
pub use self::state::amount::Amount;
pub use self::state::cache::grant;
pub use self::state::list::{ListLeases, Listed, Page};
pub use self::state::show::{GetStatus, Liveness, Show, Shown, Summary, warnings};
pub use self::state::{Ending, Status};
use crate::engine::{Caller, Catalogue, Registry};
use crate::{Error, Result, Time};

/// Fails unless `lease_id` is live at `now` and within the caller's reach.
pub(crate) fn require_live(
    state: &dyn State,
    caller: &Caller,
    lease_id: &str,
    now: Time,
) -> Result<()> {
    let lease_id = lease_id.parse().map_err(|error| Error::not_found("lease_unknown", error))?;
    LeaseState::reached(state, caller, lease_id)?.require_live(now)
}

/// Fails unless `lease_id` is within the caller's reach.
pub(crate) fn summary(
    state: &dyn State,
    caller: &Caller,
    lease_id: LeaseId,
    now: Time,
) -> Result<Summary> {
    LeaseState::reached(state, caller, lease_id)?.summary(state, now)
}

/// Fails if a reason that someone gave is too long to record.
pub(crate) fn check_reason(reason: Option<&str>) -> Result<()> {
    if reason.is_some_and(|reason| reason.chars().count() > MAX_REASON_LEN) {
        let why = format!("a reason has at most {MAX_REASON_LEN} characters");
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
    catalogue.add::<RecordDenials>();
    catalogue.add::<RecordDefinitions>();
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
        .with::<issue::records::Granted>()
        .with::<issue::records::Refused>()
        .with::<issue::records::NarrowedRecord>()
        .with::<denials::DenialsRecord>()
        .with::<definitions::DefinitionRecord>()
        .with::<spend::SpendRecord>()
        .with::<presence::HeartbeatRecord>()
        .with::<presence::AttachedRecord>()
        .with::<published::PublishedRecord>()
        .with::<end::EndRecord>()
        .with::<policy::PolicyChanged>()
        .with::<keys::LeaseKeyRotated>()
}
