//! From a PostgreSQL URL to a connection, for the journal and for pgvector.

#![forbid(unsafe_code)]

use std::error::Error as _;
use std::fmt;
use std::future::poll_fn;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ambitgate_core::text::{Printable, quote};
use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::task::AbortHandle;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

/// For the whole handshake with one host, unless the URL has a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Connects to the database at `url`, and drives the connection on the current Tokio runtime.
///
/// The URL is libpq's, and the password may come from `PGPASSWORD` instead. TLS is stricter than
/// libpq's: it always checks the server's name and certificate (against `sslrootcert`, else the
/// system's roots), and without an `sslmode` it is required unless the server is on this machine.
pub async fn connect(url: &str) -> Result<Client, ConnectError> {
    Ok(Address::parse(url)?.connect().await?.0)
}

/// Why there is no connection. It never holds the password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ConnectError {
    #[error("not a usable PostgreSQL URL: {0}")]
    Url(String),
    #[error("{0}")]
    Failed(String),
}

/// A database, and how to reach it.
pub struct Address {
    config: Config,
    tls: MakeRustlsConnect,
}

/// The URL's parameters that `tokio_postgres` does not read as libpq does.
#[derive(Default)]
struct TlsOptions {
    mode: Option<String>,
    roots: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Address {
    /// Reads a URL, as [`connect`] describes.
    pub fn parse(url: &str) -> Result<Self, ConnectError> {
        let (url, options) = TlsOptions::take_from(url.trim())?;
        let mut config: Config = url.parse().map_err(|e| ConnectError::Url(describe(&e)))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(ConnectError::Url("it names no host".into()));
        }
        let mode = options.mode(&config)?;
        config.ssl_mode(mode);
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("ambitgate");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        let tls = options.client(mode != SslMode::Disable).map_err(ConnectError::Url)?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    /// Passes over standbys, whose tables may not have the latest revocation.
    pub fn primary(mut self) -> Self {
        self.config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        self
    }

    /// A client, and the means to cut its connection.
    pub async fn connect(&self) -> Result<(Client, AbortHandle), ConnectError> {
        let failed = |why: &str| ConnectError::Failed(format!("cannot connect to {self}: {why}"));
        let each = *self.config.get_connect_timeout().unwrap_or(&CONNECT_TIMEOUT);
        let limit = each.saturating_mul(self.config.get_hosts().len().max(1) as u32);
        let connected = tokio::time::timeout(limit, self.config.connect(self.tls.clone())).await;
        let (client, mut connection) =
            connected.map_err(|_| failed("timed out"))?.map_err(|e| failed(&describe(&e)))?;
        let drive = async move {
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await
                && !is_unreplicated_commit(&message)
            {}
        };
        Ok((client, tokio::spawn(drive).abort_handle()))
    }
}

/// If its wait for a synchronous standby is cancelled, a commit succeeds with only a warning,
/// though a failover would lose it. Closing the connection then makes it an error.
fn is_unreplicated_commit(message: &AsyncMessage) -> bool {
    matches!(message, AsyncMessage::Notice(it) if it.routine() == Some("SyncRepWaitForLSN"))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => self.config.get_hostaddrs().iter().take(1).map(IpAddr::to_string).collect(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        write!(f, "PostgreSQL at {}:{port}", Printable(&host))
    }
}

impl TlsOptions {
    /// The URL without these options, and the options.
    fn take_from(url: &str) -> Result<(String, Self), ConnectError> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(ConnectError::Url("it does not start with postgres://".into()));
        }
        // Part of the password would be taken for the host, and shown in messages.
        if url.matches('@').count() > 1 {
            return Err(ConnectError::Url("write an @ in a name or password as %40".into()));
        }
        let (credentials, rest) = url.split_at(url.find('@').unwrap_or(0));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut options, mut others) = (Self::default(), Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (option, value) = match parameter.split_once('=') {
                Some(("sslmode", value)) => (&mut options.mode, value),
                Some(("sslrootcert", value)) => (&mut options.roots, value),
                Some(("sslcert", value)) => (&mut options.certificate, value),
                Some(("sslkey", value)) => (&mut options.key, value),
                _ => {
                    others.push(parameter);
                    continue;
                }
            };
            *option = Some(percent_decode_str(value).decode_utf8_lossy().into());
        }
        Ok((format!("{credentials}{place}?{}", others.join("&")), options))
    }

    fn mode(&self, config: &Config) -> Result<SslMode, ConnectError> {
        match self.mode.as_deref() {
            None if is_local(config) && self.roots.is_none() => Ok(SslMode::Disable),
            None | Some("require" | "verify-ca" | "verify-full") => Ok(SslMode::Require),
            Some("allow" | "prefer") => Ok(SslMode::Prefer),
            Some("disable") => Ok(SslMode::Disable),
            Some(other) => Err(ConnectError::Url(format!(
                "sslmode is {}; use verify-full or disable",
                quote(other)
            ))),
        }
    }

    fn client(&self, needed: bool) -> Result<ClientConfig, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match self.roots.as_deref() {
            _ if !needed => Vec::new(),
            None | Some("system") => rustls_native_certs::load_native_certs().certs,
            Some(path) => certificates(path)?,
        });
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(roots);
        let mut client = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(|e| unreadable(key, e))?;
                let with_key = builder.with_client_auth_cert(certificates(certificate)?, key);
                with_key.map_err(|error| unreadable(certificate, error))?
            }
            _ => return Err("sslcert and sslkey go together".into()),
        };
        // Servers insist on this with `sslnegotiation=direct`.
        client.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(client)
    }
}

fn is_local(config: &Config) -> bool {
    let local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(path, "it holds no PEM certificate")),
        found => found.map_err(|error| unreadable(path, error)),
    }
}

fn unreadable(path: &str, why: impl fmt::Display) -> String {
    format!("cannot use {}: {why}", Printable(path))
}

/// The error with its cause, which its own text leaves out. The server's detail is left out too,
/// as it may quote a row.
pub fn describe(error: &tokio_postgres::Error) -> String {
    let text = match (error.as_db_error(), error.source()) {
        (Some(reported), _) => reported.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    };
    Printable(&text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_unless_the_server_is_local_or_the_url_says_otherwise() {
        for (url, mode) in [
            ("postgres://u:p@db.example/x", SslMode::Require),
            ("postgres://localhost,db.example/x", SslMode::Require),
            ("postgres://localhost/x?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://u:p?q@localhost/x?sslmode=verify-full&port=5", SslMode::Require),
            ("postgresql://db.example/x?sslmode=disable", SslMode::Disable),
            ("postgres://u@[::1]:5/x", SslMode::Disable),
            ("postgres:///x?host=/run/postgresql", SslMode::Disable),
        ] {
            assert_eq!(Address::parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, cause) in [
            ("mysql://u:hunter2@h/x", "postgres://"),
            ("postgres://u:a@hunter2@h/x", "%40"),
            ("postgres://u:hunter2@h:port/x", "port"),
            ("postgres://u:hunter2@/x", "no host"),
            ("postgres://u:hunter2@h/x?sslmode=yes", "sslmode"),
            ("postgres://u:hunter2@h/x?sslrootcert=/absent.pem", "/absent.pem"),
            ("postgres://u:hunter2@h/x?sslkey=k", "sslcert"),
        ] {
            let message = Address::parse(url).err().unwrap().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }
}
