//! The root policy in force, and the record of each change to it.

pub mod edit;

use std::path::PathBuf;
use std::sync::Arc;

use ambitgate_core::lease::{DEFAULT_POLICY, MAX_DOCUMENT_BYTES, hash};
use ambitgate_journal::{self as journal, Event, State, Table, Tables, Tx};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::engine::{Caller, Evidence, EvidenceRef, Members, Operation, Role};
use crate::lease::state::cache::{self, Leases};
use crate::lease::{HostPattern, LeaseKey, Policy};
use crate::{Digest, Engine, Error, EvidenceId, Result, Time, files};

/// One row: the latest record of a policy, and that policy's digest.
const IN_FORCE: Table<(EvidenceId, Digest)> = Table::new("policy");
const ROW: &str = "root";

pub(crate) fn policy_in_force(state: &dyn State) -> journal::Result<Option<(EvidenceId, Digest)>> {
    IN_FORCE.get(state, ROW)
}

#[derive(Clone)]
pub(crate) struct RootPolicy {
    pub policy: Arc<Policy>,
    /// Of its meaning, so that a new comment is no change.
    sha256: Digest,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    File,
    /// There is no file. It is this record's policy, or else the default, or an edit of that.
    Journal(Option<EvidenceId>),
}

impl RootPolicy {
    pub fn new(policy: Arc<Policy>, origin: Origin) -> Self {
        Self { sha256: hash(&json!(policy)), policy, origin }
    }

    /// The text to start a policy file from.
    pub fn text(&self) -> String {
        if *self.policy == Policy::default() {
            DEFAULT_POLICY.into()
        } else {
            self.policy.to_toml()
        }
    }

    /// The record of this policy, which is appended if the policy has changed. `None` if it came
    /// from the journal, and recording it would undo a change that was made since.
    pub fn record(&self, tx: &mut Tx<'_>, caller: &Caller) -> Result<Option<EvidenceId>> {
        let previous = match policy_in_force(tx)? {
            Some((id, sha256)) if sha256 == self.sha256 => return Ok(Some(id)),
            previous => previous.map(|(id, _)| id),
        };
        if matches!(self.origin, Origin::Journal(read) if read != previous) {
            return Ok(None);
        }
        let (policy, caller) = (self.policy.clone(), caller.to_string());
        Ok(Some(tx.append(&PolicyChanged { sha256: self.sha256, previous, policy, caller })?))
    }
}

/// The policy that a root lease would be issued under now.
pub fn policy(engine: &Engine) -> Result<Arc<Policy>> {
    Ok(root_policy(engine)?.policy)
}

/// That policy's digest, and whether it comes from a file. Replicas must agree on both.
pub fn policy_identity(engine: &Engine) -> Result<(Digest, bool)> {
    root_policy(engine).map(|root| (root.sha256, matches!(root.origin, Origin::File)))
}

pub(crate) fn root_policy(engine: &Engine) -> Result<RootPolicy> {
    let Some(bytes) = policy_bytes(engine)? else {
        // A lost file, or a replica that was given none, must not fall back to a wider policy.
        let recorded = engine.journal().read(|state| policy_in_force(state))?;
        return Ok(match recorded {
            Some((id, sha256)) => {
                let (policy, origin) =
                    (cache::recorded_policy(engine, id)?, Origin::Journal(Some(id)));
                if policy.deny.secrets.is_some() && policy.sandbox.interpreters.is_some() {
                    return Ok(RootPolicy { policy, sha256, origin });
                }
                // A key that the record lacks takes its default, as it would in a file.
                RootPolicy::new(parse_policy(engine, policy.to_toml().as_bytes())?.policy, origin)
            }
            None => RootPolicy::new(Arc::default(), Origin::Journal(None)),
        });
    };
    let digest = Digest::of(&bytes);
    if let Some((parsed, root)) = &*engine.cache::<Leases>().policy_file.lock()
        && *parsed == digest
    {
        return Ok(root.clone());
    }
    let root = parse_policy(engine, &bytes)?;
    *engine.cache::<Leases>().policy_file.lock() = Some((digest, root.clone()));
    Ok(root)
}

