//! The records of a grant, a narrowing and a refusal.

use ambitgate_core::lease::{SCHEMA_VERSION, hash, milliseconds};
use ambitgate_core::text::quote;
use ambitgate_journal::{self as journal, Event, State, Table, Tables};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::{self, Evidence, EvidenceRef, Members, Replayed};
use crate::lease::issue::ruling::{Parent, rule};
use crate::lease::policy::policy_in_force;
use crate::lease::state::{cache, search};
use crate::lease::{Finding, Lease, LeaseId, LeaseState, Manifest, Place, contract_record};
use crate::{Digest, Engine, Error, EvidenceId, Result, Time};

const GRANTED: &str = "granted";
const REFUSED: &str = "refused";

/// The latest lease for each key that a caller chose.
pub(crate) const KEYED: Table<LeaseId> = Table::new("lease_keys");

#[derive(Serialize, Deserialize)]
pub(crate) struct Granted {
    pub lease_id: LeaseId,
    pub lease: Lease,
    pub declared: Manifest,
    pub granted_hash: Digest,
    pub place: Place,
    /// The record of the policy that the root of this tree was issued under.
    pub policy: EvidenceId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Digest>,
    pub caller: String,
}

impl Event for Granted {
    const KIND: &'static str = "lease.granted";
    const CHANGES_STATE: bool = true;

    fn apply(&self, id: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        LeaseState::open(tables, &self.lease, id)?;
        self.key.map_or(Ok(()), |key| KEYED.put(tables, &key.to_string(), &self.lease.lease_id))
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        family_terms(self.lease_id, self.lease.parent_lease_id, GRANTED, add);
        let Manifest { agent, intent, .. } = &self.lease.manifest;
        search::word_terms([&agent.name, &intent.purpose], add);
    }
}

impl Evidence for Granted {
    fn statuses() -> Vec<String> {
        vec![GRANTED.into()]
    }

    fn summary(&self) -> String {
        let Lease { lease_id, manifest, expires_at, .. } = &self.lease;
        format!("lease {lease_id} granted to {} until {expires_at:.0}", quote(&manifest.agent.name))
    }

    fn abridge(&self, body: &mut Members) -> Result<()> {
        body.remove("lease");
        body.remove("declared");
        body.set("agent", &self.lease.manifest.agent.name)?;
        self.lease.parent_lease_id.map_or(Ok(()), |id| body.set("parent_lease_id", &id))
    }

    fn lease_record(&self, _: Time) -> Option<Value> {
        let Self { lease, declared, granted_hash, .. } = self;
        let more = json!({
            "parent_lease_id": lease.parent_lease_id,
            "lease": lease,
            "declared": declared,
            "declared_hash": lease.declared_hash,
            "granted_hash": granted_hash,
        });
        Some(contract_record(lease.issued_at, "granted", lease.lease_id, more))
    }

    fn replay(&self, engine: &Engine, before: &dyn State, at: Time) -> Result<Replayed> {
        let Self { lease, declared, .. } = self;
        let Some(parent) = parent_at(engine, before, lease.parent_lease_id)? else {
            return Ok(Replayed::Differs("no root policy was recorded before it".into()));
        };
        let inherits = match &parent {
            Parent::Lease(_, terms) => terms.as_ref().is_some_and(|it| {
                it.policy == self.policy && self.place.inherits(it.grant.place())
            }),
            Parent::Policy(_) => policy_in_force(before)?.is_some_and(|(id, _)| id == self.policy),
        };
        let allowance = match rule(before, declared, &parent, at)? {
            Ok(allowance) => allowance,
            Err(refusals) => {
                return Ok(Replayed::Differs(format!("it is refused: {}", refusals.explanation())));
            }
        };
        let granted_hash = hash(&lease.manifest.to_json());
        let agreements = [
            ("grant", hash(&allowance.manifest.to_json()) == granted_hash),
            (
                "lifetime",
                (allowance.issued_at, allowance.expires_at) == (lease.issued_at, lease.expires_at),
            ),
            ("granted_hash", self.granted_hash == granted_hash),
            ("declared_hash", lease.declared_hash == hash(&declared.to_json())),
            ("id", self.lease_id == lease.lease_id),
            ("workspace or policy", inherits),
        ];
        Ok(match agreements.into_iter().find(|(_, agrees)| !agrees) {
            Some((what, _)) => {
                Replayed::Differs(format!("the lease's {what} is not what the rules give"))
            }
            None => Replayed::Same,
        })
    }
}

/// How a grant differs from its declaration, in words. It follows the grant.
#[derive(Serialize, Deserialize)]
pub(crate) struct NarrowedRecord {
    pub lease_id: LeaseId,
    pub reason: String,
    pub caller: String,
}

impl Event for NarrowedRecord {
    const KIND: &'static str = "lease.narrowed";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.lease_id.to_string());
    }
}

