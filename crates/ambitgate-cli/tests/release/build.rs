use std::fs::{self, File};
use std::process::{Command, Stdio};

use ambitgate::Digest;
use ambitgate_testkit::{Outcome, TestHome, repository};
use serde_json::{Value, json};

use crate::{BUILD, home, json, read, run, today, words};

#[test]
fn the_example_handbook_builds_on_any_day() {
    let (home, handbook) = (home(), repository().join("examples/handbook"));
    let flags = format!("--out out --owner docs --max-age 180d --reviewed {}", today());
    let args = [&["release", "build", handbook.to_str().unwrap()], &words(&flags)[..]].concat();
    let built = home.json(0, &args);
    assert_eq!(built["source_count"], 5);
    assert_eq!(built["excluded"][0]["source_id"], "support/gift-cards.md");
    assert_eq!(built["excluded"][0]["reason"], "draft");
    assert_eq!(built["manifest_sha256"], json!(Digest::of(read(&home, "out/manifest.json"))));
}

/// The gate's decision on chunks of `a.md` made from each of `versions`.
fn gate(home: &TestHome, status: i32, built: &Value, versions: &[&str]) -> Value {
    let chunks = versions.iter().enumerate().map(|(at, text)| {
        json!({
            "chunk_id": format!("c{at}"),
            "source_id": "a.md",
            "source_content_sha256": Digest::of(text),
            "context_release_id": built["release_id"],
        })
    });
    home.write("chunks.json", Value::from_iter(chunks).to_string());
    json(home, status, "gate chunks.json --manifest out/manifest.json --key docs/k.pub")
}

#[test]
fn the_gate_follows_a_page_through_its_life() {
    let home = home();
    run(&home, "release keygen --out docs/k").exits(0);
    let build = || json(&home, 0, &format!("{BUILD} --key docs/k.key --reviewed {}", today()));
    let reasons = |decision: Value| decision["denied"][0]["reasons"].clone();
    home.write("docs/b.md", "another page");

    home.write("docs/a.md", "one\n");
    let built = build();
    assert_eq!(built["source_count"], 2, "the keys are not sources");
    gate(&home, 0, &built, &["one\n"]);

    home.write("docs/a.md", "one\r\n");
    let built = build();
    assert_eq!(
        reasons(gate(&home, 1, &built, &["one\r\n", "one\n"])),
        json!(["source_digest_mismatch"])
    );

    home.write("docs/register.csv", "Path,Status\na.md,Archived\n");
    let archived = gate(&home, 1, &build(), &["one\r\n"]);
    assert_eq!(reasons(archived), json!(["source_not_in_signed_release"]));
}

#[test]
fn a_first_run_says_what_is_out_and_why_by_owner() {
    let home = home();
    home.write("docs/CODEOWNERS", "/hr/ @hr\n");
    home.write("docs/hr/old.md", "---\nlast_reviewed: 2020-01-01\nreview_in: 1 year\n---\n");
    home.write("docs/hr/pay.md", "Pay");
    let expected = "\
(no owner): 0 in, 1 out
  a.md  no_owner: it has no owner
  a.md  no_expiry: reviewed TODAY, but for how long?
@hr: 0 in, 2 out
  hr/old.md  overdue: due 2021-01-01, last reviewed 2020-01-01
  hr/pay.md  no_review_date: it has no review date

0 in, 3 out
  1 overdue: ";
    let failed = run(&home, "release build docs --out out").exits(1);
    failed
        .says(&expected.replace("TODAY", &today()))
        .says("`--reviewed DATE`")
        .says("no source is eligible");
    let failed = json(&home, 1, "release build docs --out out");
    assert_eq!(
        (&failed["code"], &failed["excluded"][1]["owner"]),
        (&json!("release_empty"), &json!("@hr"))
    );
    run(&home, &format!("{BUILD} --dry-run")).exits(0).says("docs: 1 in, 0 out");
    assert!(!home.path("out").exists() && !home.home().exists());
}

