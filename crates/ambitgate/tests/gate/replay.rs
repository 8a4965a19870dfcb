//! Replay reproduces honest records, and catches a dishonest writer who holds the log's key.

use std::sync::Barrier;
use std::time::Duration;
use std::{fs, thread};

use ambitgate::evidence::{KeptContext, Replay, ReplayReport};
use ambitgate::gate::Assemble;
use ambitgate::lease::Revoke;
use ambitgate::release::ReleaseSettings;
use ambitgate::{Digest, Engine, EvidenceId, Home};
use ambitgate_journal::Event;
use ambitgate_testkit::postgres::Postgres;
use ambitgate_testkit::release::{FRESH, Signer, manifest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Site, chunks};

#[derive(Serialize, Deserialize)]
struct Forged<const GATE: bool>(Value);

impl<const GATE: bool> Event for Forged<GATE> {
    const KIND: &'static str = if GATE { "gate" } else { "assembly" };
}

impl Site {
    /// As an auditor runs it: read-only, with no settings.
    pub fn replay(&self, replay: Replay) -> ReplayReport {
        Engine::open_read_only(self.engine.home().clone(), None).unwrap().call(replay).unwrap()
    }

    pub fn trusting(&self) -> Replay {
        Replay { trust: vec![self.anchor()], ..Replay::default() }
    }

    #[track_caller]
    pub fn assert_replays(&self) {
        let report = self.replay(self.trusting());
        assert_eq!((report.mismatched, report.incomplete), (0, 0), "{report:?}");
    }

    /// Appends an edited copy of a record.
    pub fn forge<const GATE: bool>(
        &self,
        original: EvidenceId,
        edit: impl FnOnce(&mut Value),
    ) -> EvidenceId {
        let entry =
            self.engine.raw_journal().read(|snapshot| snapshot.entry(original)).unwrap().unwrap();
        let mut body: Value = entry.body().parse().unwrap();
        edit(&mut body);
        self.engine.raw_journal().write(move |tx| tx.append(&Forged::<GATE>(body))).unwrap()
    }

    #[track_caller]
    pub fn assert_mismatch(&self, id: EvidenceId, cause: &str) {
        let report = self.replay(Replay { evidence_id: Some(id), ..self.trusting() });
        assert_eq!(counts(&report), [1, 1, 0], "{report:?}");
        assert!(report.problems[0].reason.contains(cause), "{report:?}");
    }
}

fn counts(report: &ReplayReport) -> [u64; 3] {
    [report.replayed, report.mismatched, report.incomplete]
}

#[test]
fn honest_records_replay_at_their_own_time_without_the_files() {
    let site = Site::new();
    let soon = ambitgate::now().saturating_add(Duration::from_secs(2));
    site.publish(manifest("r1", &[("a.md", &soon.to_string()), ("b.md", FRESH)]));
    if let Ok(admitted) = site.engine.gate(crate::request(chunks("r1", &["a.md"]))) {
        admitted.abandon("unused").unwrap();
    }
    for _ in 0..300 {
        site.admit("r1", &["b.md"]).record_assembly(["b.md#0"], "prompt").unwrap();
    }
    site.decide(json!([]));
    thread::sleep(soon.saturating_since(ambitgate::now()));
    assert_eq!(json!(site.decide(chunks("r1", &["a.md"])))["status"], "FAIL");
    fs::remove_dir_all(site.path("release")).unwrap();
    assert_eq!(counts(&site.replay(site.trusting())), [303, 0, 0]);
}

#[test]
fn a_pass_with_no_accepted_assembly_is_incomplete() {
    let site = Site::new();
    let admitted = site.admit("r1", &["a.md"]);
    admitted.record_assembly(["unseen"], "prompt").unwrap_err();
    let report = site.replay(site.trusting());
    assert_eq!(
        (counts(&report), report.problems[0].id),
        ([1, 0, 1], Some(admitted.decision().evidence.id))
    );
}

#[test]
fn a_window_counts_its_decisions_and_finds_their_later_assemblies() {
    let site = Site::new();
    let [_before, within, _after] = [(); 3].map(|()| site.admit("r1", &["a.md"]));
    within.record_assembly(["a.md#0"], "prompt").unwrap();
    let at = Some(within.decision().evidence.decided_at);
    assert_eq!(counts(&site.replay(Replay { since: at, until: at, ..site.trusting() })), [1, 0, 0]);
}

#[test]
fn trust_never_comes_from_the_evidence() {
    let site = Site::new();
    site.admit("r1", &["a.md"]).abandon("unused").unwrap();
    assert_eq!(counts(&site.replay(Replay::default())), [1, 0, 1]);

    let stranger = Signer::new(site.path("other.pub"));
    let trust = vec![ReleaseSettings::folder("", stranger.public_key).trust.load().unwrap()];
    assert_eq!(counts(&site.replay(Replay { trust, ..Replay::default() })), [1, 1, 0]);

    // Activating pins the key in the home's configuration.
    site.activate("release", None, false).unwrap();
    assert_eq!(counts(&site.replay(Replay::default())), [1, 0, 0]);
}

