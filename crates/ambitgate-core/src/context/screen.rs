//! Chunks that retrieval leaves out, so that they do not fail a request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Candidate;

/// A chunk with whatever stamp it has. Unlike a candidate's, a value may be empty or missing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoredChunk {
    pub chunk_id: String,
    pub source_id: String,
    pub source_content_sha256: String,
    pub context_release_id: String,
}

impl StoredChunk {
    pub fn candidate(&self) -> Candidate<'_> {
        let Self { chunk_id, source_id, source_content_sha256, context_release_id } = self;
        Candidate { chunk_id, source_id, source_content_sha256, context_release_id }
    }
}

impl From<Candidate<'_>> for StoredChunk {
    fn from(candidate: Candidate<'_>) -> Self {
        let [chunk_id, source_id, source_content_sha256, context_release_id] =
            candidate.row().map(String::from);
        Self { chunk_id, source_id, source_content_sha256, context_release_id }
    }
}

/// Which candidates to leave out, in the decision's own transaction, before the rest are judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Screen {
    /// Those that the release denies. Text that is refused still stops the request.
    Retrieval,
    /// For what earlier messages rest on: also those whose text is refused, as after a new key.
    History,
}
