//! An operation: one request type with a name, the callers that it is open to, and its answer.

use ambitgate_core::json::{JsonError, Object};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Role};
use crate::error::encode;
use crate::{Engine, Error, EvidenceId, Result};

/// One thing that the engine does. Its doc comment is its description in the OpenAPI document.
pub trait Operation: Wire + JsonSchema + Send + 'static {
    /// The command that it mirrors, such as `lease/check`. Its route is `POST /v1/NAME`.
    const NAME: &'static str;
    /// Who may call it besides the operator and [`Role::Admin`], who always may.
    const ROLES: &'static [Role];

    /// Its answer.
    type Output: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    /// Called by [`Engine::call_as`], after [`Self::ROLES`] is checked. What a caller may reach
    /// within the operation, such as which leases, is checked here.
    fn run(self, engine: &Engine, caller: &Caller) -> Result<Self::Output>;

    /// How an answer reads to a script. By default it is a yes.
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
    /// No answer could be given.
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
    /// The request as JSON.
    fn encode(&self) -> Result<Vec<u8>>;
    /// Reads a request, which must be a JSON object.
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

/// The record that an answer was given under.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EvidenceRef {
    /// What `explain` and `journal prove` take.
    pub id: EvidenceId,
}

/// A visitor of every operation, which builds a router or a document from them.
pub trait Catalogue {
    /// Visits one operation.
    fn add<O: Operation>(&mut self);
}
