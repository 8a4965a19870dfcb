//! From a release's bytes to a release that can be enforced.

use std::path::Path;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use ambitgate_core::context::{FreshnessReport, Manifest, files as names, limits};
use ambitgate_core::text::quote;
use ambitgate_journal::Journal;
use ambitgate_signing::TextCheck;
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Anchor, TrustRecord};
use crate::source::trust::stored;
use crate::{Digest, Error, Result, Time, files};

const WORTH_A_THREAD: usize = 1 << 20;

/// The bytes of a release, not yet verified.
#[derive(Clone)]
pub struct ReleaseFiles {
    /// The bytes that were signed.
    pub manifest: Vec<u8>,
    /// The bundle.
    pub signature: Vec<u8>,
    /// Read from beside the manifest, if it is there.
    pub freshness_report: Option<Vec<u8>>,
}

impl ReleaseFiles {
    /// Reads the two files, and the report beside the manifest.
    pub fn read(manifest: &Path, signature: &Path) -> Result<Self> {
        if let Some(missing) = [manifest, signature].into_iter().find(|path| !path.is_file()) {
            let reason = match (missing.is_dir(), missing.exists()) {
                (true, _) => "is a folder, not a file",
                (false, true) => "is not a regular file",
                (false, false) => "no such file",
            };
            let help = match missing == manifest {
                true => "name a folder that `release build` wrote, or the manifest in it",
                false => {
                    "sign the release with `release sign` or cosign, or name its bundle with `--signature`"
                }
            };
            let error = Error::insufficient("artifact_missing", reason);
            return Err(error.about(files::shown(missing)).help(help));
        }
        let report = manifest.with_file_name(names::FRESHNESS_REPORT);
        let read = |path: &Path, limit, code: &'static str| {
            files::read(path, limit).map_err(|error| match &*error.code {
                "too_large" => Error::invalid(code, error),
                "file_missing" => Error::insufficient("artifact_missing", error),
                _ => Error::unavailable("artifact_unreadable", error),
            })
        };
        let report =
            report.is_file().then(|| read(&report, limits::MANIFEST_BYTES, "manifest_invalid"));
        Ok(Self {
            manifest: read(manifest, limits::MANIFEST_BYTES, "manifest_invalid")?,
            signature: read(signature, files::SMALL, "signature_invalid")?,
            freshness_report: report.transpose()?,
        })
    }

    /// The bytes that a record cites.
    pub(crate) fn stored(journal: &Journal, release: &ReleaseRef) -> Result<Self> {
        Ok(Self {
            manifest: stored(journal, release.manifest_sha256)?,
            signature: stored(journal, release.signature_sha256)?,
            freshness_report: None,
        })
    }

    /// Checks the signature, and only then parses the very bytes that it covers.
    pub fn verify(&self, anchor: &Anchor, timeout: Option<Duration>) -> Result<Release> {
        self.verify_for(None, anchor, timeout)
    }

    /// As [`Self::verify`]. A large manifest is written to `journal` while it is being parsed.
    pub(super) fn verify_for(
        &self,
        journal: Option<&Journal>,
        anchor: &Anchor,
        timeout: Option<Duration>,
    ) -> Result<Release> {
        let trust = anchor.trust()?;
        let started = Instant::now();
        let verified = trust.verify(&self.manifest, &self.signature).map_err(|error| {
            let hint = "if releases are signed offline, with no log, set AMBITGATE_KEY_ONLY=1";
            let only_the_log_fails = || {
                let key_only = Anchor { key: anchor.key.clone(), ..Anchor::default() }.trust();
                key_only.is_ok_and(|trust| trust.verify(&self.manifest, &self.signature).is_ok())
            };
            let help =
                if anchor.require_log && only_the_log_fails() { Some(hint) } else { error.help() };
            Error { help: help.map(Into::into), ..Error::invalid("signature_invalid", &error) }
        })?;
        if let Some(timeout) = timeout.filter(|timeout| started.elapsed() > *timeout) {
            let reason = format!("checking the signature took longer than {timeout:?}");
            return Err(Error::unavailable("verify_timeout", reason));
        }
        let manifest = thread::scope(|scope| {
            if let Some(journal) = journal.filter(|_| self.manifest.len() > WORTH_A_THREAD) {
                // Only a head start: `store` writes whatever is still missing, and reports failure.
                scope.spawn(|| journal.put_blob(verified.bytes(), verified.sha256()));
            }
            Manifest::parse(verified.bytes())
        });
        let manifest = manifest.map_err(|error| {
            Error::invalid("manifest_invalid", error).help("correct the manifest and sign it again")
        })?;
        let report = self.freshness_report.as_deref();
        Ok(Release {
            reference: ReleaseRef {
                release_id: manifest.release_id().into(),
                manifest_sha256: verified.sha256(),
                signature_sha256: Digest::of(&self.signature),
                trust: anchor.record()?,
            },
            built_at: report.and_then(|report| FreshnessReport::built_at(&manifest, report)),
            text_check: text_check(&manifest)?,
            manifest,
            expiries: OnceLock::new(),
        })
    }

    /// Stores everything that a record of `release` cites.
    pub(super) fn store(
        &self,
        journal: &Journal,
        release: &Release,
        anchor: &Anchor,
    ) -> Result<()> {
        journal.put_blob(&self.manifest, release.reference.manifest_sha256)?;
        let report = self.freshness_report.as_deref().filter(|_| release.built_at.is_some());
        let [key, root] = anchor.blobs()?;
        for bytes in
            [key.as_deref(), root.as_deref(), Some(&self.signature), report].into_iter().flatten()
        {
            journal.put_blob(bytes, Digest::of(bytes))?;
        }
        Ok(())
    }
}

