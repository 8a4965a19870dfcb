//! The HMAC key that signs leases, and checking a lease against it.

use std::str::FromStr;

use ambitgate_core::json;
use ambitgate_core::lease::Validator;
use ambitgate_journal::Event;
use aws_lc_rs::hmac;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::{Caller, Evidence, Operation, Outcome, Role};
use crate::lease::issue::strict;
use crate::lease::{Finding, LeaseId, LeaseState, Shape, Status};
use crate::{Digest, Engine, Error, Home, Result, files, home};

const CURRENT: &str = "lease.key";
/// The contract publishes this key for its test vectors, so anyone can sign with it.
const TEST_KEY_FINGERPRINT: &str = "sha256:9d12c441941d9b5e";

/// 32 bytes for HMAC-SHA256, written as 64 hex digits.
pub struct LeaseKey([u8; 32]);

impl LeaseKey {
    /// `sha256:` and the first 16 hex digits of the key's digest.
    pub fn fingerprint(&self) -> String {
        format!("sha256:{:.16}", Digest::of(self.0))
    }

    /// The signature of a lease, which covers all of it but its own `signature`.
    pub fn sign(&self, lease: &Value) -> Digest {
        let tag = hmac::sign(&self.hmac(), &signed_bytes(lease));
        Digest(std::array::from_fn(|index| tag.as_ref()[index]))
    }

    /// Whether this key made the lease's signature. Expiry is no part of that.
    pub fn verifies(&self, lease: &Value) -> bool {
        let signature = lease["signature"].as_str().and_then(|hex| hex.parse::<Digest>().ok());
        signature
            .is_some_and(|tag| hmac::verify(&self.hmac(), &signed_bytes(lease), &tag.0).is_ok())
    }

    /// The home's key, made on first use.
    pub(crate) fn current(home: &Home) -> Result<Self> {
        Self::saved(home, CURRENT, &home.secret(CURRENT, || Ok(Self::generate()?.text()))?)
    }

    /// The home's key, present or past, that has this fingerprint.
    fn find(home: &Home, fingerprint: &str) -> Result<Option<Self>> {
        let digits = fingerprint.strip_prefix("sha256:").unwrap_or_default();
        let is_name = digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        for name in [CURRENT.to_owned()].into_iter().chain(is_name.then(|| kept_name(digits))) {
            if home.key_file(&name).exists() {
                let text = files::read_text(&home.key_file(&name), files::SMALL)?;
                let key = Self::saved(home, &name, &text)?;
                if key.fingerprint() == fingerprint {
                    return Ok(Some(key));
                }
            }
        }
        Ok(None)
    }

    fn saved(home: &Home, name: &str, text: &str) -> Result<Self> {
        let key = text.parse().and_then(|key: Self| match key.fingerprint().as_str() {
            TEST_KEY_FINGERPRINT => {
                Err(Error::invalid("key_invalid", "is the lease contract's public test key")
                    .help("delete the file, and a new key is made"))
            }
            _ => Ok(key),
        });
        key.map_err(|error| error.about(files::shown(&home.key_file(name))))
    }

    /// Keeps the key under its fingerprint, where [`Self::find`] looks once it is replaced.
    fn keep(&self, home: &Home) -> Result<()> {
        let name = kept_name(self.fingerprint().trim_start_matches("sha256:"));
        files::create(&home.key_file(&name), self.text().as_bytes()).map(drop)
    }

    fn generate() -> Result<Self> {
        home::random().map(Self)
    }

    fn text(&self) -> String {
        const_hex::encode(self.0) + "\n"
    }

    fn hmac(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, &self.0)
    }
}

/// Blank lines and `#` comments may surround the key.
impl FromStr for LeaseKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let line = text.lines().map(str::trim).find(|it| !it.is_empty() && !it.starts_with('#'));
        let key = line.and_then(|line| const_hex::decode_to_array(line).ok()).map(Self);
        key.ok_or_else(|| {
            Error::invalid("key_invalid", "is not a key of 64 hex digits")
                .help("restore it from a backup")
        })
    }
}

