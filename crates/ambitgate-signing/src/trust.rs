//! Whom to believe, and the check that makes verified bytes.

use ambitgate_core::Digest;
use sigstore_verify::crypto::parse_certificate_info;
use sigstore_verify::types::{Artifact, Bundle, HashAlgorithm, Sha256Hash};
use sigstore_verify::{
    Error, Policy, PublicKeyVerificationPolicy, TransparencyLogError, VerificationPolicy,
};

use crate::error::detail;
use crate::message::Message;
use crate::{PublicKey, TrustedRoot, VerifyError, bundle};

/// What a bundle must prove.
#[derive(Debug, Clone)]
pub enum Trust {
    /// A signature by this key. Whatever the bundle says about a log is not looked at.
    Key(PublicKey),
    /// A signature by this key, entered in one of the root's transparency logs.
    LoggedKey { key: PublicKey, root: TrustedRoot },
    /// A logged signature, under a certificate that one of the root's authorities gave to exactly
    /// this identity on the word of exactly this OIDC issuer.
    Keyless { identity: String, issuer: String, root: TrustedRoot },
}

impl Trust {
    /// Checks that `bundle`, in cosign's legacy or Sigstore format, signs exactly `bytes`.
    pub fn verify<'a>(&self, bytes: &'a [u8], bundle: &[u8]) -> Result<Verified<'a>, VerifyError> {
        let bundle = bundle::read(bundle, !matches!(self, Self::Key(_)))?;
        let signed = bundle::signature(&bundle)?;
        let message = Message::new(bytes);
        if let Some(stated) = &signed.message_digest
            && stated.digest != message.digest(stated.algorithm)
        {
            return Err(VerifyError::DigestMismatch);
        }
        match (self, bundle.signing_certificate()) {
            (Self::Key(key), _) => key.check(&message, signed)?,
            (Self::LoggedKey { key, root }, None) => {
                key.check(&message, signed)?;
                let policy = PublicKeyVerificationPolicy::new(key.spki.clone());
                check_logged(root, &policy, key.hash(), &message, &bundle)?;
            }
            (Self::Keyless { identity, issuer, root }, Some(certificate)) => {
                let certificate = parse_certificate_info(certificate)
                    .map_err(|cause| VerifyError::Certificate(detail(cause)))?;
                let key = PublicKey::from_spki(certificate.public_key.as_bytes())
                    .map_err(|cause| VerifyError::Certificate(cause.to_string()))?;
                let policy = VerificationPolicy::new(identity, issuer);
                check_logged(root, &policy, key.hash(), &message, &bundle)?;
            }
            (Self::LoggedKey { .. }, Some(_)) => return Err(VerifyError::UnexpectedCertificate),
            (Self::Keyless { .. }, None) => return Err(VerifyError::NoCertificate),
        }
        Ok(Verified { bytes, sha256: message.sha256 })
    }
}

/// Bytes that a trusted signer signed. Only [`Trust::verify`] makes one.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("Verified({sha256})")]
pub struct Verified<'a> {
    bytes: &'a [u8],
    sha256: Digest,
}

impl<'a> Verified<'a> {
    /// The very bytes that were checked.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn sha256(&self) -> Digest {
        self.sha256
    }
}

/// Checks the signature, its log entries, its timestamps and any certificate against `root`.
fn check_logged(
    root: &TrustedRoot,
    policy: &impl Policy,
    hash: HashAlgorithm,
    message: &Message,
    bundle: &Bundle,
) -> Result<(), VerifyError> {
    if bundle.verification_material.tlog_entries.is_empty() {
        return Err(VerifyError::NotLogged);
    }
    let artifact = match hash {
        HashAlgorithm::Sha2256 => Artifact::from(Sha256Hash::from(message.sha256.0)),
        _ => Artifact::from(message.bytes),
    };
    root.verifier.verify(artifact, bundle, policy).map(drop).map_err(failed_check)
}

fn failed_check(error: Error) -> VerifyError {
    match error {
        Error::IdentityMismatch { expected, actual } => VerifyError::Identity {
            expected: expected.to_string(),
            found: actual.map(|name| name.as_str().to_owned()).unwrap_or_default(),
        },
        Error::IssuerMismatch { expected, actual } => {
            VerifyError::Issuer { expected, found: actual.unwrap_or_default() }
        }
        Error::SignatureInvalid { .. } => VerifyError::KeylessSignature,
        Error::ArtifactMismatch { .. } => VerifyError::DigestMismatch,
        Error::Certificate(cause) => VerifyError::Certificate(detail(cause)),
        Error::Timestamp(cause) => VerifyError::Timestamp(detail(cause)),
        Error::TransparencyLog(TransparencyLogError::MalformedEntry(cause))
        | Error::UnsupportedBundle(cause) => VerifyError::UnsupportedLogEntry(detail(cause)),
        Error::TransparencyLog(cause) => VerifyError::LogProof(detail(cause)),
        // The library's structural checks are nearly all about the log entry.
        Error::Bundle(cause) => VerifyError::LogProof(detail(cause)),
        other => VerifyError::malformed(other),
    }
}
