//! Which release a gate enforces, and whose signature it must have.

pub mod trust;

use std::path::{Path, PathBuf};
use std::time::Duration;

use ambitgate_core::context::files;
use ambitgate_core::text::quote;
use ambitgate_signing::KeyError;

use crate::source::trust::{Anchor, TrustSettings, variable};
use crate::{Error, Result};

/// The corpus that is meant when none is named.
pub const DEFAULT_CORPUS: &str = "default";

/// Either a `corpus`, whose active release is in the journal, or a `manifest` and `signature` on
/// disk. With neither, it is [`DEFAULT_CORPUS`].
///
/// A mistake here is not an error until it is used, so that the gate can record the refusal.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReleaseSettings {
    /// A name that was given to `release activate`.
    pub corpus: Option<String>,
    /// The manifest, or its folder.
    pub manifest: Option<PathBuf>,
    /// Defaults to `manifest.sigstore.json` beside the manifest.
    pub signature: Option<PathBuf>,
    /// Required for files. For a corpus it replaces the signer that was named at activation.
    pub trust: TrustSettings,
    /// The most that checking a signature may take, in seconds.
    pub verify_timeout: Option<f64>,
}

impl ReleaseSettings {
    /// The active release of the corpus `name`.
    pub fn corpus(name: impl Into<String>) -> Self {
        Self { corpus: Some(name.into()), ..Self::default() }
    }

    /// A folder that `release build` wrote, signed by the holder of the public `key`.
    pub fn folder(folder: impl AsRef<Path>, key: impl Into<PathBuf>) -> Self {
        Self {
            manifest: Some(folder.as_ref().join(files::MANIFEST)),
            trust: TrustSettings { key: Some(key.into()), ..TrustSettings::default() },
            ..Self::default()
        }
    }

    /// Fills what was not given from the `CONTEXT_GOVERNANCE_*` variables.
    #[must_use]
    pub fn or_environment(mut self) -> Self {
        if self.corpus.is_none() {
            self.manifest = self.manifest.or_else(|| variable("CONTEXT_GOVERNANCE_MANIFEST"));
            self.signature = self.signature.or_else(|| variable("CONTEXT_GOVERNANCE_SIGNATURE"));
        }
        self.trust = self.trust.or_environment();
        self.verify_timeout = self.verify_timeout.or_else(|| {
            let seconds = variable("VERIFIED_CONTEXT_GOVERNANCE_VERIFY_TIMEOUT_SECONDS")?;
            Some(seconds.to_string_lossy().trim().parse().unwrap_or(f64::NAN))
        });
        self
    }

    /// Fixes relative paths now, so that a later change of directory cannot change the release.
    pub(crate) fn anchored(mut self) -> Self {
        let Self { manifest, signature, trust, .. } = &mut self;
        for path in [manifest, signature, &mut trust.key, &mut trust.trusted_root] {
            let is_file =
                |path: &&mut PathBuf| KeyError::for_remote(&path.to_string_lossy()).is_none();
            if let Some(path) = path.as_mut().filter(is_file) {
                *path = absolute(path);
            }
        }
        self
    }

    /// What to load. A `corpus` named by the request comes before these settings.
    pub(crate) fn source(&self, corpus: Option<&str>) -> Result<Source> {
        let timeout = self.verify_timeout.map(timeout).transpose()?;
        let trust = Signer::Configured(self.trust.clone());
        let place = match (corpus, self.corpus.as_deref(), &self.manifest) {
            (None, Some(_), Some(_)) => {
                return Err(invalid("give a corpus or a manifest, not both"));
            }
            (None, None, Some(manifest)) => {
                let (manifest, signature) = locate(manifest, self.signature.as_deref());
                Place::Files { manifest, signature }
            }
            (None, None, None) if self.signature.is_some() => {
                return Err(invalid("a signature was given without its manifest"));
            }
            _ => {
                let name = corpus.or(self.corpus.as_deref()).unwrap_or(DEFAULT_CORPUS);
                Place::Corpus(corpus_name(name)?)
            }
        };
        Ok(Source { place, trust, timeout })
    }
}

/// The manifest and the signature of a release that is named by its folder or by its manifest.
pub fn locate(release: &Path, signature: Option<&Path>) -> (PathBuf, PathBuf) {
    let manifest = if release.is_dir() { release.join(files::MANIFEST) } else { release.into() };
    let signature = signature.map_or_else(|| manifest.with_file_name(files::SIGNATURE), Into::into);
    (manifest, signature)
}

/// Checked settings, which also key the cache of verified releases.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub place: Place,
    pub trust: Signer,
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Corpus(String),
    Files { manifest: PathBuf, signature: PathBuf },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Signer {
    Configured(TrustSettings),
    /// The signer of an earlier decision, for an assembly by a process that has no settings.
    Recalled(Anchor),
}

impl Source {
    /// The name under which the journal remembers this source's releases.
    pub fn corpus(&self) -> String {
        match &self.place {
            Place::Corpus(name) => name.clone(),
            Place::Files { manifest, .. } => manifest.to_string_lossy().into_owned(),
        }
    }
}

/// Without resolving links: a link that is moved to each new release stays one corpus.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// A name is never a path, so a caller cannot reach files through one.
pub(crate) fn corpus_name(name: &str) -> Result<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=128).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(name.into());
    }
    Err(Error::invalid("corpus_invalid", format!("{} is not the name of a corpus", quote(name)))
        .help("use up to 128 letters, digits, `.`, `_` and `-`"))
}

fn timeout(seconds: f64) -> Result<Duration> {
    if seconds.is_finite() && seconds > 0.0 {
        return Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
    }
    Err(invalid("the verification timeout must be a finite, positive number of seconds")
        .help("check VERIFIED_CONTEXT_GOVERNANCE_VERIFY_TIMEOUT_SECONDS"))
}

fn invalid(reason: &str) -> Error {
    Error::invalid("settings_invalid", reason)
}
