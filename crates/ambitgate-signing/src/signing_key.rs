//! A private key that signs releases.

use ambitgate_core::context::ChunkText;
use aws_lc_rs::digest::{self, SHA256, SHA384, SHA512};
use aws_lc_rs::encoding::{AsDer, PublicKeyX509Der};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_P521_SHA512_ASN1_SIGNING,
    EcdsaKeyPair, Ed25519KeyPair, KeyPair as _, RSA_PKCS1_SHA256, RsaKeyPair,
};
use sigstore_verify::types::HashAlgorithm;
use zeroize::Zeroizing;

use crate::{KeyError, PublicKey, bundle, key_file};

/// A private key of any type that cosign can generate or import.
#[derive(derive_more::Debug)]
#[debug("SigningKey {{ public: {public:?}, .. }}")]
pub struct SigningKey {
    pkcs8: Zeroizing<Vec<u8>>,
    pair: Pair,
    public: PublicKey,
}

impl SigningKey {
    /// A new ECDSA P-256 key, the type that `cosign generate-key-pair` makes.
    pub fn generate() -> Result<Self, KeyError> {
        let pkcs8 =
            EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &SystemRandom::new())
                .or(Err(KeyError::Library("generate a key")))?;
        Self::from_pkcs8(Zeroizing::new(pkcs8.as_ref().to_vec()))
    }

    /// Reads a `.key` file.
    pub fn from_encrypted_pem(file: &[u8], password: &[u8]) -> Result<Self, KeyError> {
        let block = key_file::read(file)?;
        match block.tag() {
            key_file::PRIVATE | key_file::OLDER_PRIVATE => {
                Self::from_pkcs8(key_file::unseal(block.contents(), password)?)
            }
            key_file::PUBLIC => Err(KeyError::PublicForPrivate),
            label => Err(KeyError::NotCosignKey(label.into())),
        }
    }

    /// The text of a `.key` file that cosign can use too.
    pub fn to_encrypted_pem(&self, password: &[u8]) -> Result<String, KeyError> {
        Ok(key_file::write(key_file::PRIVATE, &key_file::seal(&self.pkcs8, password)?))
    }

    pub fn public_key(&self) -> PublicKey {
        self.public.clone()
    }

    /// A Sigstore v0.3 bundle for exactly these bytes, with no log entry.
    pub fn sign(&self, bytes: &[u8]) -> Result<Vec<u8>, KeyError> {
        let (digest, signature) = self.signature(bytes)?;
        Ok(bundle::write(&self.public, digest.as_ref(), &signature))
    }

    /// The `ambitgate_chunk_signature` of a chunk of this version of a source.
    pub fn sign_chunk(
        &self,
        source_id: &str,
        source_content_sha256: &str,
        text: &ChunkText,
    ) -> Result<String, KeyError> {
        let bytes = text.signed_bytes(source_id, source_content_sha256);
        Ok(const_hex::encode(self.signature(&bytes)?.1))
    }

    fn signature(&self, bytes: &[u8]) -> Result<(digest::Digest, Vec<u8>), KeyError> {
        let algorithm = match self.public.hash() {
            HashAlgorithm::Sha2384 => &SHA384,
            HashAlgorithm::Sha2512 => &SHA512,
            _ => &SHA256,
        };
        let digest = digest::digest(algorithm, bytes);
        let signature = self.pair.sign(bytes, &digest).or(Err(KeyError::Library("sign")))?;
        Ok((digest, signature))
    }

    fn from_pkcs8(pkcs8: Zeroizing<Vec<u8>>) -> Result<Self, KeyError> {
        let pair = Pair::from_pkcs8(&pkcs8)
            .ok_or_else(|| KeyError::Unsupported("the private key is of an unknown type".into()))?;
        let spki = pair.spki().or(Err(KeyError::Library("encode the public key")))?;
        Ok(Self { public: PublicKey::from_spki(spki.as_ref())?, pkcs8, pair })
    }
}

enum Pair {
    Ecdsa(EcdsaKeyPair),
    Rsa(RsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl Pair {
    fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let curves = [
            &ECDSA_P256_SHA256_ASN1_SIGNING,
            &ECDSA_P384_SHA384_ASN1_SIGNING,
            &ECDSA_P521_SHA512_ASN1_SIGNING,
        ];
        (curves.into_iter().find_map(|curve| EcdsaKeyPair::from_pkcs8(curve, der).ok()))
            .map(Self::Ecdsa)
            .or_else(|| RsaKeyPair::from_pkcs8(der).ok().map(Self::Rsa))
            .or_else(|| Ed25519KeyPair::from_pkcs8(der).ok().map(Self::Ed25519))
    }

    fn spki(&self) -> Result<PublicKeyX509Der<'static>, Unspecified> {
        match self {
            Self::Ecdsa(pair) => pair.public_key().as_der(),
            Self::Rsa(pair) => pair.public_key().as_der(),
            Self::Ed25519(pair) => pair.public_key().as_der(),
        }
    }

    fn sign(&self, bytes: &[u8], digest: &digest::Digest) -> Result<Vec<u8>, Unspecified> {
        match self {
            Self::Ecdsa(pair) => Ok(pair.sign_digest(digest)?.as_ref().to_vec()),
            Self::Rsa(pair) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign_digest(&RSA_PKCS1_SHA256, digest, &mut signature)?;
                Ok(signature)
            }
            // Pure Ed25519, the only kind that `cosign verify-blob --key` takes.
            Self::Ed25519(pair) => Ok(pair.try_sign(bytes)?.as_ref().to_vec()),
        }
    }
}
