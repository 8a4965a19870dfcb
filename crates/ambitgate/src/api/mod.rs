//! Operations: what the command line, HTTP, Python and a sandbox's supervisor all call.
//!
//! Each is one request type with a name, the callers it is open to, and its answer. An adapter
//! only carries them, so no two adapters can disagree.

mod backend;
mod caller;
mod identity;

use ambitgate_core::json::{JsonError, Object};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use backend::{Backend, Transport};
pub use caller::{Caller, Role};
pub use identity::{Identity, WhoAmI};

use crate::{Engine, Error, EvidenceId, Result};

/// One thing that the engine does. Its doc comment is its description in the OpenAPI document.
pub trait Operation: Wire + JsonSchema + Send + 'static {
    /// The command that it mirrors, such as `lease/check`. Its route is `POST /v1/NAME`.
    const NAME: &'static str;
    /// Who may call it besides the operator and [`Role::Admin`], who always may.
    const ROLES: &'static [Role];

    type Output: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    /// Called by [`Engine::call_as`], after [`Self::ROLES`] is checked. What a caller may reach
    /// within the operation, such as which leases, is checked here.
    fn run(self, engine: &Engine, caller: &Caller) -> Result<Self::Output>;

    fn outcome(_output: &Self::Output) -> Outcome {
        Outcome::Yes
    }
}

/// How an answer reads to a script. The values are the command line's exit statuses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Allowed, PASS, valid, verified.
    Yes = 0,
    /// Denied, FAIL, refused, invalid, or the evidence does not hold.
    No = 1,
    Error = 2,
    /// INSUFFICIENT_DATA, evidence incomplete, or approval pending.
    Incomplete = 3,
}

impl From<bool> for Outcome {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

/// A request as bytes.
pub trait Wire: Sized {
    fn encode(&self) -> Result<Vec<u8>>;
    fn decode(body: &[u8]) -> Result<Self>;
}

impl<T: Serialize + DeserializeOwned> Wire for T {
    fn encode(&self) -> Result<Vec<u8>> {
        encode(self)
    }

    fn decode(body: &[u8]) -> Result<Self> {
        let decoded = serde_json::from_slice::<Object<T>>(body).map_err(JsonError::from);
        Ok(decoded.map_err(|error| Error::invalid("request_invalid", error))?.0)
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::invalid("request_invalid", error))
}

/// The record that an answer was given under.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EvidenceRef {
    pub id: EvidenceId,
}

/// Is shown each operation in turn, to build a router or a document from them.
pub trait Catalogue {
    fn add<O: Operation>(&mut self);
}

/// Shows `catalogue` every operation.
pub fn operations(catalogue: &mut impl Catalogue) {
    crate::gate::operations(catalogue);
    crate::release::operations(catalogue);
    crate::lease::operations(catalogue);
    crate::approval::operations(catalogue);
    crate::evidence::operations(catalogue);
    crate::token::operations(catalogue);
    catalogue.add::<WhoAmI>();
}

impl Engine {
    /// Runs an operation as the operator, who owns the home.
    pub fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        self.call_as(&Caller::Operator, operation)
    }

    pub fn call_as<O: Operation>(&self, caller: &Caller, operation: O) -> Result<O::Output> {
        caller.may_call::<O>()?;
        operation.run(self, caller)
    }

    /// The serving end of a [`Transport`]: runs the operation `name` on a JSON request.
    pub fn dispatch(&self, caller: &Caller, name: &str, body: &[u8]) -> Result<(Outcome, Vec<u8>)> {
        let mut dispatch = Dispatch { engine: self, caller, name, body, answer: None };
        operations(&mut dispatch);
        dispatch.answer.unwrap_or_else(|| {
            let name = ambitgate_core::text::quote(name);
            Err(Error::not_found("operation_unknown", format!("there is no operation {name}")))
        })
    }
}

struct Dispatch<'a> {
    engine: &'a Engine,
    caller: &'a Caller,
    name: &'a str,
    body: &'a [u8],
    answer: Option<Result<(Outcome, Vec<u8>)>>,
}

impl Catalogue for Dispatch<'_> {
    fn add<O: Operation>(&mut self) {
        if O::NAME == self.name {
            self.answer = Some(self.caller.may_call::<O>().and_then(|()| {
                let output = O::decode(self.body)?.run(self.engine, self.caller)?;
                Ok((O::outcome(&output), encode(&output)?))
            }));
        }
    }
}
