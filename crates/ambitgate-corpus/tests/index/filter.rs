//! Filters for stores that keep the release id on each chunk.

use ambitgate_corpus::index::{Filter, keys};
use serde_json::json;

use crate::{EXPIRED, FRESH, digest, now, release};

#[test]
fn a_filter_names_the_release_and_the_expired_sources() {
    let at_horizon = "2026-01-01T00:00:10Z";
    let soon = "2026-01-01T00:00:10.000001Z";
    let sources = [("a", "", EXPIRED), ("b", "", at_horizon), ("c", "", FRESH), ("d", "", soon)];
    let filter = Filter::new(&release("r1", &sources), now());
    assert_eq!(filter.valid_until, Some("2026-01-01T00:00:00.000001Z".parse().unwrap()));
    assert_eq!(
        filter.chroma(keys::PREFIX),
        json!({"$and": [
            {"ambitgate_context_release_id": {"$eq": "r1"}},
            {"ambitgate_source_id": {"$nin": ["a", "b"]}},
        ]})
    );
    assert_eq!(
        filter.qdrant("metadata."),
        json!({
            "must": [{"key": "metadata.context_release_id", "match": {"value": "r1"}}],
            "must_not": [{"key": "metadata.source_id", "match": {"any": ["a", "b"]}}],
        })
    );
}

#[test]
fn with_nothing_expired_there_is_no_empty_list() {
    let filter = Filter::new(&release("r1", &[("a", "", FRESH)]), now());
    assert_eq!(filter.chroma(""), json!({"context_release_id": {"$eq": "r1"}}));
    assert_eq!(filter.qdrant("").get("must_not"), None);
}

#[test]
fn a_filter_lists_the_versions_of_a_release_that_is_small_enough() {
    let manifest = release("r1", &[("a", "1", FRESH), ("b", "2", EXPIRED), ("c", "3", FRESH)]);
    assert_eq!(
        Filter::listing(&manifest, now(), 2).qdrant(""),
        json!({"must": [
            {"key": "context_release_id", "match": {"value": "r1"}},
            {"key": "source_id", "match": {"any": ["a", "c"]}},
            {"key": "source_content_sha256", "match": {"any": [digest("1"), digest("3")]}},
        ]})
    );
    assert_eq!(Filter::listing(&manifest, now(), 1), Filter::new(&manifest, now()));
    assert_eq!(Filter::listing(&release("r1", &[("b", "", EXPIRED)]), now(), 2).digests, None);
}
