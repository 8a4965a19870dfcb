//! Signs of the process behind a lease: how it is held, and that it still runs.

use ambitgate_core::lease::MAX_PLATFORM_LEN;
use ambitgate_core::text::quote;
use ambitgate_journal::{self as journal, Event, Tables, Tx};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::{Caller, Evidence, EvidenceRef, Operation, Role};
use crate::lease::activity::origin::labelled;
use crate::lease::activity::{end, quota};
use crate::lease::{Containment, LeaseId, LeaseState, Origin, contract_record};
use crate::{Engine, Error, EvidenceId, Result, Time};

/// A record that was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LeaseRecord {
    /// The lease.
    pub lease_id: LeaseId,
    /// The record of this answer.
    pub evidence: EvidenceRef,
}

impl LeaseRecord {
    pub(crate) fn new(lease_id: LeaseId, id: EvidenceId) -> Self {
        Self { lease_id, evidence: EvidenceRef { id } }
    }
}

/// Record that a lease's agent is still running. Its expiry does not move.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Heartbeat {
    /// The lease.
    pub lease_id: LeaseId,
}

impl Operation for Heartbeat {
    const NAME: &'static str = "lease/heartbeat";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = LeaseRecord;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<LeaseRecord> {
        let record = HeartbeatRecord { lease_id: self.lease_id, caller: caller.to_string() };
        while_live(engine, caller, self.lease_id, move |tx, _| Ok(tx.append(&record)?))
    }
}

/// Record how a process is held to a lease. A holder cannot report `enforced`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    /// The lease.
    pub lease_id: LeaseId,
    /// How it is held.
    pub attachment: Attachment,
    /// The point of enforcement that holds the process. It counts only from an admin.
    #[serde(default, skip_serializing_if = "Origin::is_asked")]
    pub origin: Origin,
}

/// How a process is held to its lease.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    /// By the kernel, or only by its environment.
    pub containment: Containment,
    /// Such as `linux`, `darwin` or `win32`.
    pub platform: String,
}

impl Attachment {
    /// On this process's platform.
    pub fn here(containment: Containment) -> Self {
        let platform = match std::env::consts::OS {
            "macos" => "darwin",
            "windows" => "win32",
            other => other,
        };
        Self { containment, platform: platform.into() }
    }

    pub(crate) fn checked(self, caller: &Caller) -> Result<Self> {
        if self.containment == Containment::Enforced && caller.role() != Role::Admin {
            return Err(Error::forbidden("a holder cannot vouch for its own containment"));
        }
        if self.platform.chars().count() > MAX_PLATFORM_LEN {
            let reason = format!("a platform has at most {MAX_PLATFORM_LEN} characters");
            return Err(Error::invalid("request_invalid", reason));
        }
        Ok(self)
    }

    pub(crate) fn record(
        self,
        tx: &mut Tx,
        caller: &Caller,
        origin: Origin,
        id: LeaseId,
    ) -> Result<EvidenceId> {
        let (origin, caller) = (Some(origin.vouched_by(caller)), caller.to_string());
        Ok(tx.append(&AttachedRecord { lease_id: id, attachment: self, origin, caller })?)
    }
}

impl Operation for Attach {
    const NAME: &'static str = "lease/attach";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = LeaseRecord;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<LeaseRecord> {
        let (id, origin, attachment) =
            (self.lease_id, self.origin, self.attachment.checked(caller)?);
        while_live(engine, caller, id, move |tx, caller| attachment.record(tx, caller, origin, id))
    }
}

pub(super) fn while_live(
    engine: &Engine,
    caller: &Caller,
    lease_id: LeaseId,
    append: impl FnOnce(&mut Tx<'_>, &Caller) -> Result<EvidenceId> + Send + 'static,
) -> Result<LeaseRecord> {
    let by = caller.clone();
    let recorded = quota::write_for(engine, caller, Some(lease_id), move |tx| {
        let lease_state = LeaseState::reached(tx, &by, lease_id)?;
        end::note_expiry(tx, Some(&lease_state))?;
        // The refusal travels as a value, since an error would undo the record of the expiry.
        match lease_state.require_live(tx.now()) {
            Ok(()) => append(tx, &by).map(|id| Ok(LeaseRecord::new(lease_id, id))),
            Err(refusal) => Ok(Err(refusal)),
        }
    });
    recorded?
}

#[derive(Serialize, Deserialize)]
pub(crate) struct HeartbeatRecord {
    lease_id: LeaseId,
    caller: String,
}

impl Event for HeartbeatRecord {
    const KIND: &'static str = "lease.heartbeat";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, at: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        LeaseState::update(tables, self.lease_id, |it| it.heartbeat_at = Some(at)).map(drop)
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.lease_id.to_string());
    }
}

impl Evidence for HeartbeatRecord {
    fn summary(&self) -> String {
        format!("lease {} is still in use", self.lease_id)
    }

    fn lease_record(&self, at: Time) -> Option<Value> {
        Some(contract_record(at, "heartbeat", self.lease_id, json!({})))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AttachedRecord {
    lease_id: LeaseId,
    #[serde(flatten)]
    attachment: Attachment,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
    caller: String,
}

impl Event for AttachedRecord {
    const KIND: &'static str = "lease.attached";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        // One process that was not confined is enough for the lease not to have been enforced.
        let weakest = |lease_state: &mut LeaseState| {
            if lease_state.containment != Some(Containment::Advisory) {
                lease_state.containment = Some(self.attachment.containment);
            }
        };
        LeaseState::update(tables, self.lease_id, weakest).map(drop)
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.lease_id.to_string());
    }
}

impl Evidence for AttachedRecord {
    fn summary(&self) -> String {
        let Attachment { containment, platform } = &self.attachment;
        let on = quote(platform);
        labelled(self.origin, format!("lease {} attached, {containment}, on {on}", self.lease_id))
    }

    fn lease_record(&self, at: Time) -> Option<Value> {
        Some(contract_record(at, "attached", self.lease_id, json!(self.attachment)))
    }
}
