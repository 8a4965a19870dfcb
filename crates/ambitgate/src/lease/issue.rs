//! Issuing a lease, under the root policy or under a parent.

use std::path::{Path, PathBuf};

use ambitgate_core::json::{self, Strict};
use ambitgate_core::text::shorten;
use ambitgate_journal::{State, Tx};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::issue_records::{Granted, KEYED, NarrowedRecord, Refused, RefusedRecord};
use super::policy::RootPolicy;
use super::resolve::place;
use super::ruling::{Award, Objections, Parent, rule};
use super::standing::held_by;
use super::{
    Attachment, LARGEST_DOCUMENT, LONGEST_REASON, Lease, LeaseId, LeaseKey, Liveness, Manifest,
    Place, SCHEMA_VERSION, Standing, Status, differences, end, hash,
};
use crate::api::{Caller, Operation, Outcome, Role};
use crate::{Digest, Engine, Error, EvidenceId, Result, files, home};

/// A record nests the manifest further, and must itself stay within what JSON readers take.
const DEEPEST_MANIFEST: usize = 64;
/// Each issue records some of the expiries that are due, so that they cannot pile up.
const EXPIRIES_PER_ISSUE: usize = 8;

/// Issue a lease: what the manifest asks for, narrowed to what its parent or the root policy
/// holds. The answer is the signed lease, or the record of the refusal.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Issue {
    /// An `agent-lease-manifest`. One that is invalid is refused, and that is recorded.
    #[serde(deserialize_with = "strict")]
    pub manifest: Value,
    /// By default the manifest's `parent_lease_id`, else a holder's own lease, else none.
    #[serde(default)]
    pub parent: Option<LeaseId>,
    /// What a root lease's paths are relative to; by default the issuer's current directory.
    /// A child has its parent's.
    #[serde(default)]
    pub workspace: Option<PathBuf>,
    /// What `~` stands for in a root lease; by default the issuer's home directory.
    #[serde(default)]
    pub user_home: Option<PathBuf>,
    /// Issue once for this key and parent: later calls get the same lease, even if it has ended.
    #[serde(default)]
    pub key: Option<String>,
    /// Replace the key's lease if it has expired. One that ended otherwise is never replaced.
    #[serde(default)]
    pub renew: bool,
    /// Record in the same commit how the lease's process is held.
    #[serde(default)]
    pub attach: Option<Attachment>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Issued {
    Granted(Box<Lease>),
    Refused(Box<RefusedRecord>),
}

impl Issued {
    /// The lease, or the refusal as an error.
    pub fn into_lease(self) -> Result<Lease> {
        match self {
            Self::Granted(lease) => Ok(*lease),
            Self::Refused(refused) => Err(refused.to_error()),
        }
    }
}

impl Issue {
    pub fn new(manifest: Value) -> Self {
        Self { manifest, ..Self::default() }
    }

    /// Reads a manifest that a person saved.
    pub fn from_file(path: &Path) -> Result<Self> {
        let manifest = json::parse_saved(&files::read(path, LARGEST_DOCUMENT as u64)?);
        let invalid = |error| Error::invalid("manifest_invalid", error).about(files::shown(path));
        manifest.map(Self::new).map_err(invalid)
    }

    /// Fixes the workspace and `~` as this process sees them, for an issuer that is elsewhere.
    pub fn in_workspace(self, workspace: &Path) -> Result<Self> {
        if !workspace.is_dir() {
            let error = Error::invalid("workspace_invalid", "the workspace is not a directory");
            return Err(error.about(files::shown(workspace)));
        }
        let Place { workspace, user_home, .. } = place(Some(workspace), None, None)?;
        Ok(Self { workspace: Some(workspace), user_home, ..self })
    }
}

impl Operation for Issue {
    const NAME: &'static str = "lease/issue";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = Issued;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Issued> {
        let application = Application::new(self, engine, caller)?;
        match engine.journal().write(move |tx| application.decide(tx))?.into_inner() {
            Answer::New(issued) => Ok(issued),
            Answer::Earlier(granted) => {
                Ok(Issued::Granted(engine.cited::<Granted>(granted)?.lease.into()))
            }
        }
    }

    fn outcome(issued: &Issued) -> Outcome {
        matches!(issued, Issued::Granted(_)).into()
    }
}

/// A request with everything read and parsed, so that the write lock is held briefly.
struct Application {
    caller: Caller,
    lease_id: LeaseId,
    declared: Result<Manifest, Vec<super::Finding>>,
    declared_hash: Digest,
    under: Under,
    key: Option<Digest>,
    renew: bool,
    attach: Option<Attachment>,
    signer: LeaseKey,
    session_id: String,
}

enum Under {
    Policy(RootPolicy, Place),
    Lease(LeaseId, Option<std::sync::Arc<super::cache::Terms>>),
}

enum Answer {
    New(Issued),
    Earlier(EvidenceId),
}

impl Application {
    fn new(issue: Issue, engine: &Engine, caller: &Caller) -> Result<Self> {
        if depth(&issue.manifest) > DEEPEST_MANIFEST {
            let reason = format!("a manifest nests at most {DEEPEST_MANIFEST} levels");
            return Err(Error::invalid("too_large", reason));
        }
        let canonical = json::canonical(&issue.manifest);
        if canonical.len() > LARGEST_DOCUMENT {
            let reason = format!("a manifest has at most {} MiB", LARGEST_DOCUMENT >> 20);
            return Err(Error::invalid("too_large", reason));
        }
        let named = issue.manifest["parent_lease_id"].as_str().and_then(|id| id.parse().ok());
        let parent = issue.parent.or(named).or(held_by(caller)?);
        let under = match parent {
            Some(id) => Under::Lease(id, engine.terms(id)?),
            None => {
                let (workspace, user_home) =
                    (issue.workspace.as_deref(), issue.user_home.as_deref());
                let place = place(workspace, user_home, Some(engine.home().path()))?;
                Under::Policy(engine.root_policy()?, place)
            }
        };
        let random_id = || home::random().map(LeaseId::from_random);
        let session_id = random_id()?.to_string();
        Ok(Self {
            caller: caller.clone(),
            lease_id: random_id()?,
            declared: Manifest::from_json(&issue.manifest),
            declared_hash: Digest::of(canonical),
            under,
            key: issue.key.map(|key| scoped(parent, &key)),
            renew: issue.renew,
            attach: issue.attach.map(Attachment::checked).transpose()?,
            signer: LeaseKey::current(engine.home())?,
            session_id: engine.leases().session_id.get_or_init(|| session_id).clone(),
        })
    }

