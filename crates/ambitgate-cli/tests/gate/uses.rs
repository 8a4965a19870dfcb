//! `journal uses`, its bundle, and the filters of `journal export`.

use std::path::Path;
use std::process::Command;

use ambitgate::Digest;
use ambitgate_testkit::{Outcome, TestHome};

use crate::Site;

fn run(home: &TestHome, line: &str) -> Outcome {
    home.run(&Vec::from_iter(line.split_whitespace()))
}

#[test]
fn one_command_lists_the_calls_and_a_stranger_checks_their_bundle() {
    let site = Site::new();
    let [used, _retrieved] = [(); 2].map(|()| site.decided(0, "pass.json"));
    run(&site, "journal uses a.md --bundle b.json").exits(3).says("no model call held `a.md`");
    site.write("prompt.txt", "prompt");
    run(&site, &format!("assemble {used} prompt.txt --chunk a.md#0")).exits(0);

    let listed = run(&site, "journal uses a.md --since 7d").exits(0);
    let listed = listed.says(&format!("version {}, in corpus ", Digest::of("a.md")));
    let listed = listed.says("1 model call held `a.md`, at 1 version\n");
    let csv = run(&site, "journal uses a.md --csv").exits(0).says(&format!("\"{used}\""));
    assert_eq!(csv.stdout.lines().count(), 2);
    run(&site, "journal uses a.md --until 2001-01-01").exits(0).says("0 model calls");
    run(&site, "journal uses b.md").exits(2).says("names the source `b.md`");
    run(&site, "journal archive copy").exits(0);
    assert_eq!(run(&site, "journal uses a.md --store copy").exits(0).stdout, listed.stdout);

    run(&site, "journal uses a.md --bundle b.json").exits(0).says("1 model call, under 1 edition");
    let (stranger, other) = (TestHome::new(env!("CARGO_BIN_EXE_ambitgate")), Site::new());
    let bundle = std::fs::read_to_string(site.path("b.json")).unwrap();
    let log_key = run(&site, "journal key").exits(0).stdout;
    let check = |bundle: &str, signer: &Site| {
        stranger.write("b.json", bundle);
        let key = signer.path("key.pub");
        run(
            &stranger,
            &format!("journal check-bundle b.json --log-key {log_key} --key {}", key.display()),
        )
    };
    let saved =
        serde_json::to_string_pretty(&bundle.parse::<serde_json::Value>().unwrap()).unwrap();
    check(&format!("\u{feff}{}", saved.replace('\n', "\r\n")), &site).exits(0).says(&listed.stdout);
    check(&bundle, &other).exits(1).says("no given signer");
    check(&bundle.replace("a.md#0", "a.md#1"), &site).exits(1).says("does not hold");
    check("[]", &site).exits(1).says("not a bundle");
    assert!(!stranger.home().exists());
}

#[test]
fn export_takes_the_filters_of_log() {
    let site = Site::new();
    site.decided(0, "pass.json");
    let failed = site.decided(1, "fail.json");
    let exported =
        run(&site, "journal export --source a.md --status fail --since 1d").exits(0).json();
    assert_eq!(
        (&exported["id"], exported["comparisons"].as_array().unwrap().len()),
        (&failed.into(), 2)
    );
    assert_eq!(run(&site, "journal export --until 2001-01-01").exits(0).stdout, "");
    run(&site, "journal export --status failed").exits(2).says("a status is one of");
}

#[test]
fn the_calls_that_the_first_version_recorded_are_found_and_proved() {
    let site = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/format-1/.");
    Outcome::of(Command::new("cp").arg("-R").arg(stored).arg(site.root())).exits(0);
    let chunks: serde_json::Value =
        std::fs::read_to_string(site.path("pass.json")).unwrap().parse().unwrap();
    let source = chunks[0]["source_id"].as_str().unwrap();

    let accepted = run(&site, "--json journal log --status accepted").exits(0).json();
    let uses = run(&site, &format!("--json journal uses {source}")).exits(0).json();
    assert!(accepted[0]["id"].is_string() && uses["uses"][0]["id"] == accepted[0]["id"], "{uses}");
    run(&site, &format!("journal uses {source} --bundle b.json")).exits(0);
    let check = "--json journal check-bundle b.json --log-key log.key --key docs.pub";
    assert_eq!(run(&site, check).exits(0).json()["uses"], uses["uses"]);
}
