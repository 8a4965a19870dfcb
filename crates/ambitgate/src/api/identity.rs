//! What a caller may do, so that a client need not know the roles.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Caller, Catalogue, Operation, Role, operations};
use crate::{Engine, Result};

/// Show whose token this is, and the operations that it may call.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhoAmI {}

/// The caller, as the engine knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// The name that records give this caller.
    pub caller: String,
    /// What its token is for.
    pub role: Role,
    /// The names of those that it may call.
    pub operations: Vec<String>,
}

impl Operation for WhoAmI {
    const NAME: &'static str = "token/whoami";
    const ROLES: &'static [Role] = &[Role::Retriever, Role::Approver, Role::Auditor, Role::Holder];
    type Output = Identity;

    fn run(self, _: &Engine, caller: &Caller) -> Result<Identity> {
        let mut open = Open { caller, names: Vec::new() };
        operations(&mut open);
        Ok(Identity { caller: caller.to_string(), role: caller.role(), operations: open.names })
    }
}

struct Open<'a> {
    caller: &'a Caller,
    names: Vec<String>,
}

impl Catalogue for Open<'_> {
    fn add<O: Operation>(&mut self) {
        self.names.extend(self.caller.may_call::<O>().ok().map(|()| O::NAME.into()));
    }
}
