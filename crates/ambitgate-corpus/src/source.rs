//! What a survey says of one source: it is in, or it is out and why.

use std::collections::BTreeMap;

use ambitgate_core::{Digest, Time};
use serde::{Deserialize, Serialize};

use crate::{Exclusion, When};

/// An eligible source. Serialised, it is a row of the release's list of sources.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Source {
    pub source_id: String,
    #[serde(skip)]
    pub content_sha256: Digest,
    pub owner: String,
    pub trust: Trust,
    /// Absent if the source states an expiry and no review.
    pub reviewed: Option<When>,
    /// Nothing about this source states its review date; it took the corpus's default.
    #[serde(skip_serializing_if = "is_false")]
    pub reviewed_by_default: bool,
    /// The date that its expiry follows from is in its own bytes, so renewing it changes its digest.
    #[serde(skip_serializing_if = "is_false")]
    pub date_in_page: bool,
    #[serde(skip)]
    pub expires_at: Time,
    #[serde(skip_serializing_if = "is_false")]
    pub critical: bool,
    #[serde(skip)]
    pub precedence: i64,
    #[serde(skip)]
    pub claims: BTreeMap<String, String>,
}

fn is_false(value: &bool) -> bool {
    !value
}

/// How far a source is to be believed. Only `Untrusted` keeps it out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    Untrusted,
    Trusted,
    Authoritative,
}

/// A source that is left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Excluded {
    pub source_id: String,
    #[serde(flatten)]
    pub objection: Exclusion,
    /// What else keeps it out, and would still once `objection` was met.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<Exclusion>,
    pub owner: Option<String>,
    pub critical: bool,
}

impl Excluded {
    pub fn objections(&self) -> impl Iterator<Item = &Exclusion> {
        std::iter::once(&self.objection).chain(&self.also)
    }
}
