//! How a release is named: by an id that lasts, and by the digest of each edition's manifest.

use std::str::FromStr;

use ambitgate_core::Digest;
use ambitgate_core::context::limits;
use ambitgate_core::text::Printable;
use derive_more::Display;
use serde::Serialize;

/// What an index was built for. Every chunk carries it, so it outlasts each build.
#[derive(Debug, Clone, PartialEq, Eq, serde_with::DeserializeFromStr)]
pub struct ReleaseId(String);

impl ReleaseId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for ReleaseId {
    fn default() -> Self {
        Self("main".into())
    }
}

impl FromStr for ReleaseId {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        // Ids compare exactly, so a character that nobody can see would deny every chunk.
        if id.trim() != id || Printable(id).to_string() != id {
            return Err("a release id has no control characters, and no space at either end".into());
        }
        match id.len() {
            1..=limits::VALUE_BYTES => Ok(Self(id.into())),
            _ => Err(format!("a release id has 1 to {} bytes", limits::VALUE_BYTES)),
        }
    }
}

/// One build of a release. It is shown as `main (edition 3fa94c1b22de)`, and is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Display)]
#[display("{} (edition {manifest_sha256:.12})", Printable(release_id))]
pub struct Edition {
    pub release_id: String,
    pub manifest_sha256: Digest,
}

impl Edition {
    pub(crate) fn of(release_id: &str, manifest: &[u8]) -> Self {
        Self { release_id: release_id.into(), manifest_sha256: Digest::of(manifest) }
    }
}