impl Evidence for NarrowedRecord {
    fn summary(&self) -> String {
        format!("lease {} narrowed: {}", self.lease_id, self.reason)
    }

    fn lease_record(&self, at: Time) -> Option<Value> {
        Some(contract_record(at, "narrowed", self.lease_id, json!({"reason": self.reason})))
    }
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub(crate) struct Refused {
    /// Names the refusal; no lease has it.
    pub lease_id: LeaseId,
    pub parent_lease_id: Option<LeaseId>,
    pub reasons: Vec<String>,
    pub reason: String,
    pub declared_hash: Digest,
    /// Absent if it broke its schema or has a refused member, for then it may hold anything, such
    /// as a URL with a password.
    pub declared: Option<Manifest>,
    pub caller: String,
}

/// The contract's `refused` record, with the places in the manifest that are at fault.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RefusedRecord {
    /// The version of the lease contract.
    pub schema_version: String,
    /// When it was refused.
    #[serde(serialize_with = "milliseconds")]
    pub at: Time,
    /// Always `refused`.
    pub event: String,
    /// Names the refusal. No lease has it.
    pub lease_id: LeaseId,
    /// Absent for a root lease.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_lease_id: Option<LeaseId>,
    /// The contract's codes.
    pub reasons: Vec<String>,
    /// The same in words.
    pub reason: String,
    /// The digest of the manifest's canonical bytes.
    pub declared_hash: Digest,
    /// Each fault, with its place in the document.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Finding>,
    /// The record of this answer.
    pub evidence: EvidenceRef,
}

impl RefusedRecord {
    /// The refusal as an error, with its first fault as the remedy.
    pub fn to_error(&self) -> Error {
        let reason = format!("the lease is refused ({}): {}", self.reasons.join(", "), self.reason);
        Error {
            help: self.errors.first().map(Finding::to_string),
            ..Error::refused("lease_refused", reason)
        }
    }
}

impl Refused {
    pub fn answer(self, at: Time, id: EvidenceId, errors: Vec<Finding>) -> RefusedRecord {
        let Self { lease_id, parent_lease_id, reasons, reason, declared_hash, .. } = self;
        RefusedRecord {
            schema_version: SCHEMA_VERSION.into(),
            at,
            event: "refused".into(),
            lease_id,
            parent_lease_id,
            reasons,
            reason,
            declared_hash,
            errors,
            evidence: EvidenceRef { id },
        }
    }
}

impl Event for Refused {
    const KIND: &'static str = "lease.refused";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        family_terms(self.lease_id, self.parent_lease_id, REFUSED, add);
    }
}

impl Evidence for Refused {
    fn statuses() -> Vec<String> {
        vec![REFUSED.into()]
    }

    fn summary(&self) -> String {
        format!("lease refused ({}): {}", self.reasons.join(", "), self.reason)
    }

    fn findings(&self, _: &Engine, _: Time) -> Result<Vec<engine::Finding>> {
        let finding = |(code, subject): (&String, &str)| engine::Finding {
            subject: subject.into(),
            code: code.clone(),
            ..engine::Finding::default()
        };
        Ok(self.reasons.iter().zip(self.reason.split("; ")).map(finding).collect())
    }

    fn abridge(&self, body: &mut Members) -> Result<()> {
        body.remove("declared");
        Ok(())
    }

    fn lease_record(&self, at: Time) -> Option<Value> {
        let mut more = json!(self);
        more.as_object_mut()?.shift_remove("caller");
        Some(contract_record(at, "refused", self.lease_id, more))
    }

    fn replay(&self, engine: &Engine, before: &dyn State, at: Time) -> Result<Replayed> {
        let Some(declared) = &self.declared else { return Ok(Replayed::NotADecision) };
        let parent = parent_at(engine, before, self.parent_lease_id)?;
        let ruling = parent.map(|parent| rule(before, declared, &parent, at)).transpose()?;
        Ok(match ruling {
            Some(Err(refusals)) if refusals.codes() == self.reasons => Replayed::Same,
            _ => Replayed::Differs("the rules do not refuse it for these reasons".into()),
        })
    }
}

/// `None` for a root lease with no recorded policy.
fn parent_at(engine: &Engine, before: &dyn State, id: Option<LeaseId>) -> Result<Option<Parent>> {
    match id {
        Some(id) => Ok(Some(Parent::Lease(id, cache::terms_in(engine, before, id)?))),
        None => policy_in_force(before)?
            .map(|(id, _)| cache::recorded_policy(engine, id).map(Parent::Policy))
            .transpose(),
    }
}

/// What a lease's children were granted or refused belongs to its timeline too.
fn family_terms(
    id: LeaseId,
    parent: Option<LeaseId>,
    status: &str,
    add: &mut dyn FnMut(&'static str, &str),
) {
    parent.into_iter().chain([id]).for_each(|id| add("lease", &id.to_string()));
    add("status", status);
}
