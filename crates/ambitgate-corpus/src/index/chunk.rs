//! A chunk as a store holds it.

/// The metadata keys of a stamp. They carry a prefix because frameworks overwrite `source_id`.
pub mod keys {
    pub const PREFIX: &str = "ambitgate_";
    pub const SOURCE_ID: &str = "ambitgate_source_id";
    pub const SOURCE_CONTENT_SHA256: &str = "ambitgate_source_content_sha256";
    pub const CONTEXT_RELEASE_ID: &str = "ambitgate_context_release_id";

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
    /// Another release serves this chunk, and the filter of this one hides it. Only a store with
    /// a side table can say so.
    pub serves_another_release: bool,
}

impl Chunk<'_> {
    /// Whether it fails to say which version of which source it came from.
    pub fn is_unstamped(&self) -> bool {
        self.source_id.is_empty() || self.source_content_sha256.is_empty()
    }
}
