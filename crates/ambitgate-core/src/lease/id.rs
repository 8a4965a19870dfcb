//! The name of a lease.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::text::quote;

/// A lower-case UUID. It names a lease and proves nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LeaseId(pub [u8; 16]);

/// The bytes in each hyphenated group.
const GROUPS: [usize; 5] = [4, 2, 2, 2, 6];

impl LeaseId {
    /// A version 4 UUID.
    pub fn from_random(mut bytes: [u8; 16]) -> Self {
        bytes[6] = bytes[6] & 0x0f | 0x40;
        bytes[8] = bytes[8] & 0x3f | 0x80;
        Self(bytes)
    }

    pub(super) fn pattern() -> String {
        format!("^{}$", GROUPS.map(|bytes| format!("[0-9a-f]{{{}}}", 2 * bytes)).join("-"))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (mut id, mut at) = ([0; 16], 0);
        let mut groups = text.split('-');
        for bytes in GROUPS {
            let group = groups.next().filter(|group| is_lower_hex(group))?;
            const_hex::decode_to_slice(group, &mut id[at..at + bytes]).ok()?;
            at += bytes;
        }
        groups.next().is_none().then_some(Self(id))
    }
}

pub(super) fn is_lower_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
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

impl fmt::Display for LeaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut buffer = const_hex::Buffer::<16>::new();
        let hex = buffer.format(&self.0);
        write!(f, "{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
    }
}

impl fmt::Debug for LeaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

crate::serde_as_text!(LeaseId);

impl JsonSchema for LeaseId {
    fn schema_name() -> Cow<'static, str> {
        "LeaseId".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": Self::pattern()})
    }
}
