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
    /// A name such as `State`, which may mean anything. Where no status is stated, a word under it
    /// that means draft or archived keeps the source out. Other words say nothing.
    StatusHint,
    /// As `Flag`, for a heading such as `Approved` that may hold a date or a name instead.
    FlagHint(bool, Status),
    Trust,
    Critical,
    Precedence,
    Claims,
    CodePaths,
    Path,
    Id,
    Digest,
}

impl Field {
    pub fn is_hint(self) -> bool {
        matches!(self, Self::StatusHint | Self::FlagHint(..))
    }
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
    (
        Field::Status,
        &[
            "status",
            "documentstatus",
            "docstatus",
            "approvalstatus",
            "approvalstate",
            "contentstatus",
            "currentstatus",
            "documentstate",
            "lifecyclestate",
            "lifecyclestatus",
            "moderationstate",
            "moderationstatus",
            "pagestatus",
            "policystatus",
            "poststatus",
            "publicationstatus",
            "publishingstatus",
            "publishstatus",
            "workflowstate",
            "workflowstatus",
        ],
    ),
    (Field::StatusHint, &["state", "stage", "lifecycle", "approval", "reviewstatus"]),
    (Field::Flag(true, Status::Draft), &["draft", "isdraft"]),
    (Field::Flag(true, Status::Archived), &["archived", "isarchived", "deprecated"]),
    (Field::FlagHint(false, Status::Draft), &["approved", "isapproved", "ispublished"]),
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
    (Field::FlagHint(false, Status::Draft), &["published", "released", "signedoff", "final"]),
    (Field::FlagHint(false, Status::Archived), &["active", "isactive", "current", "inforce"]),
    (
        Field::FlagHint(true, Status::Archived),
        &["obsolete", "retired", "superseded", "withdrawn", "deleted", "isdeleted"],
    ),
];

/// A heading that has one of these in it is a [`Field::StatusHint`].
const STATUS_LIKE: [&str; 7] =
    ["status", "state", "stage", "phase", "lifecycle", "approval", "workflow"];

impl Key {
    pub const STATUS_HINT: Self = Self { field: Field::StatusHint, rank: usize::MAX, order: None };

    /// A key of front matter or of a rule.
    pub fn of(name: &str) -> Option<Self> {
        Self::find(ANYWHERE, &fold(name))
    }

    /// A heading of the register.
    pub fn of_column(name: &str) -> Option<Self> {
        let name = fold(name);
        let known = Self::find(ANYWHERE, &name).or_else(|| Self::find(REGISTER_ONLY, &name));
        known
            .or_else(|| STATUS_LIKE.iter().any(|it| name.contains(it)).then_some(Self::STATUS_HINT))
    }

    fn find(spellings: &Spellings, name: &str) -> Option<Self> {
        spellings.iter().find_map(|&(field, names)| {
            let rank = names.iter().position(|known| *known == name)?;
            let rank =
                if field == Field::ReviewedOrDue || field.is_hint() { usize::MAX } else { rank };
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
