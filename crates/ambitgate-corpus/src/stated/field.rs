//! The names under which front matter, registers and rules state each thing.

use unicode_normalization::UnicodeNormalization as _;

use super::Status;
use crate::DateOrder;

/// A thing that can be stated about a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field {
    Owner,
    Reviewed,
    Due,
    /// "Review date", which is the last review to some and the next to others.
    ReviewedOrDue,
    Interval,
    Status,
    /// A yes or no that gives the status if it has this value, as `draft: true` does.
    Flag(bool, Status),
    Trust,
    Critical,
    Precedence,
    Claims,
    CodePaths,
    Path,
    Id,
    Digest,
}

/// A known spelling of a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key {
    pub field: Field,
    /// Of two keys for one field, the lower rank stands.
    pub rank: usize,
    /// The order of day and month that the key's own convention fixes.
    pub order: Option<DateOrder>,
}

type Spellings = [(Field, &'static [&'static str])];

const ANYWHERE: &Spellings = &[
    (Field::Owner, &["owner", "owners", "documentowner", "contentowner", "ownerslack", "msauthor"]),
    (
        Field::Reviewed,
        &[
            "lastreviewed",
            "lastreviewedon",
            "lastrevieweddate",
            "lastreviewdate",
            "lastreview",
            "datelastreviewed",
            "dateoflastreview",
            "reviewed",
            "reviewedon",
            "reviewedat",
            "revieweddate",
            "datereviewed",
            "msdate",
        ],
    ),
    (
        Field::Due,
        &[
            "expires",
            "expiresat",
            "expireson",
            "expiry",
            "expirydate",
            "expirationdate",
            "validuntil",
            "nextreview",
            "nextreviewdate",
            "nextreviewdue",
            "dateofnextreview",
            "reviewby",
            "reviewdue",
            "reviewduedate",
        ],
    ),
    (
        Field::Interval,
        &[
            "reviewin",
            "maxage",
            "reviewinterval",
            "reviewcycle",
            "reviewfrequency",
            "msupdatecycle",
        ],
    ),
    (Field::ReviewedOrDue, &["reviewdate"]),
    (Field::Status, &["status", "documentstatus"]),
    (Field::Flag(true, Status::Draft), &["draft"]),
    (Field::Flag(true, Status::Archived), &["archived", "isarchived", "deprecated"]),
    (Field::Trust, &["trust", "trusttier", "trustlevel"]),
    (Field::Critical, &["critical"]),
    (Field::Precedence, &["precedence"]),
    (Field::Claims, &["claims"]),
    (Field::CodePaths, &["codepaths"]),
];

const REGISTER_ONLY: &Spellings = &[
    (Field::Path, &["path", "filepath", "documentpath", "file", "filename"]),
    (Field::Id, &["sourceid", "id"]),
    (Field::Digest, &["digest", "sha256", "contentsha256"]),
];

impl Key {
    /// A key of front matter or of a rule.
    pub fn of(name: &str) -> Option<Self> {
        Self::find(ANYWHERE, &fold(name))
    }

    /// A heading of the register.
    pub fn of_column(name: &str) -> Option<Self> {
        let name = fold(name);
        Self::find(ANYWHERE, &name).or_else(|| Self::find(REGISTER_ONLY, &name))
    }

    fn find(spellings: &Spellings, name: &str) -> Option<Self> {
        spellings.iter().find_map(|&(field, names)| {
            let rank = names.iter().position(|known| *known == name)?;
            let rank = if field == Field::ReviewedOrDue { usize::MAX } else { rank };
            Some(Self { field, rank, order: (name == "msdate").then_some(DateOrder::MonthFirst) })
        })
    }
}

/// Drops letter case and width, spaces and punctuation, so `Last Reviewed` is `last_reviewed`.
pub(crate) fn fold(name: &str) -> String {
    let mut folded = String::with_capacity(name.len());
    match name.is_ascii() {
        true => folded.extend(name.chars().filter(char::is_ascii_alphanumeric)),
        false => folded.extend(name.nfkc().filter(|c| c.is_alphanumeric())),
    }
    folded.make_ascii_lowercase();
    folded
}
