//! A record as it is shown: abridged in a listing, or spelled out in an export.

use std::borrow::Cow;

use ambitgate_journal::Entry;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::engine::{Evidence, Members};
use crate::records::registry;
use crate::{Engine, Error, EvidenceId, Result, Time};

/// A record, with the members of its kind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LogEntry")]
pub struct LogEntry<Body = Map<String, Value>> {
    /// Its place in the journal, and the start of its hash.
    pub id: EvidenceId,
    /// When it was recorded.
    pub at: Time,
    /// Such as `gate` or `lease.check`.
    pub kind: String,
    /// One line for people.
    pub summary: String,
    /// The members of its kind.
    #[serde(flatten)]
    pub body: Body,
}

impl LogEntry {
    pub(crate) fn abridged(entry: &Entry) -> Result<Self> {
        let event = registry().decode(entry)?;
        let mut shown = LogEntry::stored(entry, &*event)?;
        event.abridge(&mut shown.body)?;
        shown.parsed(entry)
    }
}

impl<'a> LogEntry<Members<'a>> {
    pub(crate) fn expanded(
        engine: &Engine,
        entry: &'a Entry,
        event: &dyn Evidence,
    ) -> Result<Self> {
        let mut shown = Self::stored(entry, event)?;
        event.expand(engine, entry.at, &mut shown.body)?;
        Ok(shown)
    }

    pub(crate) fn parsed(self, entry: &Entry) -> Result<LogEntry> {
        let Self { id, at, kind, summary, body: Members(members) } = self;
        let body = members.into_iter().map(|(name, text)| Ok((name, text.get().parse()?)));
        let body = body.collect::<Result<_, _>>().map_err(|error| damaged(entry, error))?;
        Ok(LogEntry { id, at, kind, summary, body })
    }

    fn stored(entry: &'a Entry, event: &dyn Evidence) -> Result<Self> {
        let members: IndexMap<String, &RawValue> =
            serde_json::from_str(entry.body()).map_err(|error| damaged(entry, error))?;
        let own = members
            .into_iter()
            .filter(|(name, _)| !["id", "at", "kind", "summary"].contains(&&**name));
        let body = Members(own.map(|(name, text)| (name, Cow::Borrowed(text))).collect());
        Ok(Self {
            id: entry.id,
            at: entry.at,
            kind: entry.kind.clone(),
            summary: event.summary(),
            body,
        })
    }
}

/// A record in one line, if its kind is known.
pub fn summary(entry: &Entry) -> Option<String> {
    registry().decode(entry).ok().map(|event| event.summary())
}

pub(super) fn damaged(entry: &Entry, error: serde_json::Error) -> Error {
    Error::refused("record_damaged", error).about(entry.id).help("run `journal verify`")
}
