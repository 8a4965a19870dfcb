//! The flags that name a release and its signer.

use std::path::PathBuf;

use ambitgate::api::Backend;
use ambitgate::release::{Anchor, ReleaseSettings, TrustSettings, locate};
use ambitgate::{Error, Result};
use clap::Args;

use crate::Context;

// Whom to trust.
#[derive(Args, Clone)]
#[command(next_help_heading = "Trust")]
pub(crate) struct TrustArgs {
    /// The signer's public key. Without --trusted-root, no transparency log is checked
    #[arg(long, value_name = "PUB")]
    pub key: Option<PathBuf>,
    #[command(flatten)]
    pub sigstore: SigstoreArgs,
}

#[derive(Args, Clone)]
pub(crate) struct SigstoreArgs {
    /// The keyless signer's identity, instead of a key
    #[arg(long, value_name = "IDENTITY", requires = "certificate_oidc_issuer")]
    certificate_identity: Option<String>,
    /// The issuer of that identity
    #[arg(long, value_name = "URL", requires = "certificate_identity")]
    certificate_oidc_issuer: Option<String>,
    /// A Sigstore trusted root. With one, a transparency-log proof is required too
    #[arg(long, value_name = "FILE")]
    trusted_root: Option<PathBuf>,
}

impl SigstoreArgs {
    /// The holder of each of `keys`, and the keyless identity if there is one.
    pub fn signers(&self, keys: Vec<PathBuf>) -> impl Iterator<Item = TrustSettings> {
        let holder =
            |key| TrustSettings { identity: None, issuer: None, ..self.with_key(Some(key)) };
        keys.into_iter().map(holder).chain(Some(self.with_key(None)).filter(|it| !it.is_empty()))
    }

    pub fn with_key(&self, key: Option<PathBuf>) -> TrustSettings {
        TrustSettings {
            key,
            identity: self.certificate_identity.clone(),
            issuer: self.certificate_oidc_issuer.clone(),
            trusted_root: self.trusted_root.clone(),
            require_log: false,
        }
    }
}

impl TrustArgs {
    fn settings(&self) -> TrustSettings {
        self.sigstore.with_key(self.key.clone())
    }
}

// The release that a gate enforces: a corpus, files, or what the environment says.
#[derive(Args, Clone)]
#[command(next_help_heading = "Release")]
pub(crate) struct ReleaseArgs {
    /// Use this corpus's active release [default: default]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["manifest", "signature"])]
    pub corpus: Option<String>,
    /// Use this manifest, or release folder, instead [default: $CONTEXT_GOVERNANCE_MANIFEST]
    #[arg(long, value_name = "PATH")]
    pub manifest: Option<PathBuf>,
    /// Its bundle [default: $CONTEXT_GOVERNANCE_SIGNATURE, else manifest.sigstore.json beside it]
    #[arg(long, value_name = "FILE")]
    pub signature: Option<PathBuf>,
    #[command(flatten)]
    pub trust: TrustArgs,
}

impl ReleaseArgs {
    pub fn settings(&self) -> ReleaseSettings {
        self.given().or_environment()
    }

    /// A backend that enforces this release.
    pub fn backend(&self, context: &Context) -> Result<Backend> {
        let backend = context.backend_for(self.settings())?;
        let local = ReleaseSettings { corpus: None, ..self.given() } != ReleaseSettings::default();
        if local && matches!(backend, Backend::Remote(_)) {
            return Err(Error::invalid(
                "usage",
                "a server uses its own releases and its own trust",
            )
            .help("name one with --corpus, or drop --url to decide here"));
        }
        Ok(backend)
    }

    fn given(&self) -> ReleaseSettings {
        ReleaseSettings {
            corpus: self.corpus.clone(),
            manifest: self.manifest.clone(),
            signature: self.signature.clone(),
            trust: self.trust.settings(),
            verify_timeout: None,
        }
    }
}

// A release on disk, and its signer.
#[derive(Args, Clone)]
pub(crate) struct FolderArgs {
    #[command(flatten)]
    pub paths: PathArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

impl FolderArgs {
    pub fn anchor(&self) -> Result<Anchor> {
        self.trust.settings().or_environment().load()
    }
}

// A release on disk.
#[derive(Args, Clone)]
pub(crate) struct PathArgs {
    /// The folder that `release build` wrote
    #[arg(value_name = "OUT", required_unless_present = "manifest", conflicts_with = "manifest")]
    folder: Option<PathBuf>,
    /// The manifest or its folder, instead of OUT
    #[arg(long, value_name = "PATH")]
    manifest: Option<PathBuf>,
    /// Its bundle [default: manifest.sigstore.json beside it]
    #[arg(long, value_name = "FILE")]
    signature: Option<PathBuf>,
}

impl PathArgs {
    /// The manifest and its signature.
    pub fn files(&self) -> (PathBuf, PathBuf) {
        let given = self.folder.clone().or_else(|| self.manifest.clone()).unwrap_or_default();
        locate(&given, self.signature.as_deref())
    }
}