pub(crate) fn text_check(manifest: &Manifest) -> Result<TextCheck> {
    TextCheck::of(manifest).map_err(|error| {
        Error::invalid("manifest_invalid", error)
            .about("the ingestion key")
            .help("build the release again with a public key from `release keygen`")
    })
}

/// A manifest whose signature was checked. Only [`ReleaseFiles::verify`] makes one.
#[derive(Debug)]
pub struct Release {
    manifest: Manifest,
    reference: ReleaseRef,
    text_check: TextCheck,
    built_at: Option<Time>,
    expiries: OnceLock<Vec<Time>>,
}

impl Release {
    /// Its sources.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// How records cite it.
    pub fn reference(&self) -> &ReleaseRef {
        &self.reference
    }

    /// The rule for a chunk's own text.
    pub fn text_check(&self) -> &TextCheck {
        &self.text_check
    }

    /// When it was built, if it came with our freshness report.
    pub fn built_at(&self) -> Option<Time> {
        self.built_at
    }

    /// Every source's expiry, earliest first.
    pub fn expiries(&self) -> &[Time] {
        self.expiries.get_or_init(|| {
            let mut all: Vec<_> = self.manifest.sources().map(|source| source.expires_at).collect();
            all.sort_unstable();
            all
        })
    }
}

/// How evidence names a release.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
#[display("{} (edition {manifest_sha256:.12})", quote(release_id))]
pub struct ReleaseRef {
    /// What an index was built for.
    pub release_id: String,
    /// The digest of the manifest, which names the edition.
    pub manifest_sha256: Digest,
    /// The digest of the bundle.
    pub signature_sha256: Digest,
    /// Whose signature was required.
    pub trust: TrustRecord,
}

impl ReleaseRef {
    pub(crate) fn blobs(&self) -> Vec<Digest> {
        let TrustRecord { key_sha256, trusted_root_sha256, .. } = self.trust;
        let all = [
            Some(self.manifest_sha256),
            Some(self.signature_sha256),
            key_sha256,
            trusted_root_sha256,
        ];
        all.into_iter().flatten().collect()
    }
}
