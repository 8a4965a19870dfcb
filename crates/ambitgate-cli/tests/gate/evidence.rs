//! `journal`.

use std::fs;
use std::io::{BufRead as _, BufReader};
use std::process::{Command, Stdio};

use ambitgate_testkit::Outcome;
use ambitgate_testkit::release::{FRESH, candidate, manifest};
use serde_json::{Value, json};

use crate::Site;

impl Site {
    /// Runs SQL on the journal, as someone with the file but not the key could.
    fn tamper(&self, file: &str, sql: &str) {
        let script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
        let database = self.home().join("journal").join(file);
        Outcome::of(Command::new("python3").args(["-c", script]).arg(database).arg(sql)).exits(0);
    }

    fn save(&self, name: &str, args: &[&str]) {
        self.write(name, self.run(args).exits(0).stdout);
    }
}

#[test]
fn the_log_is_searched_by_request_source_and_status() {
    let site = Site::new();
    for (status, file, request) in
        [(0, "pass.json", "q1"), (1, "fail.json", "q2"), (0, "pass.json", "q1")]
    {
        site.gate(status, &[file, "--request-id", request]);
    }
    let found = |filter: &[&str]| {
        let entries = site.json(0, &[&["journal", "log"], filter].concat());
        entries.as_array().unwrap().iter().map(|entry| entry["status"].clone()).collect::<Value>()
    };
    assert_eq!(found(&["--request-id", "q1"]), json!(["PASS", "PASS"]));
    assert_eq!(found(&["--source", "old.md"]), json!(["FAIL"]));
    assert_eq!(found(&["--source", "a.md", "--last", "2"]), json!(["FAIL", "PASS"]));
    assert_eq!(found(&["--status", "FAIL", "--since", "1h"]), json!(["FAIL"]));
    assert_eq!(found(&["--status", "fail", "--kind", "Gate"]), json!(["FAIL"]));
    assert_eq!(found(&["--until", "2001-01-01"]), json!([]));
    site.run(&["journal", "log", "--kind", "assemble"]).exits(2).says("assembly");
    let statuses = "a status is one of ERROR, FAIL, INSUFFICIENT_DATA, PASS, accepted, allow, \
        approval_required, approved, completed, deny, expired, granted, refused, rejected, \
        revoked, stopped";
    assert_eq!(site.json(2, &["journal", "log", "--status", "denied"])["help"], statuses);
    assert_eq!(found(&["--status", "Deny"]), json!([]));
    site.run(&["journal", "log", "--lease", "36b90e4b"]).exits(2).says("not a lease id");
    assert_eq!(site.json(0, &["journal", "reindex"]), json!({"records": 4}));
    assert_eq!(found(&["--source", "old.md"]), json!(["FAIL"]));
}

#[test]
fn follow_prints_records_as_they_are_made() {
    let site = Site::new();
    let first = site.decided(0, "pass.json");
    let mut follow = site.command(&["journal", "log", "--kind", "gate", "--follow"]);
    let mut follow = follow.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follow.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains(&first));
    let second = site.decided(1, "fail.json");
    assert!(lines.next().unwrap().contains(&second));
    follow.kill().and_then(|()| follow.wait()).unwrap();
}

#[test]
fn an_export_has_every_candidate_and_comparison() {
    let site = Site::new();
    site.decided(1, "fail.json");
    let export = site.run(&["journal", "export"]).exits(0).stdout;
    let decision: Value = export.lines().last().unwrap().parse().unwrap();
    let asked: Value = fs::read_to_string(site.path("fail.json")).unwrap().parse().unwrap();
    assert_eq!(decision["candidates"], asked);
    assert_eq!(decision["comparisons"][0]["reasons"], json!([]));
    assert_eq!(decision["comparisons"][1]["source_state"]["expires_at"], "2001-01-01T00:00:00Z");
}

#[test]
fn a_receipt_is_checked_with_the_public_key_and_no_home() {
    let (site, stranger) = (Site::new(), Site::new());
    let id = site.decided(1, "fail.json");
    site.save("receipt.json", &["journal", "prove", &id]);
    site.save("log.key", &["journal", "key"]);
    let check = |status, file: &str, key: &str| {
        site.json(status, &["journal", "check-proof", file, "--log-key", key, "--home", "nowhere"])
    };
    assert_eq!(check(0, "receipt.json", "log.key")["record"]["status"], "FAIL");
    assert!(!site.path("nowhere").exists());
    check(1, "receipt.json", stranger.run(&["journal", "key"]).stdout.trim());
    site.write(
        "forged.json",
        fs::read_to_string(site.path("receipt.json")).unwrap().replace("FAIL", "PASS"),
    );
    check(1, "forged.json", "log.key");
    check(1, "pass.json", "log.key");
}

