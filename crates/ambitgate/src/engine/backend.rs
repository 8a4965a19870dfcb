//! An engine in this process, or one that is reached over a transport.

use std::sync::Arc;

use ambitgate_core::json::JsonError;

use crate::engine::Operation;
use crate::{Engine, Error, Result};

/// Carries an operation to [`dispatch`](crate::api::dispatch) somewhere else, and brings back its answer.
pub trait Transport: Send + Sync {
    /// Returns the operation's output as JSON, whatever its outcome, or the far end's error.
    fn send(&self, name: &str, body: Vec<u8>) -> Result<Vec<u8>>;
}

/// Where operations run.
#[derive(Clone, derive_more::From)]
pub enum Backend {
    /// In this process, as the operator.
    #[from]
    Embedded(Engine),
    /// On a server, or in a sandbox's supervisor.
    Remote(Arc<dyn Transport>),
}

impl Backend {
    /// Runs an operation.
    pub fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        match self {
            Self::Embedded(engine) => engine.call(operation),
            Self::Remote(transport) => {
                let answer = transport.send(O::NAME, operation.encode()?)?;
                serde_json::from_slice(&answer).map_err(|error| {
                    Error::unavailable("answer_invalid", JsonError::from(error))
                        .about(format_args!("the answer to `{}`", O::NAME))
                })
            }
        }
    }
}
