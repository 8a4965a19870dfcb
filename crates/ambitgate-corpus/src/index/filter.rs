//! The condition to put in a store's query, so that retrieval returns only what the gate admits.

use std::time::Duration;

use ambitgate_core::Time;
use ambitgate_core::context::Manifest;
use serde_json::{Value, json};

use super::keys;

/// Selects the chunks that carry a release's stamp and whose source has not expired.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Filter {
    pub release_id: String,
    /// Sorted.
    pub expired: Vec<String>,
    /// When the next source has to be left out. Make a new filter before then.
    pub valid_until: Option<Time>,
}

impl Filter {
    /// Retrieval comes before the decision, so a source is left out this long before it expires.
    pub const LEAD: Duration = Duration::from_secs(10);

    /// The filter for queries that start at `until` or earlier: now, if it is made for each one.
    pub fn new(manifest: &Manifest, until: Time) -> Self {
        let horizon = until.saturating_add(Self::LEAD);
        let (mut expired, mut valid_until) = (Vec::new(), None::<Time>);
        for source in manifest.sources() {
            if horizon >= source.expires_at {
                expired.push(source.source_id.into());
            } else if valid_until.is_none_or(|earliest| source.expires_at < earliest) {
                valid_until = Some(source.expires_at);
            }
        }
        let lead = Self::LEAD.as_micros() as i64;
        let valid_until = valid_until.map(|expiry| Time::from_micros(expiry.micros() - lead));
        Self { release_id: manifest.release_id().into(), expired, valid_until }
    }

    /// A `where` for Chroma. `prefix` is [`keys::PREFIX`], or empty for the bare names.
    pub fn chroma(&self, prefix: &str) -> Value {
        let [release_key, source_key] = key_names(prefix);
        let release = json!({release_key: {"$eq": self.release_id}});
        // Chroma refuses an empty `$nin`, and an `$and` of one.
        if self.expired.is_empty() {
            return release;
        }
        json!({"$and": [release, {source_key: {"$nin": self.expired}}]})
    }

    /// A `filter` for Qdrant. For a nested stamp `prefix` holds the path: `metadata.ambitgate_`.
    pub fn qdrant(&self, prefix: &str) -> Value {
        let [release_key, source_key] = key_names(prefix);
        let mut filter =
            json!({"must": [{"key": release_key, "match": {"value": self.release_id}}]});
        if !self.expired.is_empty() {
            filter["must_not"] = json!([{"key": source_key, "match": {"any": self.expired}}]);
        }
        filter
    }
}

fn key_names(prefix: &str) -> [String; 2] {
    [keys::CONTEXT_RELEASE_ID, keys::SOURCE_ID].map(|key| format!("{prefix}{}", keys::bare(key)))
}
