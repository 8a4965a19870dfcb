//! Why a build leaves a source out.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::value::{self, StrDeserializer};
use serde::{Deserialize, Serialize};

/// What keeps a source out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Exclusion {
    /// Its kind.
    pub reason: ExclusionReason,
    /// The facts and their place, safe to print.
    pub detail: String,
}

/// The kinds of [`Exclusion`].
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each has its remedy below, and a row in docs/releases.md")]
pub enum ExclusionReason {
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

impl ExclusionReason {
    /// This reason, with its facts.
    pub fn because(self, detail: impl Into<String>) -> Exclusion {
        Exclusion { reason: self, detail: detail.into() }
    }

    /// Someone decided that the source stays out.
    pub fn is_deliberate(self) -> bool {
        matches!(self, Self::Untrusted | Self::Draft | Self::Archived)
    }

    /// The source's last review no longer holds.
    pub fn needs_review(self) -> bool {
        matches!(self, Self::Overdue | Self::CodeChanged | Self::ChangedSinceReview)
    }

    pub(crate) fn remedies(reasons: &[Self]) -> String {
        Vec::from_iter(reasons.iter().map(|it| it.remedy())).join("; ")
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
            Self::UnreadableMetadata => "correct it at the place that `release build` names",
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
impl fmt::Display for ExclusionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for ExclusionReason {
    type Err = value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(StrDeserializer::new(text))
    }
}
