//! Expiries by owner, and the sources that fail requests.

use std::fs;

use ambitgate::context::Reason;
use ambitgate::evidence::{ListFailures, Log, Verify};
use ambitgate::release::{Freshness, ListExpiring, ShowFreshness};
use ambitgate::{Digest, Time};

use super::*;

const SOON: &str = "2900-01-01T00:00:00Z";

fn time(text: &str) -> Time {
    text.parse().unwrap()
}

impl Site {
    /// Publishes a release whose list of sources is out of order, and has a row too many and too few.
    fn publish_owned(&self) {
        let owners = [("old.md", "hr"), ("a0.md", "nobody"), ("a.md", "web"), ("b.md", "hr")];
        let rows = owners.map(|(source_id, owner)| json!({"source_id": source_id, "owner": owner}));
        let list = json!({"schema_version": "ambitgate.sources.v1", "sources": rows}).to_string();
        let sources = [("a.md", FRESH), ("b.md", SOON), ("c.md", FRESH), ("old.md", STALE)];
        let mut manifest = manifest("r1", &sources);
        manifest["sources_sha256"] = json!(Digest::of(&list));
        self.publish(manifest);
        fs::write(self.path("release/sources.json"), list).unwrap();
    }

    fn freshness(&self, corpus: Option<&str>) -> Freshness {
        let until = vec![time("2950-01-01T00:00:00Z"), time(SOON)];
        self.engine.call(ShowFreshness { corpus: corpus.map(Into::into), until }).unwrap()
    }
}

#[test]
fn owners_come_from_beside_the_files_or_with_the_activation() {
    let site = Site::new();
    site.publish_owned();
    site.activate("release", Some("docs"), false).unwrap();
    let from_files = site.freshness(None);
    fs::remove_dir_all(site.path("release")).unwrap();

    for freshness in [from_files, site.freshness(Some("docs"))] {
        let expected = json!([
            {"owner": "hr", "expired": 1, "due": [1, 0], "later": 0, "first_expiry": STALE},
            {"owner": null, "expired": 0, "due": [0, 0], "later": 1, "first_expiry": FRESH},
            {"owner": "web", "expired": 0, "due": [0, 0], "later": 1, "first_expiry": FRESH},
        ]);
        assert_eq!(json!(freshness.owners), expected);
        assert_eq!(
            (freshness.all.expired, freshness.all.due, freshness.all.later),
            (1, vec![1, 0], 2)
        );
    }
    assert!(site.engine.call(Verify::default()).unwrap().valid);
}

#[test]
fn a_list_that_the_manifest_does_not_cover_names_nobody_and_is_not_stored() {
    let site = Site::new();
    site.publish_owned();
    let list = site.path("release/sources.json");
    fs::write(&list, fs::read_to_string(&list).unwrap().replace("hr", "me")).unwrap();
    site.activate("release", Some("docs"), false).unwrap();

    for freshness in [site.freshness(None), site.freshness(Some("docs"))] {
        assert!(!freshness.knows_owners);
        assert_eq!(Vec::from_iter(freshness.owners.into_iter().map(|it| it.owner)), [None]);
    }
    let [adoption] = &site.engine.call(Log::default()).unwrap()[..] else { panic!() };
    assert!(!adoption.body.contains_key("sources_sha256"));
}

#[test]
fn the_earliest_to_expire_are_listed() {
    let site = Site::new();
    site.publish_owned();
    let list = |until: Option<&str>, owner: Option<&str>, limit| {
        let (until, owner) = (until.map(time), owner.map(Into::into));
        let found = site.engine.call(ListExpiring { corpus: None, until, owner, limit }).unwrap();
        let ids: Vec<_> = found.sources.into_iter().map(|source| source.source_id).collect();
        (ids.join(" "), found.count)
    };
    assert_eq!(list(Some(SOON), None, None), ("old.md b.md".into(), 2));
    assert_eq!(list(None, None, Some(3)), ("old.md b.md a.md".into(), 4));
    assert_eq!(list(None, Some("web"), None), ("a.md".into(), 1));
    assert_eq!(list(None, None, Some(0)), (String::new(), 4));
}

#[test]
fn a_source_is_blamed_only_for_its_own_denials() {
    let site = Site::new();
    site.decide(chunks("r1", &["a.md", "old.md"]));
    let latest = site.decide(chunks("r1", &["a.md", "old.md", "stray.md"])).evidence().unwrap().id;

    let failures = site.engine.call(ListFailures::default()).unwrap().into_iter().map(|source| {
        let failure = source.latest.unwrap();
        assert_eq!(failure.id, latest);
        (source.source_id, source.failed_requests, Vec::from_iter(failure.reasons.iter()))
    });
    let expected = [
        ("old.md".to_owned(), 2, vec![Reason::SourceStateExpired]),
        ("stray.md".to_owned(), 1, vec![Reason::SourceNotInSignedRelease]),
    ];
    assert_eq!(Vec::from_iter(failures), expected);
}
