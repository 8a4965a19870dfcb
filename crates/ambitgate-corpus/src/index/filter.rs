//! The condition to put in a store's query, so that retrieval returns only what the gate admits.

use std::time::Duration;

use ambitgate_core::Time;
use ambitgate_core::context::Manifest;
use serde::Serialize;
use serde_json::{Value, json};

use super::keys;

/// Selects the chunks that carry a release's stamp and whose source has not expired.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Filter {
    pub release_id: String,
    /// Sorted.
    pub expired: Vec<String>,
    /// The ids of the other sources. Absent if there are none, or too many to list.
    pub sources: Option<Vec<String>>,
    /// The digests of those.
    pub digests: Option<Vec<String>>,
    /// When the next source has to be left out. Make a new filter before then.
    pub valid_until: Option<Time>,
}

impl Filter {
    /// Retrieval comes before the decision, so a source is left out this long before it expires.
    pub const LEAD: Duration = Duration::from_secs(10);
    /// Listing this many sources adds about 100 KB to every query.
    pub const MAX_SOURCES: usize = 1000;

    /// The filter for queries that start at `until` or earlier: now, if it is made for each one.
    pub fn new(manifest: &Manifest, until: Time) -> Self {
        Self::listing(manifest, until, 0)
    }

    /// As [`Self::new`]. With up to `max_sources` that have not expired, it compares digests too.
    pub fn listing(manifest: &Manifest, until: Time, max_sources: usize) -> Self {
        let horizon = until.saturating_add(Self::LEAD);
        let (mut expired, mut valid_until) = (Vec::new(), None::<Time>);
        for source in manifest.sources() {
            if horizon >= source.expires_at {
                expired.push(source.source_id.into());
            } else if valid_until.is_none_or(|earliest| source.expires_at < earliest) {
                valid_until = Some(source.expires_at);
            }
        }
        let fresh = manifest.sources().filter(|source| horizon < source.expires_at);
        let fresh = fresh.map(|it| (it.source_id.to_owned(), it.content_sha256.to_string()));
        let is_listed = (1..=max_sources).contains(&(manifest.sources().len() - expired.len()));
        let (sources, digests) = is_listed.then(|| fresh.unzip()).unzip();
        let lead = Self::LEAD.as_micros() as i64;
        let valid_until = valid_until.map(|expiry| Time::from_micros(expiry.micros() - lead));
        Self { release_id: manifest.release_id().into(), expired, sources, digests, valid_until }
    }

    /// A `where` for Chroma. `prefix` is [`keys::PREFIX`], or empty for the bare names.
    pub fn chroma(&self, prefix: &str) -> Value {
        let [release_key, source_key, digest_key] = Self::keys(prefix);
        let release = json!({release_key: {"$eq": self.release_id}});
        match (&self.sources, &self.digests) {
            (Some(sources), Some(digests)) => json!({"$and": [
                release, {source_key: {"$in": sources}}, {digest_key: {"$in": digests}},
            ]}),
            // Chroma refuses an empty list, and an `$and` of one.
            _ if self.expired.is_empty() => release,
            _ => json!({"$and": [release, {source_key: {"$nin": self.expired}}]}),
        }
    }

    /// A `filter` for Qdrant. For a nested stamp `prefix` holds the path: `metadata.ambitgate_`.
    pub fn qdrant(&self, prefix: &str) -> Value {
        let [release_key, source_key, digest_key] = Self::keys(prefix);
        let release = json!({"key": release_key, "match": {"value": self.release_id}});
        let any = |key: &str, values: &[String]| json!({"key": key, "match": {"any": values}});
        match (&self.sources, &self.digests) {
            (Some(sources), Some(digests)) => {
                json!({"must": [release, any(&source_key, sources), any(&digest_key, digests)]})
            }
            _ if self.expired.is_empty() => json!({"must": [release]}),
            _ => json!({"must": [release], "must_not": [any(&source_key, &self.expired)]}),
        }
    }

    fn keys(prefix: &str) -> [String; 3] {
        [keys::CONTEXT_RELEASE_ID, keys::SOURCE_ID, keys::SOURCE_CONTENT_SHA256]
            .map(|key| format!("{prefix}{}", keys::bare(key)))
    }
}
