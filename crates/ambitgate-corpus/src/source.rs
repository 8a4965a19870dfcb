//! What a survey says of one source: it is in, or it is out and why.

use std::collections::BTreeMap;
use std::fmt;

use ambitgate_core::{Digest, Time};
use serde::{Deserialize, Serialize};

use crate::When;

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

/// What keeps a source out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Exclusion {
    pub reason: Reason,
    /// The facts and their place, safe to print.
    pub detail: String,
}

/// The kinds of [`Exclusion`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Overdue,
    CodeChanged,
    ChangedSinceReview,
    NoOwner,
    NoReviewDate,
    NoExpiry,
    FutureReview,
    AmbiguousDate,
    UnreadableDate,
    UnreadableMetadata,
    UnreadableFile,
    Missing,
    BadName,
    Link,
    KeyFile,
    Placeholder,
    Untrusted,
    Draft,
    Archived,
}

impl Reason {
    pub(crate) fn because(self, detail: impl Into<String>) -> Exclusion {
        Exclusion { reason: self, detail: detail.into() }
    }

    /// How a source that is out for this reason gets in.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Overdue => "review it, then update its review date or its expiry",
            Self::CodeChanged => "check it against the code, then update its review date",
            Self::ChangedSinceReview => "review it, then update its digest in the register",
            Self::NoOwner => "name an owner in front matter, CODEOWNERS, a register or `--owner`",
            Self::NoReviewDate => "state `last_reviewed`, or give a default with `--reviewed DATE`",
            Self::NoExpiry => "state `review_in` or `expires`, or give a default: `--max-age 180d`",
            Self::FutureReview => "give the date on which it was last reviewed",
            Self::AmbiguousDate => {
                "write YYYY-MM-DD, or set `date_order` (`--date-order`) to day-first or month-first"
            }
            Self::UnreadableDate => "write dates as YYYY-MM-DD, and intervals like `6 months`",
            Self::UnreadableMetadata => "correct it at the place named",
            Self::UnreadableFile => "make it a readable file, or name it in .ambitgateignore",
            Self::Missing => {
                "give the path from the corpus root, or an Id and a Digest if it is not a file"
            }
            Self::BadName => "rename the file",
            Self::Link => "copy what it points to into the corpus, or name it in .ambitgateignore",
            Self::KeyFile => "keep keys outside the corpus",
            Self::Placeholder => "put the real file in its place, as `git lfs pull` does",
            Self::Untrusted => "raise its `trust` once it has been vetted",
            Self::Draft => "change its `status` when it is approved",
            Self::Archived => "change its `status` if it is in force again",
        }
    }
}

/// The same spelling as in JSON.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