fn kept_name(digits: &str) -> String {
    format!("lease-{digits}.key")
}

fn signed_bytes(lease: &Value) -> Vec<u8> {
    let mut unsigned = lease.clone();
    unsigned.as_object_mut().and_then(|members| members.remove("signature"));
    json::canonical(&unsigned)
}

/// Signs leases with a new key from now on, and returns its fingerprint. Old keys are kept,
/// so old leases still verify.
pub fn rotate_lease_key(engine: &Engine) -> Result<String> {
    let (home, new) = (engine.home(), LeaseKey::generate()?);
    // Both are kept first, so that neither a crash nor a second rotation can lose either.
    LeaseKey::current(home)?.keep(home)?;
    new.keep(home)?;
    let record = LeaseKeyRotated { key_fingerprint: new.fingerprint() };
    engine.journal().write(move |tx| tx.append(&record))?;
    files::replace(&home.key_file(CURRENT), new.text().as_bytes())?;
    Ok(new.fingerprint())
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LeaseKeyRotated {
    key_fingerprint: String,
}

impl Event for LeaseKeyRotated {
    const KIND: &'static str = "lease.key_rotated";
}

impl Evidence for LeaseKeyRotated {
    fn summary(&self) -> String {
        format!("leases are now signed by {}", self.key_fingerprint)
    }
}

/// Check that a lease is well formed and was signed here, and say what became of it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "VerifyLease")]
pub struct Verify {
    /// An `agent-lease`.
    #[serde(deserialize_with = "strict")]
    pub lease: Value,
    /// Also require that it has not ended.
    #[serde(default)]
    pub live: bool,
}

/// The answer to [`Verify`].
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "VerifiedLease")]
pub struct LeaseVerification {
    /// Whether there are no errors.
    pub valid: bool,
    /// Absent unless the signature holds and the journal has the lease.
    pub status: Option<Status>,
    /// Each fault, with its place in the document.
    pub errors: Vec<Finding>,
}

impl Operation for Verify {
    const NAME: &'static str = "lease/verify";
    const ROLES: &'static [Role] = &[Role::Auditor, Role::Holder];
    type Output = LeaseVerification;

    fn run(self, engine: &Engine, _: &Caller) -> Result<LeaseVerification> {
        let Self { lease, live } = self;
        let mut errors =
            Validator::new(Some(Shape::Lease), None).validate(&lease.to_string()).findings;
        if errors.is_empty() {
            errors.extend(signature_fault(engine.home(), &lease)?);
        }
        let id = lease["lease_id"].as_str().and_then(|id| id.parse::<LeaseId>().ok());
        let status = engine.journal().read(|state| {
            let lease_state =
                id.filter(|_| errors.is_empty()).map(|id| LeaseState::find(state, id));
            Ok::<_, Error>(lease_state.transpose()?.flatten().map(|it| it.status(state.now())))
        })?;
        if live && errors.is_empty() {
            let objection = status.map_or(Some(super::Reason::LeaseUnknown), Status::denial_reason);
            errors.extend(objection.map(|reason| Finding::new("/lease_id", reason.explanation())));
        }
        Ok(LeaseVerification { valid: errors.is_empty(), status, errors })
    }

    fn outcome(verified: &LeaseVerification) -> Outcome {
        verified.valid.into()
    }
}

fn signature_fault(home: &Home, lease: &Value) -> Result<Option<Finding>> {
    let fingerprint = lease["key_fingerprint"].as_str().unwrap_or_default();
    if fingerprint == TEST_KEY_FINGERPRINT {
        let message = "it is signed with the contract's public test key, which proves nothing";
        return Ok(Some(Finding::new("/key_fingerprint", message)));
    }
    Ok(match LeaseKey::find(home, fingerprint)? {
        Some(key) if key.verifies(lease) => None,
        Some(_) => Some(Finding::new("/signature", "the lease was changed after it was signed")),
        None => Some(Finding::new("/key_fingerprint", "this issuer never had that key")),
    })
}
