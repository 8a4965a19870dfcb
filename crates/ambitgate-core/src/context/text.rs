//! A chunk's own text: what was stamped on it, and what an ingestion key signs.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;

/// The metadata keys of a stamp that are not members of a candidate.
pub mod stamp_keys {
    pub const CHUNK_SHA256: &str = "ambitgate_chunk_sha256";
    pub const CHUNK_SIGNATURE: &str = "ambitgate_chunk_signature";
    /// Whatever a framework records of the metadata that a model is shown. A signature covers it.
    pub const METADATA_STAMP: &str = "ambitgate_metadata_stamp";
    /// Tells apart the corpora of one chain, whose release ids and source ids may be the same.
    pub const CORPUS: &str = "ambitgate_corpus";
}

/// The digest of a chunk's text as it was retrieved, with what its stamp says of that text.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChunkText {
    pub chunk_id: String,
    /// The digest of the text in UTF-8. Compute it; never copy it from the stamp.
    pub text_sha256: Digest,
    /// The stamp's `ambitgate_chunk_sha256`, if it has one.
    pub chunk_sha256: Option<String>,
    /// The stamp's `ambitgate_chunk_signature`, if it has one.
    pub chunk_signature: Option<String>,
    /// The digest of the stamp's `ambitgate_metadata_stamp`, if it has one.
    pub metadata_stamp_sha256: Option<Digest>,
}

impl ChunkText {
    /// Whether the stamp has the digest of some other text.
    pub fn is_altered(&self) -> bool {
        self.chunk_sha256.as_ref().is_some_and(|stamped| stamped.parse() != Ok(self.text_sha256))
    }

    /// The bytes that an ingestion key signs. They start as no manifest can.
    pub fn signed_bytes(&self, source_id: &str, source_content_sha256: &str) -> Vec<u8> {
        let mut bytes = b"ambitgate.chunk.v1\0".to_vec();
        for value in [source_id, source_content_sha256] {
            bytes.extend((value.len() as u64).to_be_bytes());
            bytes.extend(value.as_bytes());
        }
        bytes.extend(self.text_sha256.0);
        bytes.extend(self.metadata_stamp_sha256.iter().flat_map(|digest| digest.0));
        bytes
    }
}

/// Why a chunk's text is refused, although its source passes.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
#[display("{}", crate::json::name_of(self))]
pub enum TextFault {
    #[serde(rename = "chunk_altered")]
    Altered,
    #[serde(rename = "chunk_unsigned")]
    Unsigned,
    #[serde(rename = "chunk_signature_invalid")]
    SignatureInvalid,
}

impl TextFault {
    pub const ALL: [Self; 3] = [Self::Altered, Self::Unsigned, Self::SignatureInvalid];

    pub fn code(self) -> &'static str {
        crate::json::name_of(&self)
    }

    /// What is wrong, said of the chunk.
    pub fn problem(self) -> &'static str {
        match self {
            Self::Altered => "is not the text that was stamped",
            Self::Unsigned => "came with no signature, and the release names an ingestion key",
            Self::SignatureInvalid => "was not signed by the release's ingestion key",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Altered => {
                "find out who changed it in the store, and ingest the source again; \
                 stamp chunks after splitting, not before"
            }
            Self::Unsigned => {
                "ingest the source again with the ingestion key, and give the gate each chunk's \
                 entry in `texts`"
            }
            Self::SignatureInvalid => {
                "unless the key was replaced, find out who wrote it to the store; ingest the \
                 source again with the release's ingestion key"
            }
        }
    }
}
