//! The matcher's answer, and why.

use std::fmt;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::quote;

/// What a grant says of an action.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "decision", rename_all = "snake_case")]
#[must_use]
pub enum Verdict {
    Allow,
    /// Granted, but named in `approvals`: a person must agree first.
    ApprovalRequired,
    Deny(Denial),
}

impl Verdict {
    pub fn is_allow(&self) -> bool {
        *self == Self::Allow
    }

    pub fn denial(&self) -> Option<&Denial> {
        if let Self::Deny(denial) = self { Some(denial) } else { None }
    }

    /// The value of `decision`.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::ApprovalRequired => "approval_required",
            Self::Deny(_) => "deny",
        }
    }
}

impl From<Result<(), Denial>> for Verdict {
    fn from(result: Result<(), Denial>) -> Self {
        result.map_or_else(Self::Deny, |()| Self::Allow)
    }
}

/// Why an action was denied, and what would change that.
#[serde_with::skip_serializing_none]
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, thiserror::Error,
)]
pub struct Denial {
    pub code: Reason,
    /// The deny entry that matched.
    pub denied_by: Option<Entry>,
    /// The narrowest entry that would allow the action, if one can.
    pub would_allow: Option<Entry>,
}

impl Denial {
    pub fn by(code: Reason, list: List, value: impl Into<String>) -> Self {
        Self { denied_by: Some(Entry { list, value: value.into() }), ..code.into() }
    }

    pub fn lacking(code: Reason, list: List, value: impl Into<String>) -> Self {
        Self { would_allow: Some(Entry { list, value: value.into() }), ..code.into() }
    }
}

impl From<Reason> for Denial {
    fn from(code: Reason) -> Self {
        Self { code, denied_by: None, would_allow: None }
    }
}

/// One line, safe for a terminal.
impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code.explanation())?;
        if let Some(entry) = &self.denied_by {
            write!(f, " by {entry}")?;
        }
        if let Some(entry) = &self.would_allow {
            write!(f, "; it needs {entry}")?;
        }
        Ok(())
    }
}

/// An entry in one of the lists of a manifest or of the root policy.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[schemars(rename = "ListEntry")]
pub struct Entry {
    pub list: List,
    pub value: String,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = if self.list.is_policy_only() { "the root policy's " } else { "" };
        write!(f, "{} in {owner}{}", quote(&self.value), self.list)
    }
}

/// A list of entries, named as in a manifest or in `policy.toml`.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
)]
#[display("{}", crate::json::name_of(self))]
pub enum List {
    #[serde(rename = "allow.tools")]
    Tools,
    #[serde(rename = "allow.commands")]
    Commands,
    #[serde(rename = "allow.hosts")]
    Hosts,
    #[serde(rename = "allow.read_paths")]
    ReadPaths,
    #[serde(rename = "allow.write_paths")]
    WritePaths,
    #[serde(rename = "deny.commands")]
    DenyCommands,
    #[serde(rename = "deny.hosts")]
    DenyHosts,
    #[serde(rename = "deny.paths")]
    DenyPaths,
    #[serde(rename = "deny.secrets")]
    DenySecrets,
    #[serde(rename = "providers")]
    Providers,
    #[serde(rename = "egress.ports")]
    Ports,
    /// Its values are written `NAME=ADDRESS`.
    #[serde(rename = "egress.resolve")]
    Resolve,
    #[serde(rename = "sandbox.executable")]
    Executable,
    #[serde(rename = "sandbox.read_only")]
    ReadOnly,
    /// Its values are written `TOOL=DIGEST`.
    #[serde(rename = "pins")]
    Pins,
    #[serde(rename = "sandbox.unprotected")]
    Unprotected,
    /// The credentials' hosts. Its values are written `NAME=HOST`.
    #[serde(rename = "credentials")]
    Credentials,
}

impl List {
    /// Whether only the root policy has this list, so that no manifest can ask for it.
    pub fn is_policy_only(self) -> bool {
        matches!(
            self,
            Self::DenySecrets
                | Self::Providers
                | Self::Ports
                | Self::Resolve
                | Self::Executable
                | Self::ReadOnly
                | Self::Pins
                | Self::Credentials
                | Self::Unprotected
        )
    }
}

/// The stable code of a denial.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "DenialCode")]
#[display("{}", crate::json::name_of(self))]
pub enum Reason {
    MalformedRequest,
    HostDenied,
    HostNotGranted,
    PortNotAllowed,
    AddressNotPublic,
    HostMismatch,
    CommandDenied,
    CommandNotGranted,
    ProgramNotTrusted,
    ToolNotGranted,
    PathDenied,
    PathNotGranted,
    PathOutsideWorkspace,
    PathProtected,
    CannotBeChecked,
    ApprovalRejected,
    ApprovalExpired,
    LeaseUnknown,
    LeaseExpired,
    LeaseRevoked,
    LeaseStopped,
    LeaseCompleted,
    StepsExhausted,
    TokensExhausted,
    CostExhausted,
    ForeignCredential,
    CredentialNeedsTls,
    ModelNotPriced,
    CallNotMetered,
    NoRuleMatches,
    RuleNeedsTool,
    ToolChanged,
}

impl Reason {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::MalformedRequest => {
                "the request is not one well-formed host, program, tool or path"
            }
            Self::HostDenied => "the host is denied",
            Self::HostNotGranted => "the host is not granted",
            Self::PortNotAllowed => "the port is not allowed for this host",
            Self::AddressNotPublic => "the name resolves to an address that is not public",
            Self::HostMismatch => "the traffic names another host than the one it was opened to",
            Self::CommandDenied => "the command is denied",
            Self::CommandNotGranted => "the command is not granted",
            Self::ProgramNotTrusted => "programs do not run from this place",
            Self::ToolNotGranted => "the tool is not granted",
            Self::PathDenied => "the path is denied",
            Self::PathNotGranted => "the path is not granted",
            Self::PathOutsideWorkspace => "the path is outside the lease's workspace",
            Self::PathProtected => "the path is protected from every lease",
            Self::CannotBeChecked => "what the request would do cannot be known beforehand",
            Self::ApprovalRejected => "a person rejected the action",
            Self::ApprovalExpired => "nobody approved the action in time",
            Self::LeaseUnknown => "no such lease was issued here",
            Self::LeaseExpired => "the lease has expired",
            Self::LeaseRevoked => "the lease was revoked",
            Self::LeaseStopped => "the lease was stopped",
            Self::LeaseCompleted => "the lease is completed",
            Self::StepsExhausted => "the budget of steps is used up",
            Self::TokensExhausted => "the budget of tokens cannot cover it",
            Self::CostExhausted => "the budget of cost cannot cover it",
            Self::NoRuleMatches => "the root policy has rules for it, and none matches this call",
            Self::ToolChanged => "the tool's definition is not the one that is pinned",
            Self::RuleNeedsTool => "a rule asks for a tool that is not granted",
            Self::ForeignCredential => "the request has a credential that is not the lease's",
            Self::CredentialNeedsTls => "a credential leaves this machine only over HTTPS",
            Self::ModelNotPriced => {
                "the lease has a budget of cost, and the root policy has no price for the model"
            }
            Self::CallNotMetered => {
                "the lease has a budget, and what this call costs cannot be counted"
            }
        }
    }
}
