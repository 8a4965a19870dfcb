//! Whom a release must be signed by: as settings, as a value that travels, and as evidence.

use std::fmt;
use std::path::{Path, PathBuf};

use ambitgate_core::text::quote;
use ambitgate_journal::Journal;
use ambitgate_signing::{KeyError, PublicKey, Trust, TrustedRoot};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Error, Home, Result, files};

/// Trust as the user gives it: a key or a keyless identity, and perhaps a trusted root.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct TrustSettings {
    /// The signer's public key.
    pub key: Option<PathBuf>,
    /// The certificate identity of a keyless signer.
    pub identity: Option<String>,
    /// The OIDC issuer of a keyless signer.
    pub issuer: Option<String>,
    /// With one, a transparency-log proof is required too.
    pub trusted_root: Option<PathBuf>,
    /// Require a log proof even with no `trusted_root`, against Sigstore's public root.
    pub require_log: bool,
}

impl TrustSettings {
    /// Fills what was not given from the environment.
    ///
    /// `CONTEXT_GOVERNANCE_VERIFY_KEY` requires a log proof, as `cosign verify-blob` does, unless
    /// `AMBITGATE_KEY_ONLY` is 1.
    #[must_use]
    pub fn or_environment(mut self) -> Self {
        let key_only = variable("AMBITGATE_KEY_ONLY").is_some_and(|value| value == Path::new("1"));
        if self.is_empty() {
            self.key = variable("CONTEXT_GOVERNANCE_VERIFY_KEY");
            self.require_log |= !key_only;
        }
        if self.trusted_root.is_none() && !(key_only && self.identity.is_none()) {
            self.trusted_root = variable("AMBITGATE_TRUSTED_ROOT");
        }
        self
    }

    /// Whether no signer is named.
    pub fn is_empty(&self) -> bool {
        self.key.is_none() && self.identity.is_none() && self.issuer.is_none()
    }

    /// Reads the files that these settings name.
    pub fn load(&self) -> Result<Anchor> {
        let read = |path: &PathBuf| {
            if let Some(remote) = KeyError::for_remote(&path.to_string_lossy()) {
                return Err(unusable(remote));
            }
            files::read_text(path, files::SMALL).map_err(|error| invalid(error.reason))
        };
        let anchor = Anchor {
            key: self.key.as_ref().map(read).transpose()?,
            identity: self.identity.clone(),
            issuer: self.issuer.clone(),
            trusted_root: self.trusted_root.as_ref().map(read).transpose()?,
            require_log: self.require_log,
        };
        // Checked here as well, where the message can name the file.
        if let Some((pem, path)) = anchor.key.as_ref().zip(self.key.as_ref()) {
            public_key(pem).map_err(|error| error.about(files::shown(path)))?;
        }
        Ok(anchor)
    }
}

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A signer to trust, complete in itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Anchor {
    /// A public key in PEM.
    pub key: Option<String>,
    /// With `issuer`, the keyless identity to trust instead of a key.
    pub identity: Option<String>,
    /// The OIDC issuer of a keyless signer.
    pub issuer: Option<String>,
    /// The text of a Sigstore trusted root. With one, a transparency-log proof is required too.
    pub trusted_root: Option<String>,
    /// Require a log proof even with no `trusted_root`, against Sigstore's public root.
    pub require_log: bool,
}

impl Anchor {
    pub(crate) fn trust(&self) -> Result<Trust> {
        let root = || {
            let given =
                self.trusted_root.as_ref().map(|json| TrustedRoot::from_json(json.as_bytes()));
            given.unwrap_or_else(TrustedRoot::public_good).map_err(unusable)
        };
        match (&self.key, self.identity.clone(), self.issuer.clone()) {
            (Some(pem), None, None) => match self.mode() {
                TrustMode::KeyOnly => Ok(Trust::Key(public_key(pem)?)),
                _ => Ok(Trust::LoggedKey { key: public_key(pem)?, root: root()? }),
            },
            (None, Some(identity), Some(issuer)) => {
                Ok(Trust::Keyless { identity, issuer, root: root()? })
            }
            _ => Err(invalid("exactly one signer must be named").help(
                "give its public key (the `.pub` file), \
                 or both a certificate identity and a certificate OIDC issuer",
            )),
        }
    }

