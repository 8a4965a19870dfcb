//! Expiries by owner, and the sources that fail requests.

use std::fs;

use ambitgate::context::Reason;
use ambitgate::evidence::{ListFailures, Log, Verify};
use ambitgate::release::{Freshness, ListExpiring, OwnerExpiries, ShowFreshness};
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

    /// Publishes a release as 0.1.0 listed it, with a shared source and two that are left out.
    fn publish_shared(&self) {
        let list = json!({
            "schema_version": "ambitgate.sources.v1",
            "sources": [{"source_id": "a.md", "owner": "@hr, @web"}, {"source_id": "old.md", "owner": "@web"}],
            "excluded": [
                {"source_id": "draft.md", "owner": "@web", "reason": "draft", "also": ["overdue", "newer"]},
                {"source_id": "late.md", "owner": "@hr, @legal", "reason": "overdue"},
            ],
        });
        let mut manifest = manifest("r1", &[("a.md", FRESH), ("old.md", STALE)]);
        manifest["sources_sha256"] = json!(Digest::of(list.to_string()));
        self.publish(manifest);
        fs::write(self.path("release/sources.json"), list.to_string()).unwrap();
    }

    fn freshness(&self, corpus: Option<&str>) -> Freshness {
        let until = vec![time("2950-01-01T00:00:00Z"), time(SOON)];
        self.engine
            .call(ShowFreshness { corpus: corpus.map(Into::into), until, ..<_>::default() })
            .unwrap()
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
            ["hr", 1, [1, 0], 0, STALE],
            [null, 0, [0, 0], 1, FRESH],
            ["web", 0, [0, 0], 1, FRESH]
        ]);
        let rows =
            freshness.owners.into_iter().map(|OwnerExpiries { owner, expiries: it, .. }| {
                json!([owner, it.expired, it.due, it.later, it.first_expiry])
            });
        assert_eq!(Value::from_iter(rows), expected);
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
        let found =
            site.engine.call(ListExpiring { until, owner, limit, ..<_>::default() }).unwrap();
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

#[test]
fn each_owner_has_all_that_they_share_and_all_that_was_left_out() {
    let site = Site::new();
    site.publish_shared();
    let counts = |owner: Option<&str>, search: Option<&str>| {
        let (owner, search) = (owner.map(Into::into), search.map(Into::into));
        let found = site.engine.call(ShowFreshness { owner, search, ..<_>::default() }).unwrap();
        let owners = found.owners.into_iter().map(|it| (it.owner.unwrap(), it.expiries));
        let rows = [("all".into(), found.all)].into_iter().chain(owners);
        Value::from_iter(
            rows.map(|(name, it)| json!([name, it.expired, it.later, it.overdue, it.left_out])),
        )
    };
    let (hr, web) = (json!(["@hr", 0, 1, 1, 0]), json!(["@web", 1, 1, 0, 1]));
    let legal = json!(["@legal", 0, 0, 1, 0]);
    assert_eq!(counts(None, None), json!([["all", 1, 1, 1, 1], web, hr, legal]));
    assert_eq!(counts(Some("@hr"), None), json!([["all", 0, 1, 1, 0], hr]));
    assert_eq!(counts(None, Some(" WEB")), json!([["all", 1, 1, 0, 1], web]));
    assert_eq!(
        counts(None, Some("late")),
        json!([["all", 0, 0, 1, 0], ["@hr", 0, 0, 1, 0], legal])
    );
    assert_eq!(site.freshness(None).owners[0].alone.later, 0);

    let mistyped = ShowFreshness { owner: Some("Legal".into()), ..<_>::default() };
    assert_eq!(site.engine.call(mistyped).unwrap_err().help.unwrap(), "did you mean `@legal`?");
}

#[test]
fn failures_are_counted_by_corpus_and_can_be_narrowed_to_an_owner() {
    let site = Site::new();
    site.publish_shared();
    site.activate("release", Some("wiki"), false).unwrap();
    for _ in 0..2 {
        site.decide(chunks("r1", &["old.md", "stray.md"]));
    }
    let asked = request(chunks("r1", &["old.md", "late.md"]));
    site.engine.call(GateRequest { corpus: Some("wiki".into()), ..asked }).unwrap();
    let own = site.freshness(None).status.corpus;
    let list = |corpus: Option<&str>, owner: Option<&str>, limit| {
        let (corpus, owner) = (corpus.map(Into::into), owner.map(Into::into));
        let found = site.engine.call(ListFailures { corpus, owner, limit, search: None }).unwrap();
        Value::from_iter(
            found
                .iter()
                .map(|it| json!([it.corpus, it.source_id, it.failed_requests, it.left_out])),
        )
    };
    assert_eq!(
        list(None, Some("@web"), None),
        json!([[own, "old.md", 2, []], ["wiki", "old.md", 1, []]])
    );
    assert_eq!(list(Some(&own), Some("@hr"), None), json!([]));
    assert_eq!(
        list(Some("wiki"), Some("@hr"), Some(1)),
        json!([["wiki", "late.md", 1, ["overdue"]]])
    );
}

#[test]
fn a_broken_release_is_reported_and_no_other_takes_its_place() {
    let site = Site::new();
    let plain = site.engine.with_release(ReleaseSettings::default());
    assert_eq!(plain.call(ShowFreshness::default()).unwrap_err().code, "no_release");
    site.activate("release", Some("wiki"), false).unwrap();
    assert_eq!(plain.call(ShowFreshness::default()).unwrap().status.corpus, "wiki");

    fs::remove_file(site.path("release/manifest.sigstore.json")).unwrap();
    let error = site.engine.call(ShowFreshness::default()).unwrap_err();
    assert!(error.reason.ends_with("manifest.sigstore.json: no such file"), "{error}");
}

#[test]
fn a_fail_keeps_its_owners_after_the_files_are_built_again() {
    let site = Site::new();
    site.publish_owned();
    let evidence_id = site.decide(chunks("r1", &["old.md"])).evidence().unwrap().id;
    site.publish_shared();
    let owners = site.engine.call(Explain { evidence_id }).unwrap().owners;
    assert_eq!(json!(owners), json!({"old.md": ["@web"]}));
}
