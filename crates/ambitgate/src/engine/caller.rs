//! Who is asking.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::Operation;
use crate::{Error, Result};

/// What a token is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[display("{}", ambitgate_core::json::name_of(self))]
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

/// The identity that an operation runs under.
///
/// It displays as the name that records give it.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum Caller {
    /// Whoever can open the home.
    #[display("operator")]
    Operator,
    /// The bearer of a role's token.
    #[display("token:{id}{}", name.as_ref().map_or(String::new(), |name| format!(" ({name})")))]
    Token {
        /// As `token list` shows it.
        id: String,
        /// Who or what holds it.
        name: Option<String>,
        /// What it is for.
        role: Role,
    },
    /// An agent: the bearer of this lease's token, or a process in its sandbox.
    #[display("lease:{lease_id}")]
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
        let token = |role: &Role| match role {
            Role::Holder => "a lease's".into(),
            role => format!("the {role} role's"),
        };
        let tokens = Vec::from_iter(O::ROLES.iter().chain([&Role::Admin]).map(token));
        Err(Error::forbidden(format!("the {role} role may not call `{}`", O::NAME))
            .help(format!("use {} token", tokens.join(" or "))))
    }

    /// Whether this caller may touch evidence that was recorded for `owner`.
    pub(crate) fn may_see(&self, owner: &str) -> bool {
        matches!(self.role(), Role::Admin | Role::Auditor) || self.to_string() == owner
    }
}
