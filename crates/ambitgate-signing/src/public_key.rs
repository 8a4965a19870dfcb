//! A pinned public key.

use ambitgate_core::Digest;
use aws_lc_rs::digest::{self, SHA256};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use sigstore_verify::crypto::{
    SigningScheme, VerificationKey, validate_raw_public_key, verify_signature_prehashed,
};
use sigstore_verify::types::{DerPublicKey, HashAlgorithm, MessageSignature, SignatureBytes};

use crate::error::detail;
use crate::message::Message;
use crate::{KeyError, VerifyError, key_file};

/// An ECDSA, RSA or Ed25519 public key.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("PublicKey({}, {})", key.scheme().name(), self.fingerprint())]
pub struct PublicKey {
    pub(crate) spki: DerPublicKey,
    key: VerificationKey,
}

impl PublicKey {
    /// Reads a `.pub` file, as cosign or OpenSSL writes it and as any editor saves it.
    pub fn from_pem(file: &[u8]) -> Result<Self, KeyError> {
        let block = key_file::read(file)?;
        match block.tag() {
            key_file::PUBLIC => Self::from_spki(block.contents()),
            label if label.contains("PRIVATE KEY") => Err(KeyError::PrivateForPublic),
            label => Err(KeyError::NotPublicKey(label.into())),
        }
    }

    pub fn to_pem(&self) -> String {
        key_file::write(key_file::PUBLIC, self.spki.as_bytes())
    }

    /// The digest of the key's SPKI encoding, which a bundle gives as its `hint`.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(self.spki.as_bytes())
    }

    /// The key's SPKI encoding, in DER.
    pub fn to_der(&self) -> &[u8] {
        self.spki.as_bytes()
    }

    pub fn from_spki(der: &[u8]) -> Result<Self, KeyError> {
        use SigningScheme::*;

        let unsupported = |cause| KeyError::Unsupported(detail(cause));
        let spki = DerPublicKey::from_bytes(der);
        let key = VerificationKey::from_spki(&spki).map_err(unsupported)?;
        validate_raw_public_key(key.scheme(), key.as_bytes()).map_err(unsupported)?;
        match key.scheme() {
            EcdsaP256Sha256 | EcdsaP384Sha384 | EcdsaP521Sha512 | RsaPkcs1Sha256 | Ed25519 => {
                Ok(Self { spki, key })
            }
            other => Err(KeyError::Unsupported(other.name().into())),
        }
    }

    /// The hash that goes with this type of key. Ed25519 uses SHA-512 inside.
    pub(crate) fn hash(&self) -> HashAlgorithm {
        self.key.scheme().hash_algorithm().unwrap_or(HashAlgorithm::Sha2512)
    }

    /// Checks the signature. The key chooses the hash; the bundle, which anyone can edit, does not.
    pub(crate) fn check(
        &self,
        message: &Message,
        signed: &MessageSignature,
    ) -> Result<(), VerifyError> {
        if self.made(&signed.signature, message) {
            return Ok(());
        }
        Err(match &signed.message_digest {
            Some(stated) if stated.algorithm != self.hash() && self.is_ecdsa_on_a_large_curve() => {
                let (expected, found) = (self.hash().to_string(), stated.algorithm.to_string());
                VerifyError::HashMismatch { expected, found }
            }
            _ => VerifyError::Signature { key: self.fingerprint() },
        })
    }

    /// Older versions of cosign paired these with SHA-256.
    fn is_ecdsa_on_a_large_curve(&self) -> bool {
        matches!(self.key.scheme(), SigningScheme::EcdsaP384Sha384 | SigningScheme::EcdsaP521Sha512)
    }

    pub(crate) fn made(&self, signature: &SignatureBytes, message: &Message) -> bool {
        let prehashed = |scheme| {
            let digest = message.digest(self.hash());
            verify_signature_prehashed(&self.spki, digest, signature, scheme).is_ok()
        };
        match self.key.scheme() {
            // cosign verifies pure Ed25519, but signs with Ed25519ph when it uploads to a log.
            SigningScheme::Ed25519 => {
                self.key.verify(message.bytes, signature).is_ok()
                    || prehashed(SigningScheme::Ed25519Ph)
            }
            scheme @ SigningScheme::EcdsaP256Sha256 => {
                prehashed(scheme) || self.made_as_raw_p256(signature, message.sha256)
            }
            scheme => prehashed(scheme),
        }
    }

    /// Like cosign, takes `r || s` as well as DER.
    fn made_as_raw_p256(&self, signature: &SignatureBytes, sha256: Digest) -> bool {
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, self.key.as_bytes());
        digest::Digest::import_less_safe(&sha256.0, &SHA256)
            .is_ok_and(|digest| key.verify_digest(&digest, signature.as_bytes()).is_ok())
    }
}