pub(crate) fn policy_bytes(engine: &Engine) -> Result<Option<Vec<u8>>> {
    let file = engine.home().policy_file();
    match files::read(&file, MAX_DOCUMENT_BYTES as u64) {
        Err(error) if error.code == "file_missing" && !file.is_symlink() => Ok(None),
        read => read.map(Some),
    }
}

fn parse_policy(engine: &Engine, bytes: &[u8]) -> Result<RootPolicy> {
    let policy = Policy::parse(bytes).map_err(|error| {
        Error::invalid("policy_invalid", error).about(files::shown(&engine.home().policy_file()))
    })?;
    Ok(RootPolicy::new(policy.into(), Origin::File))
}

/// Describes the policy, having recorded it if it has changed and `caller` may.
pub(crate) fn policy_now(engine: &Engine, caller: &Caller) -> Result<PolicyInForce> {
    let root = root_policy(engine)?;
    let recorded = engine.journal().read(|state| policy_in_force(state))?;
    let mut id = recorded.filter(|(_, sha256)| *sha256 == root.sha256).map(|(id, _)| id);
    if id.is_none() && engine.is_writable() && caller.role() == Role::Admin {
        let (root, caller) = (root.clone(), caller.clone());
        id = engine.journal().write(move |tx| root.record(tx, &caller))?;
    }
    Ok(PolicyInForce {
        file: Some(engine.home().policy_file()).filter(|file| file.exists()),
        sha256: root.sha256,
        evidence: id.map(|id| EvidenceRef { id }),
        hosts: root.policy.as_parent().allow.hosts,
        policy: root.policy,
    })
}

/// The root policy, with every default filled in.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PolicyInForce {
    /// Absent if there is none. The policy is then the last one recorded, or else the default.
    pub file: Option<PathBuf>,
    /// Replicas must agree on this.
    pub sha256: Digest,
    /// Absent if the policy has changed and nothing has recorded that yet.
    pub evidence: Option<EvidenceRef>,
    /// The providers' hosts and `allow.hosts` together.
    pub hosts: Vec<HostPattern>,
    /// The policy itself.
    #[schemars(with = "Map<String, Value>")]
    pub policy: Arc<Policy>,
}

/// Write the commented default policy and make the lease key. What exists is left alone.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Init {}

impl Operation for Init {
    const NAME: &'static str = "init";
    const ROLES: &'static [Role] = &[];
    type Output = PolicyInForce;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<PolicyInForce> {
        LeaseKey::current(engine.home())?;
        if policy_bytes(engine)?.is_none() {
            if engine.is_replica() && *caller != Caller::Operator {
                let reason = "a policy file would reach only this replica";
                return Err(Error::refused("policy_not_shared", reason)
                    .help("replicas with no file share the policy that `policy allow` edits"));
            }
            files::create(&engine.home().policy_file(), root_policy(engine)?.text().as_bytes())?;
        }
        policy_now(engine, caller)
    }
}

/// Show the root policy.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowPolicy {}

impl Operation for ShowPolicy {
    const NAME: &'static str = "policy/show";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = PolicyInForce;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<PolicyInForce> {
        policy_now(engine, caller)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PolicyChanged {
    sha256: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    previous: Option<EvidenceId>,
    pub policy: Arc<Policy>,
    /// Whose call first met the policy, which is not always who edited the file.
    caller: String,
}

impl Event for PolicyChanged {
    const KIND: &'static str = "policy.changed";
    const CHANGES_STATE: bool = true;

    fn apply(&self, id: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        IN_FORCE.put(tables, ROW, &(id, self.sha256))
    }
}

impl Evidence for PolicyChanged {
    fn summary(&self) -> String {
        let verb = if self.previous.is_some() { "changed to" } else { "is" };
        format!("the root policy {verb} {:.16}", self.sha256)
    }

    fn abridge(&self, body: &mut Members) -> Result<()> {
        body.remove("policy");
        Ok(())
    }
}
