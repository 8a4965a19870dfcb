//! The files and variables with which clients trust the proxy and use their stand-ins.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use ambitgate::Result;
use ambitgate::lease::Grant;
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::CertificateDer;

use super::interception::Interception;

const BUNDLE: &str = "ca-bundle.pem";
const KEY_STORE: &str = "ca-bundle.jks";
/// Most of these replace a client's own roots, so the bundle has this machine's too.
const BUNDLE_VARIABLES: [&str; 10] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];
/// GitHub's name for a token's user. GitLab and Gitea take any.
const GIT_USERNAME: &str = "x-access-token";

type Environment = BTreeMap<String, OsString>;

impl Interception {
    /// The proxy's authority and this machine's roots, as PEM.
    pub fn bundle(&self) -> String {
        let all = self.trusted().map(|certificate| Pem::new("CERTIFICATE", &certificate[..]));
        let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
        pem::encode_many_config(&Vec::from_iter(all), config)
    }

    /// The files that [`configure`](Self::configure) points to, by name. They hold no secret.
    pub fn files(&self) -> Vec<(String, Vec<u8>)> {
        vec![(BUNDLE.into(), self.bundle().into()), (KEY_STORE.into(), self.key_store())]
    }

    /// Gives a command its stand-ins, and points it to the files in `directory`.
    pub fn configure(
        &self,
        environment: &mut Environment,
        grant: &Grant,
        directory: &Path,
    ) -> Result<()> {
        environment
            .extend(BUNDLE_VARIABLES.map(|name| (name.into(), directory.join(BUNDLE).into())));
        let key_store = directory.join(KEY_STORE);
        let java = environment.entry("JAVA_TOOL_OPTIONS".into()).or_default();
        java.push(if java.is_empty() { "" } else { " " });
        java.push(format!("-Djavax.net.ssl.trustStore=\"{}\"", key_store.display()));

        let mut authenticated = Vec::new();
        for held in self.vault.held_by(grant) {
            // `--env` may have passed the secret on, under this name or another.
            let secret = held.secret(grant)?;
            for value in environment.values_mut() {
                if let Some(text) = value.to_str().filter(|text| text.contains(secret.expose())) {
                    *value = text.replace(secret.expose(), &held.stand_in).into();
                }
            }
            environment.insert(held.credential.env.clone(), held.stand_in.as_str().into());

            let username = held.credential.username.as_deref().unwrap_or(GIT_USERNAME);
            let basic = BASE64_STANDARD.encode(format!("{username}:{}", held.stand_in));
            for host in held.credential.hosts.iter().filter(|_| held.credential.meter.is_none()) {
                if !authenticated.contains(host) {
                    authenticated.push(host.clone());
                    let header = format!("Authorization: Basic {basic}");
                    for url in urls(host, grant) {
                        add_git_setting(environment, format!("http.{url}.extraHeader"), &header);
                    }
                }
            }
        }
        Ok(())
    }

    fn trusted(&self) -> impl Iterator<Item = &CertificateDer<'static>> {
        [self.authority.certificate()].into_iter().chain(&self.roots)
    }

    /// The JVM reads no PEM. This is its JKS format, with the usual password.
    fn key_store(&self) -> Vec<u8> {
        const MAGIC: u32 = 0xfeed_feed;
        const VERSION: u32 = 2;
        const TRUSTED_CERTIFICATE: u32 = 2;
        let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let count = self.trusted().count() as u32;
        let mut store = [MAGIC, VERSION, count].map(u32::to_be_bytes).concat();
        for (index, certificate) in self.trusted().enumerate() {
            store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
            store.extend(text(&index.to_string()));
            // The time at which it was added.
            store.extend(0u64.to_be_bytes());
            store.extend(text("X.509"));
            store.extend((certificate.len() as u32).to_be_bytes());
            store.extend(&certificate[..]);
        }
        let password: Vec<_> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
        let checked = [&password, &b"Mighty Aphrodite"[..], &store].concat();
        store.extend(digest(&SHA1_FOR_LEGACY_USE_ONLY, &checked).as_ref());
        store
    }
}

/// Git matches a URL's port exactly, so each that is open for HTTPS is named.
fn urls(host: &str, grant: &Grant) -> Vec<String> {
    let policy = grant.policy();
    let providers = policy.providers.iter().filter(|provider| provider.host().as_str() == host);
    let ports = policy.egress.ports.iter().filter(|port| ![22, 80].contains(*port));
    let urls = ports.map(|port| format!("https://{host}:{port}"));
    let mut urls: Vec<_> =
        urls.chain(providers.filter(|it| it.port() != 443).map(|it| it.to_string())).collect();
    urls.sort();
    urls.dedup();
    urls
}

/// A credential helper would need a shell, which a lease may not grant.
fn add_git_setting(environment: &mut Environment, key: String, value: &str) {
    let count = environment.get("GIT_CONFIG_COUNT").and_then(|it| it.to_str()?.parse::<u16>().ok());
    let index = u32::from(count.unwrap_or(0));
    environment.insert(format!("GIT_CONFIG_KEY_{index}"), key.into());
    environment.insert(format!("GIT_CONFIG_VALUE_{index}"), value.into());
    environment.insert("GIT_CONFIG_COUNT".into(), (index + 1).to_string().into());
}
