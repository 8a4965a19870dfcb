//! Audit, sync and filter, on exports and on a real PostgreSQL.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod export;
mod filter;
mod pgvector;
mod plan;
mod text;

use ambitgate_core::context::{Manifest, ManifestHeader, SourceState};
use ambitgate_core::{Digest, Time};
use ambitgate_corpus::index::ManifestRef;

const FRESH: &str = "2999-01-01T00:00:00Z";
const EXPIRED: &str = "2020-01-01T00:00:00Z";

fn now() -> Time {
    "2026-01-01T00:00:00Z".parse().unwrap()
}

fn digest(text: &str) -> String {
    Digest::of(text).to_string()
}

/// A release of sources given as id, text and expiry.
fn release(release_id: &str, sources: &[(&str, &str, &str)]) -> ManifestRef<'static> {
    keyed_release(release_id, None, sources)
}

fn keyed_release(
    release_id: &str,
    ingestion_key: Option<&[u8]>,
    sources: &[(&str, &str, &str)],
) -> ManifestRef<'static> {
    let mut sources = sources.to_vec();
    sources.sort_unstable();
    let none = Digest::of("");
    let header = ManifestHeader {
        release_id: release_id.into(),
        sources_sha256: none,
        freshness_report_sha256: none,
        precedence_policy_sha256: none,
    };
    let states = sources.iter().map(|(source_id, text, expiry)| SourceState {
        source_id,
        content_sha256: Digest::of(text).into(),
        expires_at: expiry.parse().unwrap(),
    });
    let bytes = Manifest::render_with_key(&header, ingestion_key, states);
    let manifest = Box::leak(Box::new(Manifest::parse(&bytes).unwrap()));
    ManifestRef::new(manifest, Digest::of(bytes))
}
