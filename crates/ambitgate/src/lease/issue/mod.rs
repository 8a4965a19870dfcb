//! Issuing a lease, under the root policy or under a parent.

mod links;
pub mod offline;
pub mod records;
mod request;
mod ruling;

use std::path::{Path, PathBuf};

use ambitgate_core::json::{self, Strict};
use ambitgate_core::lease::MAX_DOCUMENT_BYTES;
use ambitgate_journal::State;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::engine::{Caller, Operation, Outcome, Role};
use crate::lease::activity::quota;
use crate::lease::issue::records::{Granted, KEYED, RefusedRecord};
use crate::lease::issue::request::{Answer, IssueRequest};
use crate::lease::paths::{names_of, place};
use crate::lease::state::{cache, held_by, tree_prefix};
use crate::lease::{Attachment, Lease, LeaseId, LeaseState, Liveness, Place};
use crate::{Digest, Engine, Error, Result, files};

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
    /// Files that the lease and its descendants cannot change: the manifest's own, and each link
    /// on the way to it. At most 64 absolute paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<PathBuf>,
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

/// The answer to [`Issue`].
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Issued {
    /// The signed lease.
    Granted(Box<Lease>),
    /// The record of the refusal.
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
    /// A request for a root lease, or for a child of a holder's own.
    pub fn new(manifest: Value) -> Self {
        Self { manifest, ..Self::default() }
    }

    /// Reads a manifest that a person saved.
    pub fn from_file(path: &Path) -> Result<Self> {
        let manifest = json::parse_saved(&files::read(path, MAX_DOCUMENT_BYTES as u64)?);
        let invalid = |error| Error::invalid("manifest_invalid", error).about(files::shown(path));
        manifest.map(|manifest| Self::new(manifest).saved_in(path)).map_err(invalid)
    }

    /// Protects the manifest's file, so that the holder cannot widen the next lease from it.
    #[must_use]
    pub fn saved_in(self, path: &Path) -> Self {
        Self { files: names_of(path), ..self }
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
        loop {
            let request = IssueRequest::new(&self, engine, caller)?;
            let parent = request.parent_id();
            match quota::write_for(engine, caller, parent, move |tx| request.decide(tx))? {
                Answer::New(issued) => return Ok(issued),
                Answer::Earlier(granted) => {
                    return Ok(Issued::Granted(
                        cache::cited::<Granted>(engine, granted)?.lease.into(),
                    ));
                }
                Answer::Outdated => {}
            }
        }
    }

    fn outcome(issued: &Issued) -> Outcome {
        matches!(issued, Issued::Granted(_)).into()
    }
}

/// Find the lease that was issued for a key, whether or not it is still live.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindLease {
    /// As it was given to `lease/issue`.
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
            parent.map(|parent| LeaseState::find_for(state, caller, parent)).transpose()?;
            let found = keyed(state, scoped(parent, &self.key))?;
            Ok(found.map(|lease_state| lease_state.liveness(state.now())))
        })
    }
}

/// One parent's keys mean nothing under another, and the key itself is not recorded.
pub(crate) fn scoped(parent: Option<LeaseId>, key: &str) -> Digest {
    Digest::of(tree_prefix(parent) + key)
}

pub(crate) fn keyed(state: &dyn State, key: Digest) -> Result<Option<LeaseState>> {
    Ok(KEYED.get(state, &key.to_string())?.map(|id| LeaseState::get(state, id)).transpose()?)
}

/// A document in a request, in which a duplicate key is an error.
pub(crate) fn strict<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Strict::deserialize(deserializer).map(|Strict(value)| value)
}
