//! Where calls go: the constructor's arguments, then the environment.

use std::env;
use std::path::PathBuf;

use ambitgate::api::Backend;
use ambitgate::release::{ReleaseSettings, TrustSettings};
use ambitgate::{Engine, Error, Home, Result};
use ambitgate_client::ClientSettings;
use pyo3::prelude::*;

/// The keywords that name a signer.
#[derive(Default, FromPyObject)]
#[pyo3(from_item_all)]
pub struct Signer {
    key: Option<PathBuf>,
    certificate_identity: Option<String>,
    certificate_oidc_issuer: Option<String>,
    trusted_root: Option<PathBuf>,
}

impl From<Signer> for TrustSettings {
    fn from(signer: Signer) -> Self {
        Self {
            key: signer.key,
            identity: signer.certificate_identity,
            issuer: signer.certificate_oidc_issuer,
            trusted_root: signer.trusted_root,
            require_log: false,
        }
    }
}

/// The keywords of `Gate`.
#[derive(Default, FromPyObject)]
#[pyo3(from_item_all)]
pub struct Given {
    manifest: Option<PathBuf>,
    signature: Option<PathBuf>,
    signer: Signer,
    corpus: Option<String>,
    home: Option<PathBuf>,
    store: Option<String>,
    url: Option<String>,
    token: Option<String>,
}

/// All that it takes to open a backend, again if need be.
#[derive(PartialEq)]
pub struct Settings {
    url: Option<String>,
    token: Option<String>,
    home: Result<Home>,
    store: Option<String>,
    pub release: ReleaseSettings,
    /// A keyword was given that a server would have to ignore.
    needs_engine: bool,
}

impl Settings {
    pub fn new(given: Given) -> Self {
        let Given { manifest, signature, signer, corpus, home, store, url, token } = given;
        let release = ReleaseSettings {
            manifest,
            signature,
            trust: signer.into(),
            ..ReleaseSettings::default()
        };
        let needs_engine =
            release != ReleaseSettings::default() || home.is_some() || store.is_some();
        let mut release = ReleaseSettings { corpus, ..release }.or_environment();
        let ReleaseSettings { manifest, signature, trust, .. } = &mut release;
        for path in [manifest, signature, &mut trust.key, &mut trust.trusted_root] {
            *path = path.take().map(anchored);
        }
        Self {
            url: url.or_else(|| env::var("AMBITGATE_URL").ok()).filter(|url| !url.is_empty()),
            token: token.or_else(|| env::var("AMBITGATE_TOKEN").ok().filter(|it| !it.is_empty())),
            home: Home::locate(home.as_deref()),
            store: store.or_else(|| env::var("AMBITGATE_STORE").ok()).filter(|it| !it.is_empty()),
            release,
            needs_engine,
        }
    }

    pub fn open(&self) -> Result<Backend> {
        let client = ClientSettings { token: self.token.clone(), ..ClientSettings::default() };
        match ambitgate_client::locate(self.url.as_deref(), client)? {
            Some(_) if self.needs_engine => Err(Error::invalid(
                "settings_invalid",
                "a server uses its own journal, releases and trust",
            )
            .help("name a release with `corpus=`, or drop `url=` and AMBITGATE_URL")),
            Some(remote) => Ok(remote),
            None => {
                let engine = Engine::open_store(self.home.clone()?, self.store.as_deref())?;
                Ok(engine.with_release(self.release.clone()).into())
            }
        }
    }
}

/// A forked child opens these files again, perhaps from another directory.
fn anchored(path: PathBuf) -> PathBuf {
    let is_uri = path.to_string_lossy().contains("://");
    if is_uri { path } else { std::path::absolute(&path).unwrap_or(path) }
}
