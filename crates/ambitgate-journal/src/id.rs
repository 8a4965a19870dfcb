//! The names of records.

use std::str::FromStr;

use ambitgate_core::Digest;
use ambitgate_core::text::quote;
use derive_more::Display;
use schemars::json_schema;

use crate::{Error, Result};

/// Names one record: its place in the log, and the start of its leaf hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, derive_more::Debug)]
#[display("{}", format!("{index}-{:016x}", u64::from_be_bytes(*hash)))]
#[debug("{}", self)]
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
ambitgate_core::json_schema_by!(
    EvidenceId,
    |_| json_schema!({"type": "string", "pattern": "^(0|[1-9][0-9]{0,17})-[0-9a-fA-F]{16}$"})
);
