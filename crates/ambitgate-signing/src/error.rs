//! What can go wrong, and the remedy for each.

use std::fmt;

use ambitgate_core::Digest;
use ambitgate_core::text::{Printable, quote, shorten};

/// A key or a trusted root cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("the file is larger than the limit of {limit} bytes")]
    TooLarge { limit: usize },
    #[error("{} names a key in a remote service, and only key files are read", quote(.0))]
    Remote(String),
    #[error("not a PEM key file: {0}")]
    NotPem(String),
    #[error("the file holds {0} PEM blocks, and a key file holds one")]
    SeveralBlocks(usize),
    #[error("this is a private key, where the public key is needed")]
    PrivateForPublic,
    #[error("this is a public key, where the private key is needed")]
    PublicForPrivate,
    #[error("expected a PEM block labelled `PUBLIC KEY`, found {}", quote(.0))]
    NotPublicKey(String),
    #[error("expected a private key encrypted by cosign, found a PEM block labelled {}", quote(.0))]
    NotCosignKey(String),
    #[error("unsupported key: {0}")]
    Unsupported(String),
    #[error("the encrypted key is damaged: {0}")]
    Damaged(String),
    #[error("the key's scrypt parameters (N={n}, r={r}, p={p}) are not ones that cosign uses")]
    KeyDerivation { n: u64, r: u32, p: u32 },
    #[error("the password does not decrypt this key")]
    WrongPassword,
    #[error("not a Sigstore trusted root: {0}")]
    InvalidRoot(String),
    #[error("the cryptographic library failed to {0}")]
    Library(&'static str),
}

impl KeyError {
    /// The refusal for a key reference that is a KMS or hardware URI, and so no file to open.
    pub fn for_remote(reference: &str) -> Option<Self> {
        let is_scheme = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        let has_scheme = reference.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme));
        // A PKCS#11 URI may hold a PIN, so only the scheme is repeated.
        let (scheme, _) = reference.split_once(':')?;
        (has_scheme || scheme == "pkcs11").then(|| Self::Remote(format!("{scheme}:…")))
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&'static str> {
        Some(match self {
            Self::TooLarge { .. } => "check that the path names the right file",
            Self::Remote(_) => {
                "sign with `cosign sign-blob --key URI`, and verify with the file that \
                 `cosign public-key --key URI --outfile release.pub` writes"
            }
            Self::NotPem(_) => "`ambitgate release keygen --out release` makes a pair of key files",
            Self::SeveralBlocks(_) => "put the one key that you mean in a file of its own",
            Self::PrivateForPublic => {
                "give the `.pub` file of the pair; `cosign public-key --key FILE` prints it again"
            }
            Self::PublicForPrivate => "give the `.key` file of the pair",
            Self::NotPublicKey(_) => {
                "`openssl pkey -pubin -in FILE` converts another form of public key, and \
                 `openssl x509 -pubkey -noout -in FILE` takes one out of a certificate"
            }
            Self::NotCosignKey(_) => {
                "convert it with `cosign import-key-pair --key FILE --output-key-prefix release`"
            }
            Self::Unsupported(_) => {
                "use ECDSA on P-256, P-384 or P-521, RSA of 2048 to 8192 bits, or Ed25519"
            }
            Self::Damaged(_) | Self::KeyDerivation { .. } => "restore the file from a backup",
            Self::WrongPassword => {
                "set `COSIGN_PASSWORD` to the password that the key was made with"
            }
            Self::InvalidRoot(_) => {
                "give a `trusted_root.json`, as `cosign trusted-root create` writes it"
            }
            Self::Library(_) => return None,
        })
    }
}

/// A bundle does not vouch for the bytes. Each variant is one check.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error("the bundle is larger than the limit of {} bytes", crate::MAX_BUNDLE_BYTES)]
    TooLarge,
    #[error("not a cosign bundle: {0}")]
    Malformed(String),
    #[error("the bundle is a DSSE attestation about a file, not a signature on it")]
    Attestation,
    #[error("the file is not the one that was signed: its digest differs from `messageDigest`")]
    DigestMismatch,
    #[error("the bundle was signed over a {found} digest, but this type of key takes {expected}")]
    HashMismatch { expected: String, found: String },
    #[error("the signature is not one over these bytes by the key with fingerprint {key}")]
    Signature { key: Digest },
    #[error("the signature is not one over these bytes by the bundle's certificate")]
    KeylessSignature,
    #[error("the bundle has no transparency-log entry, and one is required")]
    NotLogged,
    #[error("the transparency-log entry is in a form that cannot be checked: {0}")]
    UnsupportedLogEntry(String),
    #[error("the transparency-log proof does not hold: {0}")]
    LogProof(String),
    #[error("the signing time cannot be established: {0}")]
    Timestamp(String),
    #[error("the bundle has no certificate, so it cannot prove an identity")]
    NoCertificate,
    #[error("the bundle was signed with a certificate, not with a bare key")]
    UnexpectedCertificate,
    #[error("the signing certificate is not trusted: {0}")]
    Certificate(String),
    #[error("the certificate's identity is `{}`, not `{}`", detail(.found), detail(.expected))]
    Identity { expected: String, found: String },
    #[error("the certificate's issuer is `{}`, not `{}`", detail(.found), detail(.expected))]
    Issuer { expected: String, found: String },
}

impl VerifyError {
    /// What to do about it.
    pub fn help(&self) -> Option<&'static str> {
        Some(match self {
            Self::TooLarge | Self::Malformed(_) => {
                "give the file that `ambitgate release sign` or `cosign sign-blob --bundle` wrote"
            }
            Self::Attestation => "sign with `cosign sign-blob`, not `cosign attest-blob`",
            Self::DigestMismatch | Self::KeylessSignature => {
                "restore the exact bytes that were signed (a formatter or git's line-ending \
                 conversion changes them), or sign the file again"
            }
            Self::HashMismatch { .. } => {
                "sign again with `ambitgate release sign`, or with cosign 2.6 or later"
            }
            Self::Signature { .. } => {
                "check that this is the signer's public key, and that the file has not changed \
                 since it was signed"
            }
            Self::NotLogged => {
                "sign with cosign's log upload on; to trust the key alone, give no trusted root \
                 (with `CONTEXT_GOVERNANCE_VERIFY_KEY`, set `AMBITGATE_KEY_ONLY=1`)"
            }
            Self::UnsupportedLogEntry(_) => {
                "sign again with cosign 3; a key that is not P-256 or RSA needs a Rekor v2 log"
            }
            Self::LogProof(_) | Self::Timestamp(_) | Self::Certificate(_) => {
                "check that the trusted root is the current one of the Sigstore instance that \
                 signed; if it is, the bundle was altered"
            }
            Self::NoCertificate => {
                "give the signer's public key, instead of a certificate identity"
            }
            Self::UnexpectedCertificate => {
                "give a certificate identity and a certificate OIDC issuer, instead of a key"
            }
            Self::Identity { .. } | Self::Issuer { .. } => {
                "the two must match exactly; change the setting only if you trust that signer"
            }
        })
    }

    pub(crate) fn malformed(cause: impl fmt::Display) -> Self {
        Self::Malformed(detail(cause))
    }
}

/// A library's words, which may repeat its input, made short and safe to print.
pub(crate) fn detail(cause: impl fmt::Display) -> String {
    Printable(&shorten(&cause.to_string(), 300)).to_string()
}
