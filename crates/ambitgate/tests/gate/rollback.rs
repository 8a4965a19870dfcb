//! A corpus only moves forwards, unless its operator says otherwise.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ambitgate::Engine;
use ambitgate::api::Backend;
use ambitgate::evidence::Log;
use ambitgate::gate::{Decision, GateRequest, Status};
use ambitgate::release::{ReleaseSettings, ShowRelease};
use ambitgate_testkit::release::{FRESH, Signer, manifest};
use serde_json::Value;

use crate::{Site, chunks, fault, first, request};

fn numbered(n: usize) -> Value {
    manifest(&format!("r{n}"), &[("a.md", FRESH)])
}

impl Site {
    fn publish_built(&self, folder: &str, n: usize, day: u8) {
        self.signer.publish_dated(
            &self.path(folder),
            numbered(n),
            &format!("2020-01-{day:02}T00:00:00Z"),
        );
    }

    fn passes(&self, release_id: &str) -> bool {
        self.decide(chunks(release_id, &["a.md"])).status() == Status::Pass
    }

    fn decide_in(&self, corpus: &str, release_id: &str) -> Decision {
        let request =
            GateRequest { corpus: Some(corpus.into()), ..request(chunks(release_id, &["a.md"])) };
        Backend::from(self.engine.clone()).decide(request)
    }
}

#[test]
fn an_earlier_release_put_back_is_refused_by_every_process() {
    let mut site = Site::new();
    assert!(site.passes("r1"));
    site.publish(numbered(2));
    assert!(site.passes("r2"));
    site.publish(first());
    assert!(site.refuses("ERROR", "release_superseded").reason.contains("was replaced"));

    let release = ReleaseSettings::folder(site.path("release"), site.path("key.pub"));
    site.engine = Engine::open(site.engine.home().clone()).unwrap().with_release(release);
    site.refuses("ERROR", "release_superseded");
    site.publish(numbered(2));
    assert!(site.passes("r2"));
}

#[test]
fn an_older_build_or_one_without_its_report_is_refused_though_never_seen() {
    let site = Site::new();
    site.publish_built("release", 2, 20);
    assert!(site.passes("r2"));

    site.publish_built("release", 1, 10);
    assert!(site.refuses("ERROR", "release_superseded").reason.contains("is older"));

    // The older release cannot be passed off as newer with another report, or with none.
    let report = site.path("release/freshness-report.json");
    fs::write(&report, fs::read_to_string(&report).unwrap().replace("01-10", "01-30")).unwrap();
    assert!(
        site.refuses("ERROR", "release_superseded").reason.contains("lacks the freshness report")
    );
    fs::remove_file(&report).unwrap();
    assert!(
        site.refuses("ERROR", "release_superseded").reason.contains("lacks the freshness report")
    );

    site.publish_built("release", 3, 21);
    assert!(site.passes("r3"));
}

#[test]
fn a_release_from_the_future_is_refused_and_holds_up_no_later_one() {
    let site = Site::new();
    let publish = |n, seconds_ahead| {
        let built_at = ambitgate::now().saturating_add(Duration::from_secs(seconds_ahead));
        site.signer.publish_dated(&site.path("release"), numbered(n), &built_at.to_string());
    };
    publish(2, 3600);
    site.refuses("ERROR", "release_from_future");
    assert_eq!(site.engine.call(ShowRelease::default()).unwrap_err().code, "release_from_future");
    for rollback in [false, true] {
        let refusal = site.activate("release", Some("docs"), rollback).unwrap_err();
        assert_eq!(refusal.code, "release_from_future");
    }
    // The second is from a builder whose clock is a little fast.
    for (n, seconds_ahead) in [(3, 0), (4, 120)] {
        publish(n, seconds_ahead);
        assert!(site.passes(&format!("r{n}")));
        site.activate("release", Some("docs"), false).unwrap();
    }
}

#[test]
fn a_rollback_is_undone_as_the_refusal_says() {
    let site = Site::new();
    site.publish_built("old", 1, 10);
    site.publish_built("new", 2, 20);
    site.activate("new", Some("docs"), false).unwrap();
    site.activate("old", Some("docs"), true).unwrap();
    let refusal = site.activate("new", Some("docs"), false).unwrap_err();
    assert!(refusal.reason.contains("was rolled back to `r1`"), "{refusal}");
    assert!(refusal.help.unwrap().contains("undoing a rollback takes"));
    site.activate("new", Some("docs"), true).unwrap();
    assert_eq!(site.decide_in("docs", "r2").status(), Status::Pass);
}

#[cfg(unix)]
#[test]
fn a_link_that_moves_between_releases_is_one_corpus() {
    let site = Site::new();
    fs::rename(site.path("release"), site.path("one")).unwrap();
    site.signer.publish(&site.path("two"), numbered(2).to_string());
    for (target, release_id, passes) in
        [("one", "r1", true), ("two", "r2", true), ("one", "r1", false)]
    {
        let _ = fs::remove_file(site.path("release"));
        std::os::unix::fs::symlink(target, site.path("release")).unwrap();
        assert_eq!(site.passes(release_id), passes, "{target}");
    }
}