#[test]
fn rotating_keys_loses_no_evidence() {
    let site = Site::new();
    let id = site.decided(1, "fail.json");
    site.save("receipt.json", &["journal", "prove", &id]);
    site.save("checkpoint.txt", &["journal", "checkpoint"]);
    let old = site.json(0, &["journal", "key"])["key"].clone();
    site.json(0, &["keys", "rotate"]);
    site.decided(1, "fail.json");

    let keys = site.json(0, &["journal", "key"]);
    assert!(keys["key"] != old && keys["retired"] == json!([old]), "{keys}");
    site.json(0, &["journal", "check-proof", "receipt.json", "--log-key", old.as_str().unwrap()]);
    site.json(0, &["journal", "verify", "--checkpoint", "checkpoint.txt"]);
    let outdated = site.json(1, &["journal", "verify", "--log-key", old.as_str().unwrap()]);
    assert!(outdated["faults"][0].as_str().unwrap().contains("rotated"), "{outdated}");
    site.json(0, &["journal", "replay", "--key", "key.pub"]);
}

#[test]
fn editing_removing_or_reordering_a_record_is_caught() {
    for sql in [
        "UPDATE records SET leaf = replace(leaf, 'old.md', 'new.md') WHERE idx = 2",
        "DELETE FROM records WHERE idx = 2",
        "DELETE FROM records WHERE idx = 3",
        "UPDATE records SET idx = -idx WHERE idx IN (1, 2); UPDATE records SET idx = 3 + idx WHERE idx < 0",
    ] {
        let site = Site::new();
        for _ in 0..3 {
            site.decided(1, "fail.json");
        }
        site.json(0, &["journal", "verify"]);
        site.tamper("journal.db", sql);
        assert_eq!(site.json(1, &["journal", "verify"])["valid"], false, "{sql}");
        assert_ne!(
            site.json(1, &["journal", "replay", "--key", "key.pub"])["mismatched"],
            0,
            "{sql}"
        );
    }
}

#[test]
fn a_journal_that_was_rewritten_without_the_key_does_not_replay() {
    let (site, forger) = (Site::new(), Site::new());
    site.decided(1, "fail.json");
    site.save("log.key", &["journal", "key"]);
    let id = forger.decided(1, "fail.json");
    let (signer, log_key) = (forger.path("key.pub"), site.path("log.key"));
    let replay = |on: &Site, status, more: &[&str]| {
        on.json(status, &[&["journal", "replay", "--key", signer.to_str().unwrap()], more].concat())
    };
    let assert_caught = |on: &Site, more: &[&str]| {
        for only in [&[][..], &["--only", &id], &["--until", "2001-01-01"]] {
            let reason = replay(on, 1, &[more, only].concat())["problems"][0]["reason"].to_string();
            assert!(reason.contains("not signed by the log's key"), "{reason}");
        }
    };
    assert_eq!(replay(&forger, 0, &[])["head_unchecked"], Value::Null);
    assert_caught(&forger, &["--log-key", log_key.to_str().unwrap()]);

    // Every hash of this journal holds, and so does every decision.
    fs::remove_dir_all(site.home().join("journal")).unwrap();
    fs::rename(forger.home().join("journal"), site.home().join("journal")).unwrap();
    assert_caught(&site, &[]);
    fs::remove_file(site.home().join("keys/journal.key")).unwrap();
    assert_caught(&site, &[]);
    fs::remove_file(site.home().join("keys/journal.pub")).unwrap();
    assert_eq!(replay(&site, 0, &[])["head_unchecked"], true);
    assert_caught(&site, &["--log-key", "log.key"]);

    site.tamper("journal.db", "DELETE FROM head");
    fs::remove_file(site.home().join("journal/journal.db-size")).unwrap();
    let headless = replay(&site, 1, &["--log-key", "log.key"]);
    assert!(headless["problems"].to_string().contains("no signed head"), "{headless}");
}

