//! Checking a server's certificate as libpq does. With roots of the user's own, it accepts two
//! things that the Web's rules do not: a root as the server's certificate, and a name in the CN.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode as _, Encode as _};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate, Version};

type Revoked = Vec<CertificateRevocationListDer<'static>>;

static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[derive(Debug)]
pub struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
enum Trust {
    Any,
    /// Anyone can get a certificate from these roots, so the name always counts.
    System(Arc<WebPkiServerVerifier>),
    Own {
        roots: Vec<CertificateDer<'static>>,
        chain: Arc<WebPkiServerVerifier>,
        checks_name: bool,
    },
}

impl Verifier {
    /// For the modes that would also do without TLS.
    pub fn accepting_any(provider: &CryptoProvider) -> Self {
        Self::new(provider, Trust::Any)
    }

    pub fn with_system_roots(
        provider: &Arc<CryptoProvider>,
        revoked: Revoked,
    ) -> Result<Self, String> {
        Ok(Self::new(provider, Trust::System(web_rules(provider, &SYSTEM_ROOTS, revoked)?)))
    }

    pub fn with_roots(
        provider: &Arc<CryptoProvider>,
        roots: Vec<CertificateDer<'static>>,
        revoked: Revoked,
        checks_name: bool,
    ) -> Result<Self, String> {
        let chain = web_rules(provider, &roots, revoked)?;
        Ok(Self::new(provider, Trust::Own { roots, chain, checks_name }))
    }

    fn new(provider: &CryptoProvider, trust: Trust) -> Self {
        Self { trust, algorithms: provider.signature_verification_algorithms }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verify =
            |by: &WebPkiServerVerifier| by.verify_server_cert(leaf, intermediates, name, ocsp, now);
        let (roots, chain, checks_name) = match &self.trust {
            Trust::Any => return Ok(ServerCertVerified::assertion()),
            Trust::System(web) => {
                return verify(web)
                    .map_err(|error| advise(error, "give its issuer as sslrootcert"));
            }
            Trust::Own { roots, chain, checks_name } => (roots, chain, *checks_name),
        };
        let fields = parse(leaf)?;
        if fields.subject == fields.issuer && roots.contains(leaf) {
            check_dates(&fields, now)?;
        } else if fields.version == Version::V1 {
            let old = CertificateError::BadEncoding.into();
            return Err(advise(old, "it is X.509 version 1; issue one with a subjectAltName"));
        } else {
            // The name is what `verify` checks last.
            match verify(chain) {
                Ok(_)
                | Err(Error::InvalidCertificate(
                    CertificateError::NotValidForName
                    | CertificateError::NotValidForNameContext { .. },
                )) => {}
                Err(error) => return Err(advise(error, "check it against sslrootcert")),
            }
        }
        // The library holds only subjectAltNames to an authority's constraints.
        let is_constrained =
            || !roots.contains(leaf) && has_name_constraints(&fields, intermediates, roots);
        if checks_name && (!has_common_name(&fields, name) || is_constrained()) {
            let parsed = ParsedCertificate::try_from(leaf)
                .map_err(|_| CertificateError::NotValidForName.into());
            let named = parsed.and_then(|parsed| verify_server_name(&parsed, name));
            named.map_err(|error| advise(error, "use that name, or sslmode=verify-ca"))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // By the key alone, since rustls reads no certificate of version 1.
        let key = parse(leaf)?.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn web_rules(
    provider: &Arc<CryptoProvider>,
    certificates: &[CertificateDer<'static>],
    revoked: Revoked,
) -> Result<Arc<WebPkiServerVerifier>, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
    let built = builder.with_crls(revoked).enforce_revocation_expiration().build();
    built.map_err(|error| format!("cannot use sslrootcert and sslcrl: {error}"))
}

fn parse(certificate: &CertificateDer<'_>) -> Result<TbsCertificate, CertificateError> {
    let parsed = Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(parsed.tbs_certificate)
}

fn check_dates(fields: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    match now.as_secs() {
        now if now < fields.validity.not_before.to_unix_duration().as_secs() => {
            Err(CertificateError::NotValidYet)
        }
        now if now > fields.validity.not_after.to_unix_duration().as_secs() => {
            Err(CertificateError::Expired)
        }
        _ => Ok(()),
    }
}

/// Whether an authority that may be above `leaf` has them. One that cannot be read is taken to.
fn has_name_constraints(
    leaf: &TbsCertificate,
    intermediates: &[CertificateDer<'_>],
    roots: &[CertificateDer<'_>],
) -> bool {
    let all = intermediates.iter().chain(roots).map(parse).collect::<Result<Vec<_>, _>>();
    let Ok(all) = all else { return true };
    let issued = || all[..intermediates.len()].iter().chain([leaf]);
    let mut above = all.iter().filter(|it| issued().any(|below| below.issuer == it.subject));
    above.any(|it| !matches!(it.get::<NameConstraints>(), Ok(None)))
}

/// The CN counts only if no subjectAltName is of the host's kind, a name or an address.
fn has_common_name(fields: &TbsCertificate, host: &ServerName<'_>) -> bool {
    let Ok(others) = fields.get::<SubjectAltName>() else { return false };
    let is_of_its_kind = |other: &GeneralName| match host {
        ServerName::IpAddress(_) => matches!(other, GeneralName::IpAddress(_)),
        _ => matches!(other, GeneralName::DnsName(_)),
    };
    if others.is_some_and(|(_, others)| others.0.iter().any(is_of_its_kind)) {
        return false;
    }
    let mut parts = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let Some(common) = parts.find(|part| part.oid == COMMON_NAME) else { return false };
    let (common, host) = (common.value.value(), host.to_str());
    let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
    [Some(&*host), wildcard.as_deref()]
        .iter()
        .flatten()
        .any(|it| it.as_bytes().eq_ignore_ascii_case(common))
}

fn advise(error: Error, advice: &str) -> Error {
    let text: Box<dyn std::error::Error + Send + Sync> = format!("{error}; {advice}").into();
    Error::Other(rustls::OtherError(text.into()))
}