#[test]
fn a_forged_decision_is_a_mismatch() {
    let site = Site::new();
    let fail = site.decide(chunks("r1", &["a.md", "old.md"])).evidence().unwrap().id;
    let as_pass = |body: &mut Value| (body["status"], body["denied"]) = (json!("PASS"), json!([]));
    site.assert_mismatch(site.forge::<true>(fail, as_pass), "the rule gives FAIL");
    site.assert_mismatch(
        site.forge::<true>(fail, |body| body["denied"][0]["chunk_id"] = json!("a.md#0")),
        "other chunks",
    );
    let emptied = site.forge::<true>(fail, |body| {
        as_pass(body);
        body["candidates"] = json!([]);
    });
    site.assert_mismatch(emptied, "INSUFFICIENT_DATA");
    site.assert_mismatch(
        site.forge::<true>(fail, |body| body["release"] = json!(null)),
        "names no release",
    );
    site.assert_mismatch(site.forge::<true>(fail, |body| body["status"] = json!("FINE")), "FINE");

    site.publish(manifest("r2", &[("a.md", FRESH)]));
    site.decide(chunks("r2", &["a.md"]));
    site.assert_mismatch(site.forge::<true>(fail, |_| ()), "not the corpus's current one");
}

#[test]
fn a_forged_assembly_is_a_mismatch() {
    let site = Site::new();
    let admitted = site.admit("r1", &["a.md"]);
    let honest = admitted.record_assembly(["a.md#0"], "prompt").unwrap().evidence.id;
    site.forge::<false>(honest, |body| body["chunk_ids"] = json!(["b.md#0"]));
    site.assert_mismatch(admitted.decision().evidence.id, "was not admitted");

    let fail = site.decide(chunks("r1", &["a.md", "old.md"])).evidence().unwrap().id;
    site.forge::<false>(honest, |body| body["decision"] = json!(fail));
    site.assert_mismatch(fail, "the decision was FAIL");
}

#[test]
fn a_kept_prompt_is_checked_against_its_assembly() {
    let site = Site::new();
    let admitted = site.admit("r1", &["a.md"]);
    let assembly = admitted.record_assembly(["a.md#0"], "prompt").unwrap().evidence.id;
    for evidence_id in [assembly, admitted.decision().evidence.id] {
        for (kept, mismatched) in [("prompt", 0), ("prompt, edited", 1)] {
            let contexts = vec![KeptContext { evidence_id, context_sha256: Digest::of(kept) }];
            assert_eq!(
                counts(&site.replay(Replay { contexts, ..site.trusting() })),
                [1, mismatched, 0]
            );
        }
    }
}

#[test]
fn a_prompt_is_not_vouched_for_by_a_refused_assembly_of_a_mistyped_id() {
    let site = Site::new();
    let context_sha256 = Digest::of("prompt");
    let evidence_id = "999999999999999999-0123456789abcdef".parse().unwrap();
    let refused = site.engine.call(Assemble::new(evidence_id, vec![], context_sha256));
    let evidence_id = refused.unwrap().evidence.id;
    let contexts = vec![KeptContext { evidence_id, context_sha256 }];
    let report = site.replay(Replay { contexts, ..site.trusting() });
    assert_eq!((counts(&report), report.problems[0].id), ([1, 1, 0], Some(evidence_id)));
}

#[test]
fn a_decision_under_a_lease_that_had_ended_is_a_mismatch() {
    let site = Site::new();
    let (lease_id, admitted) = site.admit_under_a_lease();
    admitted.record_assembly(["a.md#0"], "prompt").unwrap();
    site.engine.call(Revoke { lease_id, reason: "done".into(), by: None }).unwrap();
    assert_eq!(counts(&site.replay(site.trusting()))[1..], [0, 0]);

    site.forge::<true>(admitted.decision().evidence.id, |_| ());
    let report = site.replay(site.trusting());
    assert_eq!(counts(&report)[1..], [1, 0]);
    assert!(report.problems[0].reason.contains("its lease was not live"), "{report:?}");
}

#[test]
fn an_assembly_after_its_lease_had_ended_is_a_mismatch() {
    let site = Site::new();
    let (lease_id, admitted) = site.admit_under_a_lease();
    let honest = admitted.record_assembly(["a.md#0"], "prompt").unwrap().evidence.id;
    for lease_id in [site.admit_under_a_lease().0, lease_id] {
        site.engine.call(Revoke { lease_id, reason: "done".into(), by: None }).unwrap();
    }
    let decision = &admitted.decision().evidence;
    let window = Replay { until: Some(decision.decided_at), ..site.trusting() };
    assert_eq!(counts(&site.replay(window.clone())), [2, 0, 0]);

    site.forge::<false>(honest, |body| body["lease_id"] = json!(null));
    assert_eq!(counts(&site.replay(window)), [2, 1, 0]);
    site.assert_mismatch(decision.id, "assembled after its lease had ended");
}

#[test]
fn more_replays_than_connections_all_finish() {
    let Some(server) = Postgres::start() else { return };
    let mut site = Site::new();
    let home = Home::locate(Some(&site.path("replica"))).unwrap();
    site.engine = Engine::open_store(home, Some(&server.url())).unwrap();
    site.activate("release", None, false).unwrap();
    site.admit("r1", &["a.md"]).abandon("unused").unwrap();
    let together = Barrier::new(32);
    let replay = || {
        let replay = site.trusting();
        together.wait();
        assert_eq!(counts(&site.engine.call(replay).unwrap()), [1, 0, 0]);
    };
    thread::scope(|scope| (0..32).for_each(|_| drop(scope.spawn(replay))));
}
