//! The contract's signed lease, and the words of its records.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{LeaseId, Manifest};
use crate::{Digest, Time};

/// The most characters in a record's `reason`.
pub const MAX_REASON_LEN: usize = 500;
/// The most characters in a record's `platform`.
pub const MAX_PLATFORM_LEN: usize = 32;

/// An `agent-lease`: a granted manifest, signed by its issuer, for a limited time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lease {
    pub schema_version: String,
    pub lease_id: LeaseId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_lease_id: Option<LeaseId>,
    pub manifest: Manifest,
    pub declared_hash: Digest,
    #[serde(serialize_with = "milliseconds")]
    pub issued_at: Time,
    /// The lease is dead from this instant on.
    #[serde(serialize_with = "milliseconds")]
    pub expires_at: Time,
    pub issuer_session_id: String,
    pub key_fingerprint: String,
    /// HMAC-SHA256 of the canonical lease without this member.
    pub signature: Digest,
    #[serde(flatten)]
    pub other: serde_json::Map<String, Value>,
}

impl Lease {
    pub fn to_json(&self) -> Value {
        serde_json::to_value(self).expect("a lease has only string keys")
    }
}

/// Writes a time as the contract does.
pub fn milliseconds<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.3}"))
}

/// The hash that the contract gives a document: SHA-256 of its canonical bytes.
pub fn hash(document: &Value) -> Digest {
    Digest::of(crate::json::canonical(document))
}

/// How a process is held to its lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[display("{}", crate::json::name_of(self))]
pub enum Containment {
    /// By the operating system.
    Enforced,
    /// Only by its environment, which it can ignore.
    Advisory,
}