#[test]
fn a_record_that_is_hidden_from_searches_is_caught() {
    let site = Site::new();
    let id = site.decided(1, "fail.json");
    site.json(0, &["journal", "reindex"]);
    site.tamper("journal.db-index", "DELETE FROM blocks WHERE value = 'old.md'");
    site.run(&["journal", "verify"]).exits(1).says("journal reindex");
    site.json(0, &["journal", "reindex"]);
    site.json(0, &["journal", "verify"]);
    assert_eq!(site.json(0, &["journal", "log", "--source", "old.md"])[0]["id"], id);
}

#[test]
fn a_journal_that_is_put_back_or_gone_is_caught_by_a_checkpoint() {
    let site = Site::new();
    let (journal, backup) = (site.home().join("journal"), site.path("backup"));
    site.decided(1, "fail.json");
    Outcome::of(Command::new("cp").arg("-R").args([&journal, &backup])).exits(0);
    site.decided(1, "fail.json");
    site.write(
        "checkpoint.txt",
        format!("\u{feff}{}", site.run(&["journal", "checkpoint"]).stdout.replace('\n', "\r\n")),
    );
    let verify = ["journal", "verify", "--checkpoint", "checkpoint.txt"];
    site.json(0, &verify);

    fs::remove_dir_all(&journal).unwrap();
    site.json(1, &verify);
    assert_eq!(site.gate(2, &["pass.json"])["code"], "evidence_unavailable");

    fs::rename(backup, journal).unwrap();
    site.json(0, &verify[..2]);
    site.json(1, &verify);
    site.decided(0, "pass.json");
    site.json(1, &verify);
}

#[test]
fn an_auditor_needs_no_secret() {
    let site = Site::new();
    site.decided(1, "fail.json");
    fs::remove_file(site.home().join("keys/journal.key")).unwrap();
    site.json(0, &["journal", "verify"]);
    site.json(0, &["journal", "replay", "--key", "key.pub"]);
    assert_eq!(site.json(0, &["journal", "log", "--source", "old.md"])[0]["status"], "FAIL");
    assert_eq!(site.gate(2, &["pass.json"])["code"], "evidence_unavailable");
    site.json(0, &["journal", "verify"]);
    site.json(2, &["journal", "verify", "--home", "mistyped"]);
}

#[test]
fn a_replay_is_not_clean_for_having_looked_at_nothing() {
    let site = Site::new();
    let evidence = site.gate(0, &["pass.json"])["evidence"].clone();
    let replay = |status, more: &[&str]| {
        site.json(status, &[&["journal", "replay", "--key", "key.pub"], more].concat())
    };
    let day = &evidence["decided_at"].as_str().unwrap()[..10];
    assert_eq!(replay(3, &["--since", day, "--until", day])["incomplete"], 1);
    assert_eq!(replay(2, &["--since", "1h", "--until", "2h"])["code"], "usage");

    let id = evidence["id"].as_str().unwrap();
    let assembly = site.json(0, &["assemble", id, "pass.json", "--chunk", "a.md#0"]);
    assert_eq!(replay(0, &["--only", id])["replayed"], 1);
    replay(2, &["--only", assembly["evidence"]["id"].as_str().unwrap()]);
    let log = site.run(&["journal", "log"]).stdout;
    assert!(log.contains("1 of 1 chunk admitted") && log.contains("1 chunk of"), "{log}");
}

#[test]
fn a_file_that_is_no_checkpoint_is_named() {
    let site = Site::new();
    site.decided(0, "pass.json");
    let refused = site.json(2, &["journal", "verify", "--checkpoint", "pass.json"]);
    assert!(refused["reason"].as_str().unwrap().starts_with("pass.json: "), "{refused}");
}

#[test]
fn rotating_a_servers_keys_does_not_rotate_local_ones_instead() {
    let site = Site::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    assert_eq!(site.json(2, &["keys", "rotate", "--url", &url])["code"], "usage");
    assert!(!site.home().exists());
}

#[test]
fn an_id_that_differs_only_in_its_spelling_is_explained_as_such() {
    let site = Site::new();
    site.signer
        .publish(&site.path("release"), manifest("r1", &[("caf\u{e9}.md", FRESH)]).to_string());
    for (source, remedy) in [
        ("cafe\u{301}.md", "Unicode NFC"),
        ("./caf\u{e9}.md", "has this id as `caf\u{e9}.md`"),
        (".\\caf\u{e9}.md", "has this id as"),
        ("cafe.md", "delete the chunk"),
    ] {
        site.write("asked.json", json!([candidate("r1", source)]).to_string());
        site.run(&["explain", &site.decided(1, "asked.json")]).exits(0).says(remedy);
    }
}
