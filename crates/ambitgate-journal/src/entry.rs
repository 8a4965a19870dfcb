//! A record, as it is stored and read.

use std::fmt;
use std::io::Write as _;

use ambitgate_core::text::quote;
use ambitgate_core::{Digest, Time};
use serde::Serialize;

use crate::error::MAX_RECORD_BYTES;
use crate::store::Row;
use crate::{Error, Event, EvidenceId, Result, tree};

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
