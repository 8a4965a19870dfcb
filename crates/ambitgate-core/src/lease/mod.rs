//! Leases: what an entry names, how a grant narrows, and what a grant allows.
//!
//! A [`Manifest`] is [narrowed](narrow) against its parent or the root [`Policy`]. The result
//! compiles to a [`Grant`], the one matcher that every point of enforcement asks.

mod action;
mod id;
mod identity;
mod manifest;
mod matcher;
mod narrow;
mod policy;
mod target;
mod verdict;

pub use action::{Access, Action, ActionKind};
pub use id::{InvalidLeaseId, LeaseId};
pub use identity::{
    AgentName, AllowPath, CommandName, DenyPath, HostPattern, InvalidEntry, Purpose, Rule, ToolName,
};
pub use manifest::{
    Agent, AgentKind, Allow, Budget, Deny, Intent, Manifest, RuntimeAgent, SCHEMA_VERSION,
};
pub use matcher::{Below, Globs, Grant, Place, Position, Prefix};
pub use narrow::{Refusal, narrow};
pub use policy::{DEFAULT_POLICY, Policy, PolicyError, Provider};
pub use target::{Host, InvalidTarget, Target, is_public};
pub use verdict::{Denial, Entry, List, Reason, Verdict};