#[test]
fn long_lists_are_cut_and_names_stay_text() {
    let home = home();
    (0..30).for_each(|n| _ = home.write(&format!("docs/p{n:02}.md"), "no date"));
    home.write("docs/=cmd\u{1b}[2J.md", "---\nowner: \"@a\\e\"\nstatus: \"\\e\"\n---\n");
    let shown = ["", "--all", "--csv"].map(|flag| run(&home, &format!("{BUILD} {flag}")).exits(0));
    assert!(shown.iter().all(|outcome| !outcome.stdout.contains('\u{1b}')));
    let [short, all, csv] = shown;
    assert!(!short.says("and 10 more").stdout.contains("p29.md"));
    all.says("p29.md");
    csv.says(r#""'@a\u{1b}","'=cmd\u{1b}[2J.md","unreadable_metadata""#);
    json(&home, 2, &format!("{BUILD} --csv"));
}

#[test]
fn the_same_inputs_and_time_give_the_same_bytes() {
    let home = home();
    home.write("docs/a.md", "text");
    let line = "release build docs --out docs/out --owner docs --max-age 30d --reviewed 2025-06-01";
    run(&home, &format!("{line} --at 2025-06-15T15:06:40Z")).exits(0);
    let first = read(&home, "docs/out/manifest.json");
    home.write("docs/out/notes.txt", "not a source");
    let mut again = home.command(&words(line));
    Outcome::of(again.env("SOURCE_DATE_EPOCH", "1750000000")).exits(0);
    assert_eq!(read(&home, "docs/out/manifest.json"), first);
    Outcome::of(again.env("SOURCE_DATE_EPOCH", "1750000000000")).exits(2).says("SOURCE_DATE_EPOCH");
}

#[test]
fn a_doubtful_default_is_refused() {
    let home = home();
    run(&home, &format!("{BUILD} --reviewed 2999-01-01")).exits(2).says("in the future");
    run(&home, &format!("{BUILD} --reviewed 03/04/2025")).exits(2).says("such as 2027-03-01");
    run(&home, "release build docs --dry-run --max-age 6m").exits(2).says("`6 months`");
    run(&home, "release build nowhere --dry-run").exits(2).says("nowhere");
}

#[test]
fn a_register_may_come_on_standard_input() {
    let home = home();
    let register = File::open(home.write("r.csv", "Path;Owner\na.md;piped\n")).unwrap();
    let mut build = home.command(&words(&format!("{BUILD} --register -")));
    Outcome::of(build.stdin(register)).exits(0).says("piped: 1 in");
}

fn contents(home: &TestHome) -> Vec<Vec<u8>> {
    let names = ["manifest", "sources", "freshness-report", "precedence-policy"];
    names.map(|name| read(home, &format!("out/{name}.json"))).into()
}

#[test]
fn a_build_that_fails_or_dies_while_writing_leaves_the_previous_release() {
    let home = home();
    run(&home, BUILD).exits(0);
    let before = contents(&home);
    home.write("docs/b.md", "---\ncritical: true\n---\n");
    run(&home, BUILD).exits(1).says("no_review_date (critical)");
    assert_eq!(contents(&home), before);

    // The manifest, which is written last, is the one file past the limit.
    (0..9).for_each(|n| _ = fs::copy(home.path("docs/a.md"), home.path(&format!("docs/{n}"))));
    fs::remove_file(home.path("docs/b.md")).unwrap();
    for (on_signal, status) in [("''", Some(2)), ("-", None)] {
        let script =
            format!("trap {on_signal} XFSZ; ulimit -c 0; ulimit -f 2; exec \"$0\" {BUILD}");
        let mut limited = Command::new("sh");
        limited.args(["-c", &script, env!("CARGO_BIN_EXE_ambitgate")]).current_dir(home.path(""));
        assert_eq!(Outcome::of(limited.env_remove("SOURCE_DATE_EPOCH")).status, status);
        assert_eq!(contents(&home), before);
    }
    run(&home, BUILD).exits(0).says("10 in");
}

#[test]
fn builds_that_race_leave_one_whole_release() {
    let home = home();
    for beside in ["other", "out/README"] {
        home.write(beside, "");
        let start = |_| home.command(&words(BUILD)).stdout(Stdio::null()).spawn().unwrap();
        for mut build in [(); 4].map(start) {
            assert!(build.wait().unwrap().success());
        }
        let [manifest, documents @ ..] = &contents(&home)[..] else { unreachable!() };
        let manifest = String::from_utf8_lossy(manifest);
        assert!(documents.iter().all(|bytes| manifest.contains(&Digest::of(bytes).to_string())));
    }
}
