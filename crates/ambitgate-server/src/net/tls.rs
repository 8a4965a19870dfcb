//! The server's certificate, which may be renewed while it runs.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ambitgate::{Error, Result, files};
use ambitgate_client::certificates;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// PEM files.
#[derive(Debug, Clone)]
pub struct TlsFiles {
    /// The server's certificate, then any that lead to the root.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

pub(crate) struct Tls {
    files: TlsFiles,
    current: Mutex<(Chain, TlsAcceptor)>,
}

type Chain = Vec<CertificateDer<'static>>;

impl Tls {
    pub fn load(files: TlsFiles) -> Result<Self> {
        let chain = certificates(&files.certificate)?;
        let acceptor = acceptor(chain.clone(), &files.key)?;
        Ok(Self { files, current: Mutex::new((chain, acceptor)) })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.current.lock().1.clone()
    }

    /// Takes up a new certificate. On an error, as between the writes of the two files, the old
    /// one stays.
    pub fn reload(&self) -> Result<()> {
        let chain = certificates(&self.files.certificate)?;
        if chain != self.current.lock().0 {
            let acceptor = acceptor(chain.clone(), &self.files.key)?;
            *self.current.lock() = (chain, acceptor);
            tracing::info!("certificate renewed");
        }
        Ok(())
    }
}

/// Every certificate in a PEM file, which must have one.
fn acceptor(chain: Chain, key_file: &Path) -> Result<TlsAcceptor> {
    let key = PrivateKeyDer::from_pem_slice(files::read_text(key_file, files::SMALL)?.as_bytes())
        .map_err(|_| invalid(key_file, "is not an unencrypted PEM private key"))?;
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => invalid(key_file, "is not the certificate's key"),
            error => invalid(key_file, error),
        })?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

fn invalid(path: &Path, reason: impl Display) -> Error {
    Error::invalid("tls_invalid", reason).about(files::shown(path))
}