#[test]
fn a_rollback_of_bare_files_is_recorded_and_supersedes_what_it_replaces() {
    let site = Site::new();
    for (n, day) in [(1, 10), (2, 20), (1, 10)] {
        site.publish_built("release", n, day);
        let _ = site.passes(&format!("r{n}"));
    }
    site.refuses("ERROR", "release_superseded");
    site.activate("release", None, true).unwrap();
    assert!(site.passes("r1"));
    let releases =
        site.engine.call(Log { kind: Some("release".into()), ..Log::default() }).unwrap();
    assert_eq!(
        releases.iter().map(|it| &it.body["rollback"]).collect::<Vec<_>>(),
        [false, false, true]
    );

    site.publish_built("release", 2, 20);
    assert!(!site.passes("r2"));
    site.publish_built("release", 3, 15);
    assert!(!site.passes("r3"));
}

#[test]
fn activation_refuses_what_the_gate_would_and_records_that() {
    let site = Site::new();
    fault(site.decide_in("docs", "r1"), "INSUFFICIENT_DATA", "artifact_missing");
    site.publish_built("old", 1, 10);
    site.publish_built("new", 2, 20);
    Signer::new(site.path("other.pub")).publish(&site.path("forged"), numbered(3).to_string());
    site.activate("new", Some("docs"), false).unwrap();

    assert_eq!(site.activate("old", Some("docs"), false).unwrap_err().code, "release_superseded");
    assert_eq!(site.activate("forged", Some("docs"), true).unwrap_err().code, "signature_invalid");
    let refusals = Log { kind: Some("release.refused".into()), ..Log::default() };
    assert_eq!(site.engine.call(refusals).unwrap().len(), 2);
    assert_eq!(site.decide_in("docs", "r2").status(), Status::Pass);

    site.activate("old", Some("other"), false).unwrap();
    site.activate("old", Some("docs"), true).unwrap();
    fs::remove_dir_all(site.path("old")).unwrap();
    assert_eq!(site.decide_in("docs", "r1").status(), Status::Pass);
}

#[test]
fn a_corpus_name_cannot_be_a_path() {
    let site = Site::new();
    assert!(site.passes("r1"));
    let path = site.path("release/manifest.json");
    fault(site.decide_in(path.to_str().unwrap(), "r1"), "ERROR", "corpus_invalid");
}

#[test]
fn under_load_each_request_sees_the_release_that_the_journal_says_is_active() {
    let (site, done) = (Site::new(), AtomicBool::new(false));
    let activate = |n| {
        site.signer.publish(&site.path("next"), numbered(n).to_string());
        (site.activate("next", Some("docs"), false).unwrap().evidence.id, format!("r{n}"))
    };
    let mut activations = vec![activate(0)];
    let decisions: Vec<_> = std::thread::scope(|scope| {
        let ask = || {
            let until_done = std::iter::from_fn(|| {
                (!done.load(Ordering::Relaxed)).then(|| site.decide_in("docs", "r0"))
            });
            until_done
                .take(2000)
                .chain([()].map(|()| site.decide_in("docs", "r0")))
                .collect::<Vec<_>>()
        };
        let askers: Vec<_> = (0..4).map(|_| scope.spawn(ask)).collect();
        activations.extend((1..20).map(activate));
        done.store(true, Ordering::Relaxed);
        askers.into_iter().flat_map(|asker| asker.join().unwrap()).collect()
    });
    for decision in decisions {
        let (Decision::Pass(judged) | Decision::Fail(judged)) = decision else {
            panic!("{decision}")
        };
        let active = activations.iter().rfind(|(id, _)| id.index() < judged.evidence.id.index());
        assert_eq!(judged.context_release_id, active.unwrap().1);
    }
}

#[test]
fn a_report_that_is_copied_in_last_still_dates_the_corpus() {
    let site = Site::new();
    site.publish_built("release", 2, 20);
    fs::remove_file(site.path("release/freshness-report.json")).unwrap();
    assert!(site.passes("r2"));
    site.publish_built("release", 2, 20);
    assert!(site.passes("r2"));
    site.publish_built("release", 1, 10);
    site.refuses("ERROR", "release_superseded");
}

#[test]
fn an_active_release_that_the_gate_distrusts_is_checked_once() {
    let mut site = Site::new();
    let other = Signer::new(site.path("other.pub"));
    // A manifest of this size is stored as a file, which can be taken away.
    site.publish(format!("{}{}", first(), " ".repeat(2 << 20)));
    site.activate("release", None, false).unwrap();
    let trust = ReleaseSettings::folder("", &other.public_key).trust;
    site.engine = site.engine.with_release(ReleaseSettings { trust, ..Default::default() });
    // Nothing is kept while the key file is so new that it could change unnoticed.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    site.refuses("ERROR", "signature_invalid");
    fs::remove_dir_all(site.path("home/journal/journal.db-blobs")).unwrap();
    site.refuses("ERROR", "signature_invalid");

    other.publish(&site.path("release"), first().to_string());
    site.signer = other;
    site.activate("release", None, false).unwrap();
    site.admit("r1", &["a.md"]).abandon("unused").unwrap();
}
