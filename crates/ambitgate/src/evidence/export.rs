//! Exporting records.

use ambitgate_journal::Entry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::LogEntry;
use super::shown::damaged;
use crate::engine::{Caller, Operation, Role};
use crate::records::registry;
use crate::{Engine, Result};

/// Export one page of records, whole. A gate decision comes with each comparison that it made.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// The position to start at: 0, then each answer's `next`.
    pub from: u64,
    /// Only the lease contract's records, in its own format.
    pub lease_records: bool,
}

impl Export {
    /// Enough records to keep every core busy.
    const PAGE: u64 = 1024;
    /// About 16 MiB, so that large records come fewer at a time.
    const STORE_PAGES: usize = 4;
}

/// One page of an export.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Exported {
    /// In the journal's order.
    #[schemars(with = "Vec<Value>")]
    pub records: Vec<Box<RawValue>>,
    /// Absent at the end of the journal.
    pub next: Option<u64>,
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
        let _turn = engine.turn_to_scan();
        engine.journal().read(|snapshot| {
            let page = snapshot
                .first_pages(self.from..self.from.saturating_add(Self::PAGE), Self::STORE_PAGES)?;
            let (end, mut records) = (page.end, Vec::new());
            snapshot.scan(page, render, |record: Result<_>| {
                record.map(|record| records.extend(record))
            })?;
            Ok(Exported { records, next: (end < snapshot.size()).then_some(end) })
        })
    }
}
