//! What is recorded.

use ambitgate_core::{Digest, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{EvidenceId, Result, Tables};

/// Something that happened. Its JSON is the body of a record, and has no member `charged_to`.
pub trait Event: Serialize + DeserializeOwned + 'static {
    /// Names the event in records. It needs no escaping in JSON.
    const KIND: &'static str;

    /// Whether [`apply`](Self::apply) may change tables. Only such events are folded in order
    /// when the tables are rebuilt.
    const CHANGES_STATE: bool = false;

    /// The only way that tables change. It may depend on nothing but its arguments.
    fn apply(&self, _id: EvidenceId, _at: Time, _tables: &mut dyn Tables) -> Result<()> {
        Ok(())
    }

    /// Gives each field and value by which a search finds this event.
    fn terms(&self, _add: &mut dyn FnMut(&'static str, &str)) {}

    /// Gives the terms that also depend on the record's place in the log.
    fn terms_at(&self, _index: u64, _add: &mut dyn FnMut(&'static str, &str)) {}

    /// The blobs that this event cites. They must be stored before it is appended.
    fn blobs(&self) -> Vec<Digest> {
        Vec::new()
    }
}