    fn decide(self, tx: &mut Tx<'_>) -> Result<Answer> {
        if let Under::Lease(id, _) = &self.under {
            Standing::find_for(tx, &self.caller, *id)?;
        }
        if let Some(earlier) = self.key.map(|key| keyed(tx, key)).transpose()?.flatten()
            && !(self.renew && earlier.status(tx.now()) == Status::Expired)
        {
            return Ok(Answer::Earlier(earlier.granted));
        }
        end::expire_overdue(tx, EXPIRIES_PER_ISSUE)?;
        let (parent, inherited) = match &self.under {
            Under::Policy(root, place) => {
                let policy = root.record(tx, &self.caller)?;
                (Parent::Policy(root.policy.clone()), Some((place.clone(), policy)))
            }
            Under::Lease(id, terms) => {
                let inherited = terms.as_ref().map(|it| (it.grant.place().clone(), it.policy));
                (Parent::Lease(*id, terms.clone()), inherited)
            }
        };
        let declared = match &self.declared {
            Ok(declared) => declared,
            Err(findings) => return self.refuse(tx, Objections::invalid(findings.clone())),
        };
        let (award, (place, policy)) = match (rule(tx, declared, &parent, tx.now())?, inherited) {
            (Ok(award), Some(inherited)) => (award, inherited),
            (ruling, _) => return self.refuse(tx, ruling.err().unwrap_or_default()),
        };
        let changes = differences(declared, &award.manifest);
        let (lease_id, caller) = (self.lease_id, self.caller.to_string());
        let granted = Granted {
            lease_id,
            granted_hash: hash(&award.manifest.to_json()),
            lease: self.signed(award),
            declared: declared.clone(),
            place,
            policy,
            key: self.key,
            caller: caller.clone(),
        };
        tx.append(&granted)?;
        if !changes.is_empty() {
            let reason = shorten(&changes.join("; "), LONGEST_REASON - 1).into();
            tx.append(&NarrowedRecord { lease_id, reason, caller })?;
        }
        if let Some(attachment) = self.attach {
            attachment.record(tx, &self.caller, lease_id)?;
        }
        Ok(Answer::New(Issued::Granted(granted.lease.into())))
    }

    fn parent_id(&self) -> Option<LeaseId> {
        if let Under::Lease(id, _) = self.under { Some(id) } else { None }
    }

    fn signed(&self, Award { manifest, issued_at, expires_at }: Award) -> Lease {
        let mut lease = Lease {
            schema_version: SCHEMA_VERSION.into(),
            lease_id: self.lease_id,
            parent_lease_id: self.parent_id(),
            manifest,
            declared_hash: self.declared_hash,
            issued_at,
            expires_at,
            issuer_session_id: self.session_id.clone(),
            key_fingerprint: self.signer.fingerprint(),
            signature: Digest([0; 32]),
            other: serde_json::Map::new(),
        };
        lease.signature = self.signer.sign(&lease.to_json());
        lease
    }

    fn refuse(&self, tx: &mut Tx<'_>, objections: Objections) -> Result<Answer> {
        let refused = Refused {
            lease_id: self.lease_id,
            parent_lease_id: self.parent_id(),
            reasons: objections.codes(),
            reason: shorten(&objections.explanation(), LONGEST_REASON - 1).into(),
            declared_hash: self.declared_hash,
            declared: self.declared.as_ref().ok().cloned(),
            caller: self.caller.to_string(),
        };
        let evidence = tx.append(&refused)?;
        let answer = refused.answer(tx.now(), evidence, objections.findings);
        Ok(Answer::New(Issued::Refused(answer.into())))
    }
}

/// Find the lease that was issued for a key, whether or not it is still live.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindLease {
    pub key: String,
    /// By default a holder's own lease, else none.
    #[serde(default)]
    pub parent: Option<LeaseId>,
}

impl Operation for FindLease {
    const NAME: &'static str = "lease/find";
    const ROLES: &'static [Role] = &[Role::Auditor, Role::Holder];
    type Output = Option<Liveness>;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Option<Liveness>> {
        let parent = self.parent.or(held_by(caller)?);
        engine.journal().read(|state| {
            parent.map(|parent| Standing::find_for(state, caller, parent)).transpose()?;
            let found = keyed(state, scoped(parent, &self.key))?;
            Ok(found.map(|standing| standing.liveness(state.now())))
        })
    }
}

/// One parent's keys mean nothing under another, and the key itself is not recorded.
fn scoped(parent: Option<LeaseId>, key: &str) -> Digest {
    Digest::of(super::standing::tree_prefix(parent) + key)
}

fn keyed(state: &dyn State, key: Digest) -> Result<Option<Standing>> {
    Ok(KEYED.get(state, &key.to_string())?.map(|id| Standing::get(state, id)).transpose()?)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A document in a request, in which a duplicate key is an error.
pub(super) fn strict<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Strict::deserialize(deserializer).map(|Strict(value)| value)
}
