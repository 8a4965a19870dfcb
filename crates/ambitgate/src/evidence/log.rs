//! Finding records.

use ambitgate_core::text::quote;
use ambitgate_journal::Query;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LogEntry, window};
use crate::engine::{Caller, Operation, Role};
use crate::records::registry;
use crate::{Engine, Error, EvidenceId, Result, Time};

/// Find records. All the filters that are given must hold.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    /// What one lease was told, did and was denied.
    pub lease_id: Option<String>,
    /// The decisions and model calls of one request.
    pub request_id: Option<String>,
    /// Gate decisions with a candidate from this source.
    pub source_id: Option<String>,
    /// One corpus's releases and decisions.
    pub corpus: Option<String>,
    /// Such as `PASS` or `FAIL`, or for a model call `accepted` or `refused`.
    #[schemars(extend("enum" = or_null(registry().statuses())))]
    pub status: Option<String>,
    /// Such as `gate`, `assembly` or `release`.
    #[schemars(extend("enum" = or_null(registry().kinds().names())))]
    pub kind: Option<String>,
    /// From this time, this date in UTC, or this long ago, as in `7d`.
    #[serde(deserialize_with = "window::since")]
    #[schemars(with = "Option<window::Moment>")]
    pub since: Option<Time>,
    /// Up to this time, given in the same way. A date includes the whole day.
    #[serde(deserialize_with = "window::until")]
    #[schemars(with = "Option<window::Moment>")]
    pub until: Option<Time>,
    /// Only records later than this one, to page forwards.
    pub after: Option<EvidenceId>,
    /// Only records earlier than this one, to page backwards.
    pub before: Option<EvidenceId>,
    /// By default the oldest comes first.
    pub newest_first: bool,
    /// At most 1,000, which is also the default.
    pub limit: Option<usize>,
}

impl Log {
    /// The most records in one answer.
    pub const PAGE: usize = 1000;

    pub(super) fn query(self) -> Result<Query> {
        window::require_order(self.since, self.until)?;
        let terms = [
            ("lease", self.lease_id),
            ("request", self.request_id),
            ("source", self.source_id),
            ("corpus", self.corpus),
            (
                "status",
                self.status.map(|it| known("status", &it, registry().statuses())).transpose()?,
            ),
            (
                "kind",
                self.kind.map(|it| known("kind", &it, registry().kinds().names())).transpose()?,
            ),
        ];
        Ok(Query {
            terms: terms
                .into_iter()
                .filter_map(|(field, value)| Some((field.into(), value?)))
                .collect(),
            since: self.since,
            until: self.until,
            after: self.after.map(|id| id.index()),
            before: self.before.map(|id| id.index()),
            newest_first: self.newest_first,
            limit: self.limit.unwrap_or(Self::PAGE).min(Self::PAGE),
            ..Query::default()
        })
    }
}

impl Operation for Log {
    const NAME: &'static str = "journal/log";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Vec<LogEntry>;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Vec<LogEntry>> {
        let query = self.query()?;
        engine
            .journal()
            .search_map(&query, |entry| LogEntry::abridged(&entry))?
            .into_iter()
            .collect()
    }
}

/// `given` as records spell it. A misspelling would find nothing, which reads as nothing having
/// happened.
fn known(field: &str, given: &str, all: impl IntoIterator<Item: Into<String>>) -> Result<String> {
    let all = Vec::from_iter(all.into_iter().map(Into::<String>::into));
    all.iter().find(|name| name.eq_ignore_ascii_case(given)).cloned().ok_or_else(|| {
        Error::invalid("request_invalid", format!("no record has the {field} {}", quote(given)))
            .help(format!("a {field} is one of {}", all.join(", ")))
    })
}

pub(super) fn or_null(all: impl IntoIterator<Item: Into<String>>) -> Vec<Option<String>> {
    all.into_iter().map(|name| Some(name.into())).chain([None]).collect()
}
