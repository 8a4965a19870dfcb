//! Homes that released versions wrote. Each must open, verify, replay and go on working, for good.
//!
//! Never change one. For a new format, add another with `make.sh`. Their keys sign nothing else.

use std::path::Path;
use std::process::Command;

use ambitgate_testkit::{Outcome, TestHome};
use serde_json::json;

const RECORDS: usize = 25;
const DECISIONS: usize = 11;

#[test]
fn a_home_of_format_1_opens_verifies_replays_and_takes_new_records() {
    let site = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/format-1/.");
    Outcome::of(Command::new("cp").arg("-R").arg(stored).arg(site.root())).exits(0);
    let verify = ["journal", "verify", "--checkpoint", "checkpoint.txt", "--log-key", "log.key"];
    let replay = ["journal", "replay", "--key", "docs.pub"];

    assert_eq!(site.json(0, &verify)["records"], RECORDS);
    assert_eq!(
        site.json(0, &replay),
        json!({"replayed": DECISIONS, "mismatched": 0, "incomplete": 0})
    );
    assert_eq!(site.json(0, &["journal", "export"]).as_array().unwrap().len(), RECORDS);
    site.json(0, &["journal", "check-proof", "receipt.json", "--log-key", "log.key"]);
    site.json(0, &["journal", "verify", "--store", "archive", "--log-key", "log.key"]);
    assert_eq!(site.json(0, &["lease", "verify", "lease.json"])["status"], "revoked");

    // The active release is still there, and the one before it is still superseded.
    let decision = site.json(0, &["gate", "pass.json"]);
    assert_eq!(
        site.json(1, &["release", "activate", "old", "--key", "docs.pub"])["code"],
        "release_superseded"
    );
    site.json(0, &["assemble", decision["evidence"]["id"].as_str().unwrap(), "--abandon", "test"]);
    assert_eq!(site.json(0, &verify)["records"], RECORDS + 3);
    site.json(0, &replay);
}
