//! The context gate: a release's manifest, a request's candidates, and the decision on them.

mod candidates;
mod decision;
mod manifest;
mod rows;
mod screen;
mod sources;
mod text;

pub use candidates::{Candidate, Candidates, GateInput};
pub use decision::{Denial, Reason, Reasons};
pub use manifest::{FreshnessReport, INGESTION_KEY_PREFIX, Manifest, ManifestHeader};
pub use screen::{Screen, StoredChunk};
pub use sources::{SourceDigest, SourceState};
pub use text::{ChunkText, TextFault, stamp_keys};

/// The files of a release folder.
pub mod files {
    pub const MANIFEST: &str = "manifest.json";
    pub const SIGNATURE: &str = "manifest.sigstore.json";
    pub const SOURCES: &str = "sources.json";
    pub const FRESHNESS_REPORT: &str = "freshness-report.json";
    pub const PRECEDENCE_POLICY: &str = "precedence-policy.json";
}

/// Input beyond these is refused.
pub mod limits {
    pub const MANIFEST_BYTES: u64 = 1 << 30;
    pub const SOURCES: usize = 5_000_000;
    pub const REQUEST_BYTES: u64 = 64 << 20;
    pub const CANDIDATES: usize = 100_000;
    /// Any one id, or a candidate's digest.
    pub const VALUE_BYTES: usize = 4096;
}
