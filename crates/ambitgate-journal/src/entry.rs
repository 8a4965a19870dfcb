//! Records and their names.

use std::borrow::Cow;
use std::fmt;
use std::io::Write as _;
use std::str::FromStr;

use ambitgate_core::text::quote;
use ambitgate_core::{Digest, Time};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

use crate::store::Row;
use crate::{Error, Event, Result, tree};

/// Ten thousand candidates with long ids take a few megabytes.
pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;

/// Names one record: its place in the log, and the start of its leaf hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EvidenceId {
    index: u64,
    hash: [u8; 8],
}

impl EvidenceId {
    pub(crate) fn new(index: u64, leaf_hash: Digest) -> Self {
        Self { index, hash: std::array::from_fn(|i| leaf_hash.0[i]) }
    }

    /// The record's place in the log, counted from zero.
    pub fn index(self) -> u64 {
        self.index
    }
}

impl fmt::Display for EvidenceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}-{:016x}", self.index, u64::from_be_bytes(self.hash)))
    }
}

impl fmt::Debug for EvidenceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for EvidenceId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = text.split_once('-').and_then(|(index, hash)| {
            let hash = const_hex::decode_to_array(hash).ok().filter(|_| hash.len() == 16)?;
            Some(Self { index: decimal(index)?, hash })
        });
        parsed.ok_or_else(|| {
            let text = quote(text);
            Error::Invalid(format!("{text} is not an evidence id, such as 42-9f86d081884c7d65"))
        })
    }
}

/// A number in its one decimal spelling, small enough for every store's integers.
pub(crate) fn decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|&n: &u64| n < i64::MAX as u64 && n.to_string() == text)
}

ambitgate_core::serde_as_text!(EvidenceId);

impl JsonSchema for EvidenceId {
    fn schema_name() -> Cow<'static, str> {
        "EvidenceId".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^(0|[1-9][0-9]{0,17})-[0-9a-fA-F]{16}$"})
    }
}

/// One record of the log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub id: EvidenceId,
    pub at: Time,
    pub kind: String,
    pub(crate) hash: Digest,
    leaf: String,
    body_start: usize,
}

impl Entry {
    /// The exact leaf, `{"at":"…","kind":"…","body":…}`, on one line.
    pub fn bytes(&self) -> &[u8] {
        self.leaf.as_bytes()
    }

    /// The leaf as text.
    pub fn text(&self) -> &str {
        &self.leaf
    }

    /// The event, as JSON.
    pub fn body(&self) -> &str {
        &self.leaf[self.body_start..self.leaf.len() - 1]
    }

    /// The [account](crate::account) that this record is charged to.
    pub fn account(&self) -> Option<&str> {
        Some(self.body().strip_prefix(r#"{"charged_to":""#)?.split_once('"')?.0)
    }

    /// The event, or `None` if the record is of another kind.
    pub fn event<E: Event>(&self) -> Result<Option<E>> {
        (self.kind == E::KIND).then(|| self.parse_body()).transpose()
    }

    pub(crate) fn parse_body<E: Event>(&self) -> Result<E> {
        serde_json::from_str(self.body()).map_err(|error| {
            let error = quote(&error.to_string());
            Error::Damaged(format!("record {} is not a valid `{}`: {error}", self.id, E::KIND))
        })
    }

    /// The leaf that records `event`.
    pub(crate) fn encode<E: Event>(at: Time, account: Option<&str>, event: &E) -> Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Charged<'a, E> {
            charged_to: &'a str,
            #[serde(flatten)]
            event: &'a E,
        }
        let refuse = |why: &dyn fmt::Display| {
            Error::Invalid(format!("a `{}` cannot be recorded: {why}", E::KIND))
        };
        let mut leaf = Vec::with_capacity(4096);
        write!(leaf, r#"{{"at":"{at:.6}","kind":"{}","body":"#, E::KIND).map_err(|e| refuse(&e))?;
        match account {
            Some(charged_to) => serde_json::to_writer(&mut leaf, &Charged { charged_to, event }),
            None => serde_json::to_writer(&mut leaf, event),
        }
        .map_err(|e| refuse(&e))?;
        leaf.push(b'}');
        if leaf.len() > MAX_RECORD_BYTES {
            return Err(Error::RecordTooLarge);
        }
        // Raw JSON inside an event may break lines, though only between tokens.
        if leaf.contains(&b'\n') {
            leaf.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
        }
        Ok(leaf)
    }

    /// Reads a stored row, which must match the hash stored with it.
    pub(crate) fn from_row(row: Row) -> Result<Self> {
        let hash = tree::leaf_hash(&row.leaf);
        if !row.hashes.starts_with(&hash.0) {
            return Err(Error::Damaged(format!("record {} does not match its hash", row.index)));
        }
        Self::from_leaf(row.index, hash, row.leaf)
    }

    pub(crate) fn from_leaf(index: u64, hash: Digest, leaf: Vec<u8>) -> Result<Self> {
        let id = EvidenceId::new(index, hash);
        let parsed = String::from_utf8(leaf).ok().and_then(|leaf| {
            let (at, rest) = leaf.strip_prefix(r#"{"at":""#)?.split_once('"')?;
            let (kind, rest) = rest.strip_prefix(r#","kind":""#)?.split_once('"')?;
            let body = rest.strip_prefix(r#","body":"#)?.strip_suffix('}')?;
            let body_start = leaf.len() - body.len() - 1;
            Some(Self { id, at: at.parse().ok()?, kind: kind.into(), hash, body_start, leaf })
        });
        parsed.ok_or_else(|| Error::Damaged(format!("record {index} is malformed")))
    }
}
