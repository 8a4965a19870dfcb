//! What a proxy needs to read requests: its authority, the roots that it trusts, and secrets.

use std::env;
use std::sync::Arc;

use ambitgate::Result;
use ambitgate::lease::{Grant, HostPattern};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject as _;
use rustls::{ClientConfig, RootCertStore};

use super::authority::Authority;
use super::credentials::Vault;
use super::refusal::failed;

/// A company's own roots are often named only to these clients, whose place the proxy takes.
const EXTRA_ROOTS: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"];

/// Lets a proxy decrypt some hosts. Without one it refuses the hosts that it would have to read.
pub struct Interception {
    pub(crate) authority: Authority,
    pub(crate) roots: Vec<CertificateDer<'static>>,
    pub(crate) vault: Vault,
    http1: Arc<ClientConfig>,
    http2: Arc<ClientConfig>,
}

impl Interception {
    /// For a proxy of one lease, or `None` if it needs none. Each secret is read at once, so that
    /// one that is missing stops a run before it starts.
    pub fn for_lease(grant: &Grant) -> Result<Option<Self>> {
        let Some(interception) = Self::for_hosts(grant.inspected_hosts())? else { return Ok(None) };
        interception.vault.held_by(grant).iter().try_for_each(|it| it.secret(grant).map(drop))?;
        Ok(Some(interception))
    }

    /// Trusts this machine's roots, and reads each secret when it is first needed.
    pub fn for_hosts(hosts: Vec<HostPattern>) -> Result<Option<Self>> {
        if hosts.is_empty() {
            return Ok(None);
        }
        let mut roots = rustls_native_certs::load_native_certs().certs;
        for file in EXTRA_ROOTS.into_iter().filter_map(env::var_os) {
            roots.extend(
                CertificateDer::pem_file_iter(file).into_iter().flatten().map_while(Result::ok),
            );
        }
        roots.sort_by(|one, other| one[..].cmp(other));
        roots.dedup();
        Self::new(hosts, roots).map(Some)
    }

    /// Every server's certificate is verified against `roots`.
    pub fn new(hosts: Vec<HostPattern>, roots: Vec<CertificateDer<'static>>) -> Result<Self> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .with_root_certificates(store)
            .with_no_client_auth();
        let offering = |protocols: &[&[u8]]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
            Arc::new(config)
        };
        let (http1, http2) = (offering(&[b"http/1.1"]), offering(&[b"h2", b"http/1.1"]));
        Ok(Self { authority: Authority::new(hosts)?, roots, vault: Vault::default(), http1, http2 })
    }

    pub(crate) fn client(&self, offers_http2: bool) -> Arc<ClientConfig> {
        if offers_http2 { self.http2.clone() } else { self.http1.clone() }
    }
}
