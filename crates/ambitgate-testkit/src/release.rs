//! Signed releases and candidates for them, made without the product's own builder.

use std::fs;
use std::path::{Path, PathBuf};

use ambitgate_core::Digest;
use ambitgate_signing::SigningKey;
use serde_json::{Value, json};

pub const FRESH: &str = "2999-01-01T00:00:00Z";
pub const STALE: &str = "2001-01-01T00:00:00Z";

/// A manifest of `(source_id, expires_at)`, given in order. Each source's content is its id.
pub fn manifest(release_id: &str, sources: &[(&str, &str)]) -> Value {
    let state = |(id, expiry): &(&str, &str)| json!({"source_id": id, "content_sha256": Digest::of(id), "expires_at": expiry});
    json!({
        "schema_version": "aidefend.context-governance-release.v1",
        "release_id": release_id,
        "sources_sha256": Digest::of("sources"),
        "freshness_report_sha256": Digest::of("report"),
        "precedence_policy_sha256": Digest::of("policy"),
        "source_count": sources.len(),
        "source_states": sources.iter().map(state).collect::<Vec<_>>(),
    })
}

/// The first chunk, `SOURCE#0`, of a source in a [`manifest`].
pub fn candidate(release_id: &str, source_id: &str) -> Value {
    json!({
        "chunk_id": format!("{source_id}#0"),
        "source_id": source_id,
        "source_content_sha256": Digest::of(source_id),
        "context_release_id": release_id,
    })
}

/// A release key.
pub struct Signer {
    key: SigningKey,
    pub public_key: PathBuf,
}

impl Signer {
    /// Makes a key, and writes its public half to `public_key`.
    pub fn new(public_key: PathBuf) -> Self {
        let key = SigningKey::generate().unwrap();
        fs::write(&public_key, key.public_key().to_pem()).unwrap();
        Self { key, public_key }
    }

    /// Writes these very bytes as `manifest.json` in `folder`, with their signature.
    pub fn publish(&self, folder: &Path, manifest: impl AsRef<[u8]>) {
        fs::create_dir_all(folder).unwrap();
        let signature = self.key.sign(manifest.as_ref()).unwrap();
        fs::write(folder.join("manifest.json"), manifest).unwrap();
        fs::write(folder.join("manifest.sigstore.json"), signature).unwrap();
    }

    /// As [`Self::publish`], with a freshness report that says when the release was built.
    pub fn publish_dated(&self, folder: &Path, mut manifest: Value, built_at: &str) {
        let report =
            json!({"schema_version": "ambitgate.freshness-report.v1", "built_at": built_at});
        manifest["freshness_report_sha256"] = json!(Digest::of(report.to_string()));
        self.publish(folder, manifest.to_string());
        fs::write(folder.join("freshness-report.json"), report.to_string()).unwrap();
    }
}
