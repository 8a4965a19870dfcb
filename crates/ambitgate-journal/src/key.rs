//! The log's Ed25519 keys, spelled as signed notes spell them (c2sp.org/signed-note).

use std::str::FromStr;
use std::sync::Arc;

use ambitgate_core::Hasher;
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair as _, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use derive_more::Display;

use crate::{Error, Result};

/// The signature type that signed notes assign to Ed25519.
const TYPE_ED25519: u8 = 1;
const SECRET_PREFIX: &str = "PRIVATE+KEY+";

/// The secret key that signs checkpoints. Its name is the log's origin.
#[derive(Clone, derive_more::Debug)]
#[debug("LogKey for {verifier}")]
pub struct LogKey {
    seed: [u8; 32],
    pair: Arc<Ed25519KeyPair>,
    verifier: LogVerifier,
}

impl LogKey {
    /// A key for a new log, under an origin that no other log has.
    pub fn generate() -> Result<Self> {
        Self::from_seed(&format!("ambitgate/{}", const_hex::encode(random::<12>()?)), random()?)
    }

    /// A new key for the same log, for [`Journal::rotate_key`](crate::Journal::rotate_key).
    pub fn successor(&self) -> Result<Self> {
        Self::from_seed(self.verifier.origin(), random()?)
    }

    pub fn verifier(&self) -> LogVerifier {
        self.verifier.clone()
    }

    /// The key as one line, which [`FromStr`] reads.
    pub fn to_secret_text(&self) -> String {
        format!("{SECRET_PREFIX}{}", self.verifier.spell(&self.seed))
    }

    /// The key's id and then its signature of `text`, as a note carries them.
    pub(crate) fn sign(&self, text: &str) -> Vec<u8> {
        [&self.verifier.id, self.pair.sign(text.as_bytes()).as_ref()].concat()
    }

    pub(crate) fn origin(&self) -> &str {
        self.verifier.origin()
    }

    fn from_seed(origin: &str, seed: [u8; 32]) -> Result<Self> {
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).map_err(|_| not_a_secret_key())?;
        let public = pair.public_key().as_ref().try_into().map_err(|_| not_a_secret_key())?;
        Ok(Self { seed, pair: Arc::new(pair), verifier: LogVerifier::new(origin, public) })
    }
}

impl FromStr for LogKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.trim().strip_prefix(SECRET_PREFIX).and_then(split);
        let (origin, id, seed) = parts.ok_or_else(not_a_secret_key)?;
        let key = Self::from_seed(origin, seed)?;
        if key.verifier.id == id { Ok(key) } else { Err(not_a_secret_key()) }
    }
}

/// The public key that checks checkpoints and receipts.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("{}", self.spell(public))]
pub struct LogVerifier {
    origin: Arc<str>,
    id: [u8; 4],
    public: [u8; 32],
}

impl LogVerifier {
    fn new(origin: &str, public: [u8; 32]) -> Self {
        let hash =
            Hasher::default().update(origin).update([b'\n', TYPE_ED25519]).update(public).finish();
        Self { origin: origin.into(), id: std::array::from_fn(|i| hash.0[i]), public }
    }

    /// The name of the log.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Whether `signature` is what this key's [`LogKey::sign`] gives for `text`. `None` if it has
    /// another key's id.
    pub(crate) fn judge(&self, text: &str, signature: &[u8]) -> Option<bool> {
        let key = UnparsedPublicKey::new(&ED25519, &self.public);
        signature.strip_prefix(&self.id).map(|raw| key.verify(text.as_bytes(), raw).is_ok())
    }

    fn spell(&self, key: &[u8; 32]) -> String {
        let typed = BASE64_STANDARD.encode([&[TYPE_ED25519], &key[..]].concat());
        format!("{}+{}+{typed}", self.origin, const_hex::encode(self.id))
    }
}

impl FromStr for LogVerifier {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = split(text.trim()).map(|(origin, id, public)| (Self::new(origin, public), id));
        match parts {
            Some((key, id)) if key.id == id => Ok(key),
            // The text is not repeated: it may be the secret key, given by mistake.
            _ => Err(Error::Invalid("not a log's public key, which reads ORIGIN+ID+KEY".into())),
        }
    }
}

ambitgate_core::serde_as_text!(LogVerifier);

/// The origin, id and key of `ORIGIN+ID+KEY`.
fn split(text: &str) -> Option<(&str, [u8; 4], [u8; 32])> {
    let (origin, rest) = text.split_once('+')?;
    let (id, key) = rest.split_once('+')?;
    let key = BASE64_STANDARD.decode(key).ok()?.strip_prefix(&[TYPE_ED25519])?.try_into().ok()?;
    let named = !origin.is_empty() && !origin.contains(|c: char| c.is_whitespace() || c < ' ');
    named.then_some((origin, const_hex::decode_to_array(id).ok()?, key))
}

fn not_a_secret_key() -> Error {
    Error::Invalid(format!("not a log's secret key, which reads {SECRET_PREFIX}ORIGIN+ID+KEY"))
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::Unavailable(format!("no random bytes for a key: {error}")))?;
    Ok(bytes)
}
