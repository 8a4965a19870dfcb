//! Who is asking.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::Operation;
use crate::{Error, Result};

/// What a token is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Asks the gate and records assemblies.
    Retriever,
    /// Decides approvals.
    Approver,
    /// Reads everything and changes nothing.
    Auditor,
    /// May call everything.
    Admin,
    /// Holds a lease, and reaches only that lease and its descendants.
    Holder,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The identity that an operation runs under.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    /// Whoever can open the home.
    Operator,
    /// The bearer of a role's token.
    Token {
        /// As `token list` shows it.
        id: String,
        /// Who or what holds it.
        name: Option<String>,
        /// What it is for.
        role: Role,
    },
    /// An agent: the bearer of this lease's token, or a process in its sandbox.
    Holder {
        /// The lease that it holds.
        lease_id: String,
    },
}

impl Caller {
    /// The operator is an admin.
    pub fn role(&self) -> Role {
        match self {
            Self::Operator => Role::Admin,
            Self::Token { role, .. } => *role,
            Self::Holder { .. } => Role::Holder,
        }
    }

    /// Fails unless this caller's role is open to the operation.
    pub fn may_call<O: Operation>(&self) -> Result<()> {
        let role = self.role();
        if role == Role::Admin || O::ROLES.contains(&role) {
            return Ok(());
        }
        Err(Error::forbidden(format!("the {role} role may not call `{}`", O::NAME)))
    }

    /// Whether this caller may touch evidence that was recorded for `owner`.
    pub(crate) fn may_see(&self, owner: &str) -> bool {
        matches!(self.role(), Role::Admin | Role::Auditor) || self.to_string() == owner
    }
}

/// The name that records give this caller.
impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("operator"),
            Self::Token { id, name: None, .. } => write!(f, "token:{id}"),
            Self::Token { id, name: Some(name), .. } => write!(f, "token:{id} ({name})"),
            Self::Holder { lease_id } => write!(f, "lease:{lease_id}"),
        }
    }
}
