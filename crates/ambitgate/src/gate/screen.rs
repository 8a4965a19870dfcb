//! Asking which chunks would fail, so that retrieval can fetch others in their place.

use ambitgate_core::context::{Manifest, Reasons, StoredChunk, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Operation, Role};
use crate::release::watch;
use crate::{Engine, Error, Result};

/// Say which chunks the gate would deny now. It admits nothing and records nothing: give what you
/// leave out to `gate`, as `screened`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScreenChunks {
    /// By default the engine's own.
    #[serde(default)]
    #[schemars(regex(pattern = "^[A-Za-z0-9._-]{1,128}$"))]
    pub corpus: Option<String>,
    /// As a store returned them.
    pub chunks: Vec<StoredChunk>,
}

/// Which chunks the gate would deny.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Screening {
    /// For each chunk, in order. One with no reasons would pass.
    pub reasons: Vec<Reasons>,
}

impl ScreenChunks {
    /// The answer for one manifest, which needs no engine.
    pub fn against(&self, manifest: &Manifest) -> Screening {
        let now = crate::now();
        let reasons = self.chunks.iter().map(|chunk| manifest.objections(chunk.candidate(), now));
        Screening { reasons: reasons.collect() }
    }
}

impl Operation for ScreenChunks {
    const NAME: &'static str = "screen";
    const ROLES: &'static [Role] = &[Role::Retriever, Role::Holder];
    type Output = Screening;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Screening> {
        if self.chunks.len() > limits::CANDIDATES {
            let reason = format!("screen at most {} chunks at once", limits::CANDIDATES);
            return Err(Error::invalid("request_invalid", reason));
        }
        watch::with_current_release(engine, self.corpus.as_deref(), |it| {
            self.against(it.manifest())
        })
    }
}
