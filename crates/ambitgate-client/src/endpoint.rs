//! Where a server is, and how it is reached.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, iter};

use ambitgate::{Error, Result, files};
use ambitgate_core::text::Printable;
use reqwest::blocking::Client as Pool;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject as _;
use rustls::{ClientConfig, RootCertStore};
use url::{Host, Url};

use crate::settings::invalid;

pub(crate) struct Endpoint {
    url: Url,
    socket: Option<PathBuf>,
    tls: ClientConfig,
}

/// The socket that `unix:PATH` names.
pub fn socket_path(url: &str) -> Option<PathBuf> {
    let path = url.strip_prefix("unix://").or_else(|| url.strip_prefix("unix:"))?;
    std::path::absolute(path).ok()
}

/// The certificates in a PEM file.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = files::read_text(path, files::SMALL)?;
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    let invalid =
        || Error::invalid("tls_invalid", "is not a PEM certificate").about(files::shown(path));
    all.ok().filter(|all| !all.is_empty()).ok_or_else(invalid)
}

impl Endpoint {
    pub fn new(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let socket = socket_path(url.trim());
        let url = parse(if socket.is_some() { "http://localhost" } else { url })?;
        // Reading the system's certificates would take longer than a whole plain call.
        let roots = if url.scheme() == "https" { roots(ca_file)? } else { RootCertStore::empty() };
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| invalid(&error.to_string()))?;
        Ok(Self { url, socket, tls: tls.with_root_certificates(roots).with_no_client_auth() })
    }

    pub fn route(&self, operation: &str) -> String {
        format!("{}/v1/{operation}", self.url.as_str().trim_end_matches('/'))
    }

    /// A new, empty pool of connections.
    pub fn pool(&self, connect_timeout: Duration) -> Result<Pool> {
        let mut builder = Pool::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .user_agent(concat!("ambitgate/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(connect_timeout)
            .pool_idle_timeout(Duration::from_secs(15))
            .tls_backend_preconfigured(self.tls.clone());
        if !may_use_proxy(&self.url) {
            builder = builder.no_proxy();
        }
        if let Some(path) = &self.socket {
            builder = builder.unix_socket(path.clone());
        }
        builder.build().map_err(|error| self.failure(&error))
    }

    pub fn failure(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let cause = iter::successors(Some(error), |it| it.source()).last().unwrap_or(error);
        let (code, reason) = match cause.to_string() {
            reason if reason.contains("timed out") || reason.contains("deadline") => {
                ("server_timeout", "no answer came in time".into())
            }
            reason => ("server_unreachable", reason),
        };
        let help = match code {
            "server_timeout" => "the call may still take effect; AMBITGATE_TIMEOUT allows longer",
            _ if reason.contains("CaUsedAsEndEntity") => {
                "the server's certificate is marked as a CA's; make it with basicConstraints=CA:FALSE"
            }
            _ if reason.contains("InvalidContentType") => "it does not speak TLS; try http://",
            _ if reason.contains("certificate") => "AMBITGATE_CA_FILE names the CA to trust",
            // This is how a TLS alert reads as HTTP.
            _ if reason.contains("invalid HTTP version") => "it may speak only TLS; try https://",
            _ => {
                "check that `ambitgate serve` is running there; to use this machine's home, unset AMBITGATE_URL and give no URL"
            }
        };
        Error::unavailable(code, reason).about(self).help(help)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.socket {
            Some(path) => write!(f, "unix:{}", Printable(&path.to_string_lossy())),
            None => self.url.as_str().trim_end_matches('/').fmt(f),
        }
    }
}

/// The messages leave the URL out, in case a secret was put in it.
fn parse(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        invalid("the server's URL is not http://HOST:PORT, https://HOST:PORT or unix:PATH")
    })?;
    let has_user = !url.username().is_empty() || url.password().is_some();
    if has_user || url.query().is_some() || url.fragment().is_some() {
        return Err(invalid("the server's URL cannot have a user, a password or a query")
            .help("give the token in AMBITGATE_TOKEN"));
    }
    Ok(url)
}

/// A proxy could read the token of a plain call, and its loopback is not ours.
fn may_use_proxy(url: &Url) -> bool {
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => {
            address.to_canonical().is_loopback() || address.is_unspecified()
        }
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        None => true,
    };
    url.scheme() == "https" && !is_local
}

fn roots(ca_file: Option<&Path>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    let system = || Ok(rustls_native_certs::load_native_certs().certs);
    roots.add_parsable_certificates(ca_file.map_or_else(system, certificates)?);
    // A minimal container has no store of its own.
    if roots.is_empty() && ca_file.is_none() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tls_to_another_machine_may_pass_a_proxy() {
        let may = |url| may_use_proxy(&parse(url).unwrap());
        assert!(may("https://gate.example.com") && may("https://localhost.example.com"));
        for direct in [
            "http://gate.example.com",
            "https://127.0.0.1:1",
            "https://127.9:1",
            "https://LOCALHOST.:1",
            "https://gate.localhost",
            "https://[::1]:1",
            "https://[::ffff:127.0.0.1]:1",
        ] {
            assert!(!may(direct), "{direct}");
        }
    }
}
