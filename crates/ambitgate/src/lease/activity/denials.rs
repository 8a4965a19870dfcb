//! Denials that the kernel or a point of enforcement has already made.

use ambitgate_journal::Event;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Evidence, Finding, Operation, Role};
use crate::lease::activity::origin::labelled;
use crate::lease::activity::quota;
use crate::lease::activity::verdict::{findings, summary};
use crate::lease::{Action, Denial, LeaseId, LeaseRecord, LeaseState, Origin, Verdict};
use crate::{Engine, Error, Result, Time};

/// Record what was stopped outside the engine, as by a sandbox. It can never record an allow.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordDenials {
    /// The lease.
    pub lease_id: LeaseId,
    /// At most 1,000. Each becomes a record.
    pub denials: Vec<Observed>,
    /// How many more there were, in a flood, that are not recorded one by one.
    #[serde(default)]
    pub unrecorded: u64,
    /// The point of enforcement that saw them. It counts only from an admin.
    #[serde(default, skip_serializing_if = "Origin::is_asked")]
    pub origin: Origin,
}

/// One thing that was stopped.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Observed {
    /// What was tried.
    pub action: Action,
    /// Why it was stopped.
    #[serde(flatten)]
    pub denial: Denial,
    /// How many more times the same thing was denied.
    #[serde(default)]
    pub repeats: u64,
}

impl RecordDenials {
    /// The most denials in one call.
    pub const MAX: usize = 1000;
}

impl Operation for RecordDenials {
    const NAME: &'static str = "lease/denials";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = Vec<LeaseRecord>;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Vec<LeaseRecord>> {
        let Self { lease_id, denials, unrecorded, origin } = self;
        if denials.len() > Self::MAX {
            let reason = format!("give at most {} denials, and count the rest", Self::MAX);
            return Err(Error::invalid("request_invalid", reason));
        }
        let flood = (unrecorded > 0).then_some(Stopped::Many { unrecorded });
        let (origin, by) = (Some(origin.vouched_by(caller)), caller.clone());
        quota::write_for(engine, caller, Some(lease_id), move |tx| {
            // The last denials of a run may arrive after its lease has ended.
            LeaseState::reached(tx, &by, lease_id)?;
            let note = |stopped| {
                let record = DenialsRecord { lease_id, stopped, origin, caller: by.to_string() };
                Ok(LeaseRecord::new(lease_id, tx.append(&record)?))
            };
            let one = |Observed { action, denial, repeats }| Stopped::One {
                action,
                verdict: Verdict::Deny(denial),
                repeats,
            };
            denials.into_iter().map(one).chain(flood).map(note).collect::<Result<Vec<_>>>()
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DenialsRecord {
    lease_id: LeaseId,
    #[serde(flatten)]
    stopped: Stopped,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
    caller: String,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stopped {
    One {
        action: Action,
        #[serde(flatten)]
        verdict: Verdict,
        repeats: u64,
    },
    Many {
        unrecorded: u64,
    },
}

impl Event for DenialsRecord {
    const KIND: &'static str = "lease.denial";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.lease_id.to_string());
        add("status", "deny");
    }
}

impl Evidence for DenialsRecord {
    fn summary(&self) -> String {
        let summary = match &self.stopped {
            Stopped::One { action, verdict, repeats: 0 } => summary(verdict, action),
            Stopped::One { action, verdict, repeats } => {
                format!("{}, and {repeats} more times", summary(verdict, action))
            }
            Stopped::Many { unrecorded } => {
                format!("deny {unrecorded} more, not recorded one by one")
            }
        };
        labelled(self.origin, summary)
    }

    fn findings(&self, _: &Engine, _: Time) -> Result<Vec<Finding>> {
        Ok(match &self.stopped {
            Stopped::One { action, verdict, .. } => findings(verdict, action),
            _ => Vec::new(),
        })
    }
}
