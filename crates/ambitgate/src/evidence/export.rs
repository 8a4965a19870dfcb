//! Exporting records.

use std::ops::Range;

use ambitgate_journal::store::PAGE_BYTES;
use ambitgate_journal::{Elsewhere, Entry, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::log::or_null;
use super::shown::damaged;
use super::{Log, LogEntry, window};
use crate::engine::{Caller, Operation, Role};
use crate::records::registry;
use crate::{Engine, Result, Time};

/// Export one page of records, whole. A gate decision comes with each comparison that it made.
/// The filters are those of `journal/log`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// The position to start at: 0, then each answer's `next`.
    pub from: u64,
    /// Only the lease contract's records, in its own format.
    pub lease_records: bool,
    /// What one lease was told, did and was denied.
    pub lease_id: Option<String>,
    /// The decisions and model calls of one request.
    pub request_id: Option<String>,
    /// Gate decisions with a candidate from this source.
    pub source_id: Option<String>,
    /// One corpus's releases and decisions.
    pub corpus: Option<String>,
    /// Such as `PASS` or `FAIL`.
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
}

impl Export {
    /// Enough records to keep every core busy.
    const PAGE: u64 = 1024;
    /// About 16 MiB, so that large records come fewer at a time.
    const STORE_PAGES: usize = 4;

    fn query(&self) -> Result<Query> {
        let Self { lease_id, request_id, source_id, corpus, status, kind, since, until, .. } =
            self.clone();
        let log = Log {
            lease_id,
            request_id,
            source_id,
            corpus,
            status,
            kind,
            since,
            until,
            ..Log::default()
        };
        Ok(Query { after: self.from.checked_sub(1), ..log.query()? })
    }

    /// The runs of records that make this page, and where the next page starts.
    fn page(&self, engine: &Engine) -> Result<(Vec<Range<u64>>, Option<u64>)> {
        let query = self.query()?;
        if query.terms.is_empty() {
            return engine.journal().read(|snapshot| {
                let Range { start, end } = query.range(snapshot)?;
                let most = start..end.min(start.saturating_add(Self::PAGE));
                let page = snapshot.first_pages(most, Self::STORE_PAGES)?;
                let next = (page.end < end).then_some(page.end);
                Ok((vec![page], next))
            });
        }
        let found = engine.journal().search_map(&query, |it| (it.id.index(), it.bytes().len()))?;
        let (mut runs, mut bytes) = (Vec::<Range<u64>>::new(), 0);
        for &(index, size) in &found {
            if bytes > Self::STORE_PAGES * PAGE_BYTES {
                return Ok((runs, Some(index)));
            }
            bytes += size;
            match runs.last_mut() {
                Some(run) if run.end == index => run.end += 1,
                _ => runs.push(index..index + 1),
            }
        }
        let next = runs.last().filter(|_| found.len() == query.limit).map(|run| run.end);
        Ok((runs, next))
    }
}

/// One page of an export.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Exported {
    /// In the journal's order.
    #[schemars(with = "Vec<Value>")]
    pub records: Vec<Box<RawValue>>,
    /// Absent at the end of the journal.
    pub next: Option<u64>,
    /// The records that are pruned, and so are in no page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<Elsewhere>,
}

impl Operation for Export {
    const NAME: &'static str = "journal/export";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Exported;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Exported> {
        let render = |entry: Entry| {
            let event = registry().decode(&entry)?;
            let text = match self.lease_records {
                true => event.lease_record(entry.at).map(|record| to_raw_value(&record)),
                false => Some(to_raw_value(&LogEntry::expanded(engine, &entry, &*event)?)),
            };
            text.transpose().map_err(|error| damaged(&entry, error))
        };
        let (runs, next) = self.page(engine)?;
        let _turn = engine.turn_to_scan();
        engine.journal().read(|snapshot| {
            let mut records = Vec::new();
            // A scan checks each run against the head, which a search does not.
            for run in runs {
                snapshot.scan(run, render, |record: Result<_>| {
                    record.map(|record| records.extend(record))
                })?;
            }
            Ok(Exported { records, next, elsewhere: snapshot.elsewhere()? })
        })
    }
}
