//! Leases: what an entry names, how a grant narrows, and what a grant allows.
//!
//! A [`Manifest`] is [narrowed](narrow) against its parent or the root [`Policy`]. The result
//! compiles to a [`Grant`], the one matcher that every point of enforcement asks.

mod action;
mod credential;
mod id;
mod identity;
mod manifest;
mod matcher;
pub mod meter;
mod narrow;
mod policy;
pub mod protected;
mod record;
mod refusal;
pub mod rules;
mod schema;
mod size;
mod spelling;
mod target;
mod trace;
mod verdict;
mod warnings;

pub use action::{Access, Action, ActionKind};
pub use credential::{Credential, CredentialName, SecretCommand};
pub use id::{InvalidLeaseId, LeaseId};
pub use identity::{
    AgentName, AllowPath, CommandName, DenyPath, HostPattern, Purpose, Rule, ToolName,
};
pub use manifest::{
    Agent, AgentKind, Allow, Budget, Deny, Intent, Manifest, RuntimeAgent, SCHEMA_VERSION,
};
pub use matcher::{Below, Globs, Grant, Place, Position, Prefix, escape_glob, glob_size};
pub use narrow::{differences, narrow};
pub use policy::{DEFAULT_POLICY, Policy, PolicyError, Provider};
pub use record::{Containment, Lease, MAX_PLATFORM_LEN, MAX_REASON_LEN, hash, milliseconds};
pub use refusal::Refusal;
pub use schema::{Finding, MAX_DOCUMENT_BYTES, Shape, UnknownMember, Validation, Validator};
pub use size::MemorySize;
pub use spelling::{InvalidEntry, Spelling};
pub use target::{Host, InvalidTarget, Target, is_public};
pub use trace::Trace;
pub use verdict::{Denial, Entry, List, Reason, Verdict};
