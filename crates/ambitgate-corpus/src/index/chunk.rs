//! A chunk as a store holds it.

use ambitgate_core::Digest;
use ambitgate_core::context::{ChunkText, TextFault};
use ambitgate_signing::TextCheck;

/// The metadata keys of a stamp. They carry a prefix because frameworks overwrite `source_id`.
pub mod keys {
    pub use ambitgate_core::context::stamp_keys::{
        CHUNK_SHA256, CHUNK_SIGNATURE, CORPUS, METADATA_STAMP,
    };

    pub const PREFIX: &str = "ambitgate_";
    pub const SOURCE_ID: &str = "ambitgate_source_id";
    pub const SOURCE_CONTENT_SHA256: &str = "ambitgate_source_content_sha256";
    pub const CONTEXT_RELEASE_ID: &str = "ambitgate_context_release_id";
    /// See [`corpus_sample`](crate::index::corpus_sample).
    pub const CORPUS_SAMPLE: &str = "ambitgate_corpus_sample";
    /// In an export, the chunk's text, where the usual names would find none or the wrong one.
    pub const TEXT: &str = "ambitgate_text";
    /// What stores and frameworks call a chunk's text, best first.
    pub const TEXT_NAMES: [&str; 6] = [TEXT, "page_content", "document", "text", "content", "body"];

    /// The name that the gate's wire format has for a key.
    pub fn bare(key: &str) -> &str {
        key.strip_prefix(PREFIX).unwrap_or(key)
    }
}

/// One stored chunk. A part of the stamp that is absent, or is not text, is empty.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Chunk<'a> {
    /// The store's own id, by which a step names the chunk.
    pub id: &'a str,
    pub source_id: &'a str,
    pub source_content_sha256: &'a str,
    pub context_release_id: &'a str,
    pub chunk_sha256: &'a str,
    pub chunk_signature: &'a str,
    pub metadata_stamp: &'a str,
    pub corpus: &'a str,
    pub corpus_sample: &'a str,
    /// Left out if the stamp says nothing of it, or the store did not give it.
    pub text: Option<&'a str>,
    /// Another edition serves this chunk, and the filter of this one hides it. Only a store with
    /// a side table can say so.
    pub serves_another_edition: bool,
}

impl Chunk<'_> {
    /// Whether it fails to say which version of which source it came from.
    pub fn is_unstamped(&self) -> bool {
        self.source_id.is_empty() || self.source_content_sha256.is_empty()
    }

    /// Whether the stamp covers a text that is not there to be compared.
    pub fn is_unchecked(&self) -> bool {
        self.text.is_none() && !(self.chunk_sha256.is_empty() && self.chunk_signature.is_empty())
    }

    /// What the gate would hold against the text. Without one, the stamp's digest stands in.
    pub(super) fn text_fault(&self, check: &TextCheck) -> Option<TextFault> {
        let given = |value: &str| (!value.is_empty()).then(|| value.to_owned());
        let text_sha256 = self.text.map(Digest::of).or_else(|| self.chunk_sha256.parse().ok());
        let text = text_sha256.map(|text_sha256| ChunkText {
            chunk_id: self.id.into(),
            text_sha256,
            chunk_sha256: given(self.chunk_sha256),
            chunk_signature: given(self.chunk_signature),
            metadata_stamp_sha256: given(self.metadata_stamp).map(Digest::of),
        });
        check.fault(self.source_id, self.source_content_sha256, text.as_ref())
    }
}