    fn mode(&self) -> TrustMode {
        match (&self.key, self.require_log || self.trusted_root.is_some()) {
            (None, _) => TrustMode::Keyless,
            (Some(_), true) => TrustMode::LoggedKey,
            (Some(_), false) => TrustMode::KeyOnly,
        }
    }

    pub(crate) fn record(&self) -> Result<TrustRecord> {
        let [key_sha256, trusted_root_sha256] = self.blobs()?.map(|blob| blob.map(Digest::of));
        let (identity, issuer) = (self.identity.clone(), self.issuer.clone());
        Ok(TrustRecord { mode: self.mode(), key_sha256, identity, issuer, trusted_root_sha256 })
    }

    /// The key and the trusted root, as the journal stores them.
    pub(crate) fn blobs(&self) -> Result<[Option<Vec<u8>>; 2]> {
        let key = self.key.as_deref().map(public_key).transpose()?;
        Ok([key.map(|key| key.to_der().into()), self.trusted_root.clone().map(Into::into)])
    }

    /// Keeps this anchor in the home, as configuration that a replay may rely on.
    pub(crate) fn pin(&self, home: &Home) -> Result<()> {
        let json = crate::error::encode(self)?;
        let path = home.trust_folder().join(format!("{:.16}.json", Digest::of(&json)));
        if path.exists() { Ok(()) } else { files::replace(&path, &json) }
    }

    pub(crate) fn pinned(home: &Home) -> Result<Vec<Self>> {
        let paths =
            home.trust_folder().read_dir().into_iter().flatten().flatten().map(|e| e.path());
        let read = |path: PathBuf| {
            serde_json::from_str(&files::read_text(&path, 2 * files::SMALL)?)
                .map_err(|error| invalid(error).about(files::shown(&path)))
        };
        paths.filter(|path| path.extension().is_some_and(|it| it == "json")).map(read).collect()
    }
}

/// Which check a release passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrustMode {
    /// A pinned key, with no transparency log.
    KeyOnly,
    /// A pinned key and a transparency-log proof.
    LoggedKey,
    /// A certificate for an identity, and a transparency-log proof.
    Keyless,
}

/// What evidence says about the trust that applied. Keys and roots are stored once, by digest.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TrustRecord {
    /// What kind of signer it was.
    pub mode: TrustMode,
    /// The key's fingerprint: the digest of its SPKI encoding.
    pub key_sha256: Option<Digest>,
    /// The certificate identity of a keyless signer.
    pub identity: Option<String>,
    /// The OIDC issuer of a keyless signer.
    pub issuer: Option<String>,
    /// Absent when no log was checked, or when the built-in public root was used.
    pub trusted_root_sha256: Option<Digest>,
}

impl TrustRecord {
    /// The anchor that this record describes. For the gate only: a replay never trusts evidence.
    pub(crate) fn restore(&self, journal: &Journal) -> Result<Anchor> {
        let key = |digest| PublicKey::from_spki(&stored(journal, digest)?).map_err(unusable);
        let text = |digest| String::from_utf8(stored(journal, digest)?).map_err(invalid);
        Ok(Anchor {
            key: self.key_sha256.map(key).transpose()?.map(|key| key.to_pem()),
            identity: self.identity.clone(),
            issuer: self.issuer.clone(),
            trusted_root: self.trusted_root_sha256.map(text).transpose()?,
            require_log: self.mode != TrustMode::KeyOnly,
        })
    }
}

impl fmt::Display for TrustRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.key_sha256, &self.identity) {
            (Some(key), _) => write!(f, "key {key:.12}")?,
            (None, identity) => f.write_str(&quote(identity.as_deref().unwrap_or_default()))?,
        }
        f.write_str(if self.mode == TrustMode::KeyOnly { "" } else { ", with a log proof" })
    }
}

fn public_key(pem: &str) -> Result<PublicKey> {
    PublicKey::from_pem(pem.as_bytes()).map_err(unusable)
}

fn unusable(error: KeyError) -> Error {
    Error { help: error.help().map(Into::into), ..invalid(&error) }
}

fn invalid(reason: impl fmt::Display) -> Error {
    Error::invalid("trust_invalid", reason)
}

/// A document that a record cites.
pub(crate) fn stored(journal: &Journal, digest: Digest) -> Result<Vec<u8>> {
    journal.read(|snapshot| snapshot.blob(digest))?.ok_or_else(|| {
        Error::insufficient("artifact_missing", format!("the journal lacks the document {digest}"))
            .help("run `journal verify`")
    })
}
