//! The name of a lease.

use std::str::FromStr;

use derive_more::Display;
use schemars::json_schema;
use uuid::{Builder, Uuid};

use crate::text::quote;

/// A lower-case UUID. It names a lease and proves nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Debug, Display)]
#[debug("{}", self)]
#[display("{}", Uuid::from_bytes(*_0))]
pub struct LeaseId(pub [u8; 16]);

impl LeaseId {
    /// A version 4 UUID.
    pub fn from_random(bytes: [u8; 16]) -> Self {
        Self(Builder::from_random_bytes(bytes).into_uuid().into_bytes())
    }

    pub(super) fn pattern() -> String {
        format!("^{}$", [8, 4, 4, 4, 12].map(|digits| format!("[0-9a-f]{{{digits}}}")).join("-"))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        // The parser would also take upper case, braces, or no hyphens.
        let is_plain = text.len() == 36 && !text.bytes().any(|byte| byte.is_ascii_uppercase());
        Uuid::try_parse(text).ok().filter(|_| is_plain).map(|id| Self(id.into_bytes()))
    }
}

/// The text was not a lease id.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a lease id, which is a UUID in lower case", quote(.0))]
pub struct InvalidLeaseId(String);

impl FromStr for LeaseId {
    type Err = InvalidLeaseId;

    fn from_str(text: &str) -> Result<Self, InvalidLeaseId> {
        Self::parse(text).ok_or_else(|| InvalidLeaseId(text.into()))
    }
}

crate::serde_as_text!(LeaseId);
crate::json_schema_by!(LeaseId, |_| json_schema!({"type": "string", "pattern": Self::pattern()}));
