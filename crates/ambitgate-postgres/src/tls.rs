//! The `ssl*` settings: whether to use TLS, what to check, and with which files.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ambitgate_core::text::Printable;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio_postgres::config::SslMode;

use crate::server::Server;
use crate::settings::Settings;
use crate::verifier::Verifier;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    // libpq's checks no name, and often nothing. Whoever sits in between could hide a revocation.
    ("require", Mode::VerifyFull),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

pub struct Tls {
    /// For a server on this machine, and for any other.
    modes: [Mode; 2],
    /// Without a file, the roots are the system's.
    roots: Option<PathBuf>,
    revoked: Option<PathBuf>,
    certificate_and_key: Option<(PathBuf, PathBuf)>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

impl Tls {
    pub fn of(settings: &Settings) -> Result<Self, String> {
        let named = |keyword| settings.get(keyword).map(PathBuf::from);
        let file = |keyword, usual: &str| {
            let usual = settings.in_home(".postgresql").map(|folder| folder.join(usual));
            named(keyword).or(usual.filter(|path| path.exists()))
        };
        let is_system = settings.get("sslrootcert") == Some("system");
        let needs_tls = [("sslrootcert", is_system), ("sslnegotiation", is_direct(settings))];
        let needs_tls = needs_tls.into_iter().find(|(_, needs)| *needs).map(|(keyword, _)| keyword);
        let modes = match (settings.choice("sslmode", &MODES)?, needs_tls) {
            (Some(mode), Some(keyword)) if mode < Mode::VerifyCa => {
                let [mode, other] = ["sslmode", keyword].map(|keyword| settings.name(keyword));
                return Err(format!("{mode} is too weak for this {other}; use verify-full"));
            }
            (Some(mode), _) => [mode; 2],
            _ if needs_tls.is_some() || named("sslrootcert").is_some() => [Mode::VerifyFull; 2],
            _ if named("sslcert").is_some() => [Mode::Prefer, Mode::VerifyFull],
            _ => [Mode::Allow, Mode::VerifyFull],
        };

        let offers = settings.choice("sslcertmode", &[("disable", false), ("allow", true)])?;
        let pair = (file("sslcert", "postgresql.crt"), file("sslkey", "postgresql.key"));
        let certificate_and_key = match pair {
            _ if offers == Some(false) => None,
            (Some(certificate), Some(key)) => Some((certificate, key)),
            _ if named("sslcert").or(named("sslkey")).is_none() => None,
            _ => return Err("sslcert and sslkey go together".into()),
        };

        let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let lowest = settings.choice("ssl_min_protocol_version", &minors)?.unwrap_or(2);
        let highest = settings.choice("ssl_max_protocol_version", &minors)?.unwrap_or(3);
        let allowed = |(minor, version)| (lowest..=highest).contains(&minor).then_some(version);
        let versions = Vec::from_iter([(2, &TLS12), (3, &TLS13)].into_iter().filter_map(allowed));
        if versions.is_empty() {
            let name = settings.name("ssl_max_protocol_version");
            return Err(format!("{name} must be at least TLSv1.2, and at least the minimum"));
        }

        let tls = Self {
            modes,
            roots: file("sslrootcert", "root.crt").filter(|_| !is_system),
            revoked: file("sslcrl", "root.crl"),
            certificate_and_key,
            versions,
            sends_name: settings.number("sslsni")? != Some(0),
        };
        // A file that is named but unusable is a mistake in the URL, and no outage.
        let names_a_file =
            ["sslrootcert", "sslcrl", "sslcert"].map(named).iter().any(Option::is_some);
        if names_a_file && modes[1] != Mode::Disable {
            tls.client_in(modes[1])?;
        }
        Ok(tls)
    }

    /// How to try `server`, in order.
    pub fn attempts(&self, server: &Server) -> &'static [SslMode] {
        match self.mode(server) {
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Prefer],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::VerifyCa | Mode::VerifyFull => &[SslMode::Require],
        }
    }

    pub fn client(&self, server: &Server) -> Result<ClientConfig, String> {
        self.client_in(self.mode(server))
    }

    fn mode(&self, server: &Server) -> Mode {
        let [local, remote] = self.modes;
        match server {
            _ if server.is_socket() => Mode::Disable,
            _ if server.is_loopback() => local,
            _ => remote,
        }
    }

    fn client_in(&self, mode: Mode) -> Result<ClientConfig, String> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let revoked = self.revoked.as_deref().map(|path| read_all("sslcrl", path)).transpose()?;
        let revoked = revoked.unwrap_or_default();
        let verifier = match &self.roots {
            Some(path) => {
                let roots = read_all("sslrootcert", path)?;
                Verifier::with_roots(&provider, roots, revoked, mode == Mode::VerifyFull)?
            }
            None if mode >= Mode::VerifyCa => Verifier::with_system_roots(&provider, revoked)?,
            None if !revoked.is_empty() => return Err("sslcrl needs an sslrootcert".into()),
            None => Verifier::accepting_any(&provider),
        };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions)
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut client = match &self.certificate_and_key {
            None => builder.with_no_client_auth(),
            Some((certificate, path)) => {
                let key =
                    PrivateKeyDer::from_pem_file(path).map_err(|e| unusable("sslkey", path, e))?;
                let key = provider.key_provider.load_private_key(key);
                let key = key.map_err(|error| unusable("sslkey", path, error))?;
                // `with_client_auth_cert` refuses X.509 version 1, which PostgreSQL's manual makes.
                let identity = CertifiedKey::new(read_all("sslcert", certificate)?, key);
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
        };
        // Servers insist on this with `sslnegotiation=direct`.
        client.alpn_protocols = vec![b"postgresql".to_vec()];
        client.enable_sni = self.sends_name;
        Ok(client)
    }
}

fn is_direct(settings: &Settings) -> bool {
    settings.get("sslnegotiation").is_some_and(|it| it.eq_ignore_ascii_case("direct"))
}

fn read_all<T: PemObject>(keyword: &str, path: &Path) -> Result<Vec<T>, String> {
    match T::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(keyword, path, "it holds no such PEM block")),
        found => found.map_err(|error| unusable(keyword, path, error)),
    }
}

fn unusable(keyword: &str, path: &Path, why: impl fmt::Display) -> String {
    format!("cannot use {} as {keyword}: {why}", Printable(&path.to_string_lossy()))
}
