//! `gate`, `assemble` and `explain`.

use std::fs::{self, File};

use ambitgate::Digest;
use ambitgate_testkit::Outcome;
use ambitgate_testkit::release::{FRESH, candidate, manifest};
use serde_json::json;

use crate::{Site, TRUST};

#[test]
fn a_decision_has_the_eight_members_and_its_evidence() {
    let site = Site::new();
    let mut decision = site.gate(1, &["fail.json", "--request-id", "q"]);
    let evidence = decision.as_object_mut().unwrap().remove("evidence").unwrap();
    let digest = |name| Digest::of(fs::read(site.path(name)).unwrap());
    let expected = json!({
        "schema_version": "aidefend.h020004-decision.v1",
        "status": "FAIL",
        "request_id": "q",
        "context_release_id": "r1",
        "manifest_sha256": digest("release/manifest.json"),
        "candidate_count": 2,
        "admitted_chunk_ids": ["a.md#0"],
        "denied": [{"chunk_id": "old.md#0", "reasons": ["source_state_expired"]}],
    });
    assert_eq!(decision, expected);
    assert_eq!(evidence["signature_sha256"], json!(digest("release/manifest.sigstore.json")));
    assert_ne!(site.gate(1, &["fail.json", "--request-id", "q"])["evidence"]["id"], evidence["id"]);
}

#[test]
fn each_status_has_its_exit_code() {
    let site = Site::new();
    site.write("empty.json", "[]");
    site.write("bad.json", "[\n{\"chunk_id\": 1}]");
    assert_eq!(site.gate(0, &["pass.json"])["status"], "PASS");
    assert_eq!(site.gate(3, &["empty.json"])["status"], "INSUFFICIENT_DATA");
    assert_eq!(site.gate(2, &["absent.json"])["reason"], "absent.json: no such file");
    let reason =
        "bad.json: /0/chunk_id: invalid type: integer `1`, expected a string (line 2, column 14)";
    assert_eq!(site.gate(2, &["bad.json"])["reason"], reason);
    assert_eq!(site.json(2, &["gate", "--no-such-flag"])["code"], "usage");
}

#[test]
fn a_request_may_be_an_object_on_standard_input_saved_with_a_bom_and_crlf() {
    let site = Site::new();
    let request = json!({"request_id": "from-file", "candidates": [candidate("r1", "a.md")]});
    let file = site.write("saved.json", format!("\u{feff}{request:#}\n").replace('\n', "\r\n"));
    let mut gate = site.command(&[&["gate", "-", "--json"], &TRUST[..]].concat());
    assert_eq!(
        Outcome::of(gate.stdin(File::open(file).unwrap())).exits(0).json()["request_id"],
        "from-file"
    );
}

#[test]
fn a_request_file_cannot_choose_another_release_than_the_flags() {
    let site = Site::new();
    site.signer.publish(&site.path("lax"), manifest("r1", &[("old.md", FRESH)]).to_string());
    site.json(0, &["release", "activate", "lax", "--key", "key.pub", "--corpus", "lax"]);
    site.write(
        "asks.json",
        json!({"corpus": "lax", "candidates": [candidate("r1", "old.md")]}).to_string(),
    );
    site.gate(1, &["asks.json"]);
    site.json(0, &["gate", "asks.json"]);
}

#[test]
fn a_home_that_cannot_be_opened_is_an_error_decision() {
    let site = Site::new();
    let decision = site.gate(2, &["pass.json", "--home", "pass.json/home"]);
    assert_eq!(
        (&decision["code"], decision.get("evidence")),
        (&json!("evidence_unavailable"), None)
    );
}

#[test]
fn assemble_records_the_digest_of_the_exact_bytes_or_refuses() {
    let site = Site::new();
    site.write("prompt.txt", "\u{feff}hello\r\n");
    let (pass, fail) = (site.decided(0, "pass.json"), site.decided(1, "fail.json"));
    let assembled = site.json(0, &["assemble", &pass, "prompt.txt", "--chunk", "a.md#0"]);
    assert_eq!(assembled["context_sha256"], json!(Digest::of("\u{feff}hello\r\n")));
    site.run(&["assemble", &pass, "prompt.txt", "--chunk", "old.md#0"])
        .exits(1)
        .says("was not admitted");
    site.run(&["assemble", &fail, "prompt.txt", "--chunk", "a.md#0"]).exits(1).says("was FAIL");

    let replay = ["journal", "replay", "--key", "key.pub", "--context", &pass];
    let clean = site.json(0, &[&replay[..], &["prompt.txt"]].concat());
    assert_eq!(clean, json!({"replayed": 2, "mismatched": 0, "incomplete": 0}));
    assert_eq!(site.json(1, &[&replay[..], &["pass.json"]].concat())["mismatched"], 1);

    let unused = site.decided(0, "pass.json");
    assert_eq!(site.json(3, &replay[..4])["incomplete"], 1);
    site.json(0, &["assemble", &unused, "--abandon", "the user left"]);
    site.json(0, &replay[..4]);
}

#[test]
fn explain_gives_expected_actual_and_the_remedy() {
    let site = Site::new();
    let explained = site.run(&["explain", &site.decided(1, "fail.json")]).exits(0);
    explained.says("expected  a request before 2001-01-01T00:00:00Z").says("have the owner review");
    site.run(&["explain", "99-0000000000000000"]).exits(2).says("there is no record");
}

#[test]
fn explain_names_line_endings_when_it_can_see_the_file() {
    let site = Site::new();
    let (mut release, mut chunk) = (manifest("r1", &[("a.md", FRESH)]), candidate("r1", "a.md"));
    release["source_states"][0]["content_sha256"] = json!(Digest::of("one\r\ntwo\r\n"));
    chunk["source_content_sha256"] = json!(Digest::of("one\ntwo\n"));
    site.signer.publish(&site.path("release"), release.to_string());
    site.write("fail.json", json!([chunk]).to_string());
    site.write("docs/a.md", "one\r\ntwo\r\n");
    let id = site.decided(1, "fail.json");
    site.run(&["explain", &id]).exits(0).says("another version of the source");
    site.run(&["explain", &id, "--root", "docs"])
        .exits(0)
        .says("indexed with LF and released with CRLF");
}

#[test]
fn an_id_cannot_steer_the_terminal() {
    let site = Site::new();
    site.write("odd.json", json!([candidate("r1", "\x1b[2J\u{202e}\nPASS")]).to_string());
    let id = site.decided(1, "odd.json");
    let gate = [&["gate", "odd.json", "--request-id", "\x1b[2J"], &TRUST[..]].concat();
    for args in [&gate[..], &["explain", &id], &["journal", "log"]] {
        let shown = site.run(args).says("\\u{1b}[2J").stdout;
        assert!(!shown.contains(['\x1b', '\u{202e}']) && !shown.contains("\nPASS"), "{shown:?}");
    }
}
