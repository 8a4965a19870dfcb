//! The certificate authority of one run. Its key is made in memory and never leaves it.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ambitgate::Result;
use ambitgate::lease::{Host, HostPattern};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::refusal::failed;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// The longest that every client accepts for a server's certificate from a private authority.
const VALID_DAYS: u32 = 820;
/// A wildcard has no end of names.
const MAX_CACHED: usize = 1024;

pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    hosts: Vec<HostPattern>,
    leaves: Mutex<HashMap<Host, Arc<ServerConfig>>>,
}

impl Authority {
    /// Its certificate says that it may vouch for `hosts` and for nothing else.
    pub fn new(hosts: Vec<HostPattern>) -> Result<Self> {
        let mut params = params("ambitgate proxy CA", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.name_constraints = Some(constraints(&hosts));
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().map_err(failed)?);
        Ok(Self { issuer: issuer.map_err(failed)?, hosts, leaves: Mutex::default() })
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    pub fn covers(&self, host: &Host) -> bool {
        self.hosts.iter().any(|pattern| pattern.covers(host))
    }

    /// The settings with which the proxy answers as `host`.
    pub fn server_for(&self, host: &Host) -> Result<Arc<ServerConfig>> {
        let mut leaves = self.leaves.lock();
        if let Some(leaf) = leaves.get(host) {
            return Ok(leaf.clone());
        }
        let mut params = params("ambitgate proxy", vec![host.as_str().into()])?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(failed)?;
        let leaf = params.signed_by(&key, &self.issuer).map_err(failed)?;
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(vec![leaf.into()], key))
            .map_err(failed)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        if leaves.len() >= MAX_CACHED {
            leaves.clear();
        }
        Ok(leaves.entry(host.clone()).or_insert(config.into()).clone())
    }
}

fn params(common_name: &str, names: Vec<String>) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names).map_err(failed)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = (SystemTime::now() - DAY).into();
    params.not_after = params.not_before + DAY * VALID_DAYS;
    Ok(params)
}

/// A kind of name that no constraint mentions would be free, so both kinds always are.
fn constraints(hosts: &[HostPattern]) -> NameConstraints {
    let one = |address| CidrSubnet::from_addr_prefix(address, 32);
    let addresses = hosts.iter().filter_map(|host| host.parse::<IpAddr>().ok()).map(one);
    let addresses: Vec<_> = addresses.map(GeneralSubtree::IpAddress).collect();
    let names = hosts.iter().filter(|host| host.parse::<IpAddr>().is_err());
    let names = names.map(|host| host.trim_start_matches("*."));
    let mut names: Vec<_> = names.map(|name| GeneralSubtree::DnsName(name.into())).collect();
    if names.is_empty() {
        names.push(GeneralSubtree::DnsName("invalid".into()));
    }
    let everywhere = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()]
        .map(|address| GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(address, 0)));
    NameConstraints {
        excluded_subtrees: if addresses.is_empty() { everywhere.into() } else { Vec::new() },
        permitted_subtrees: [names, addresses].concat(),
    }
}
