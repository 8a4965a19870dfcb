//! Stale chunks are left out on the record, and a denial says whose page is at fault.

use std::fs;

use ambitgate::Digest;
use ambitgate::gate::ScreenChunks;
use ambitgate::release::FetchManifest;
use ambitgate_testkit::release::{FRESH, STALE, candidate, manifest};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{Site, chunks, fault, request};

#[test]
fn screening_leaves_out_exactly_what_the_gate_denies() {
    let (site, mut rng) = (Site::new(), Rng::with_seed(15));
    for _ in 0..60 {
        let chunk = |n| {
            let source = rng.choice(["a.md", "b.md", "old.md", "gone.md"]).unwrap();
            let mut chunk = candidate(rng.choice(["r1", "r1", "r0"]).unwrap(), source);
            chunk["chunk_id"] = json!(format!("{n}"));
            if rng.u8(..5) == 0 {
                chunk["source_content_sha256"] = json!(Digest::of("edited"));
            }
            chunk
        };
        let all: Value = (0..4).map(chunk).collect();
        let whole = json!(site.decide(all.clone()));
        let chunks = serde_json::from_value(all.clone()).unwrap();
        let asked = site.engine.call(ScreenChunks { corpus: None, chunks }).unwrap().reasons;
        let stale = asked.iter().enumerate().filter(|(_, reasons)| !reasons.is_empty());
        let stale: Value =
            stale.map(|(n, it)| json!({"chunk_id": n.to_string(), "reasons": it})).collect();
        assert_eq!(stale, whole["denied"]);

        let screened = json!(site.decide(json!({"candidates": all, "screen": "retrieval"})));
        if whole["admitted_chunk_ids"] == json!([]) {
            assert_eq!(screened["code"], "no_candidates");
        } else {
            assert_eq!(screened["status"], "PASS");
            assert_eq!(screened["admitted_chunk_ids"], whole["admitted_chunk_ids"]);
        }
    }
    assert_eq!(site.replay(site.trusting()).mismatched, 0);
}

#[test]
fn what_was_left_out_is_explained_replayed_and_never_assembled() {
    let site = Site::new();
    let asked = json!({
        "candidates": chunks("r1", &["a.md", "old.md"]),
        "screened": [{"chunk_id": "unstamped"}],
        "screen": "retrieval",
    });
    let admitted = site.engine.gate(request(asked)).unwrap();
    let id = admitted.decision().evidence.id;
    assert_eq!(admitted.decision().evidence.screened_count, 2);
    assert_eq!(
        site.findings(id),
        [
            "screened out chunk `unstamped` of ``: source_not_in_signed_release",
            "screened out chunk `old.md#0` of `old.md`: source_state_expired",
        ]
    );
    assert_eq!(admitted.record_assembly(["old.md#0"], "").unwrap_err().code, "chunk_not_admitted");
    admitted.record_assembly(["a.md#0"], "prompt").unwrap();
    let nothing = site.decide(json!({"candidates": [], "screened": chunks("r1", &["old.md"])}));
    let nothing = fault(nothing, "INSUFFICIENT_DATA", "no_candidates");
    assert!(nothing.reason.ends_with("such as `old.md`: source_state_expired"), "{nothing:?}");
    site.assert_replays();

    for id in [id, nothing.evidence.unwrap().id] {
        let forged = site.forge::<true>(id, |body| body["screened"][0]["reasons"] = json!([]));
        site.assert_mismatch(forged, "a chunk that was left out");
    }
}

#[test]
fn a_fail_is_whole_whatever_was_screened_before() {
    let site = Site::new();
    let (candidates, screened) = (chunks("r1", &["a.md", "old.md"]), chunks("r1", &["old.md"]));
    let decision = site.decide(json!({"candidates": candidates, "screened": screened}));
    assert_eq!(json!(decision)["status"], "FAIL");
    let long = json!({"candidates": candidates, "screened": [{"chunk_id": "x".repeat(4097)}]});
    fault(site.decide(long), "ERROR", "request_invalid");
    fault(
        site.decide(json!({"candidates": candidates, "screen": true})),
        "ERROR",
        "candidate_invalid",
    );
}

#[test]
fn a_denial_names_the_page_its_owner_and_the_remedy() {
    let site = Site::new();
    let list = json!({
        "schema_version": "ambitgate.sources.v1",
        "sources": [{"source_id": "old.md", "owner": "hr"}],
        "excluded": [{"source_id": "gone.md", "owner": "legal", "reason": "archived"}],
    });
    let mut release = manifest("r1", &[("old.md", STALE)]);
    release["sources_sha256"] = json!(Digest::of(list.to_string()));
    site.publish(release);
    let mut asked = chunks("r1", &["old.md", "gone.md", "gone.md"]);
    asked[2]["chunk_id"] = json!("gone.md#1");
    let owners = |list: String| {
        fs::write(site.path("release/sources.json"), list).unwrap();
        json!(site.decide(asked.clone()))
    };
    // A list that the signature does not cover names nobody.
    assert_eq!(owners(format!("{list} "))["evidence"]["denied_sources"][0]["owner"], json!(null));
    let decision = owners(list.to_string());
    let [expired, gone] = &decision["evidence"]["denied_sources"].as_array().unwrap()[..] else {
        panic!()
    };
    assert_eq!([&expired["owner"], &gone["owner"]], ["hr", "legal"]);
    assert!(gone["remedy"].as_str().unwrap().starts_with("the build left it out as `archived`"));
    let id = serde_json::from_value(decision["evidence"]["id"].clone()).unwrap();
    assert_eq!(
        site.findings(id)[0],
        "chunk `old.md#0` of `old.md` (owner `hr`): source_state_expired"
    );
}

#[test]
fn editions_of_one_id_supersede_each_other_and_are_told_apart() {
    let site = Site::new();
    let [first, second] = [&[("a.md", FRESH), ("b.md", FRESH)][..], &[("a.md", FRESH)]]
        .map(|sources| manifest("main", sources).to_string());
    site.publish(&first);
    let admitted = site.admit("main", &["a.md", "b.md"]);
    let fetch = |known: &str| {
        let unless_sha256 = Some(Digest::of(known));
        site.engine.call(FetchManifest { corpus: None, unless_sha256 }).unwrap().manifest
    };
    assert_eq!(fetch(&first), None);
    site.publish(&second);
    assert_eq!(fetch(&first).as_ref(), Some(&second));
    assert_eq!(admitted.record_assembly(["b.md#0"], "").unwrap_err().code, "chunk_stale");
    admitted.record_assembly(["a.md#0"], "").unwrap();

    site.publish(&first);
    let reason =
        fault(site.decide(chunks("main", &["a.md"])), "ERROR", "release_superseded").reason;
    for edition in [&first, &second] {
        let shown = format!("`main` (edition {:.12})", Digest::of(edition));
        assert!(reason.contains(&shown), "{reason}");
    }
    site.activate("release", None, true).unwrap();
    site.admit("main", &["b.md"]).record_assembly(["b.md#0"], "").unwrap();
    site.assert_replays();
}
