//! An owner's questions, from a real build.

use std::fs;

use ambitgate_testkit::TestHome;
use serde_json::{Value, json};

use crate::{home, json, read, run};

/// Builds and activates `docs`, with `flags`.
fn release(home: &TestHome, flags: &str) {
    if !home.path("docs.key").exists() {
        run(home, "release keygen --out docs").exits(0);
    }
    let build = "release build docs --out out --key docs.key --owner docs --max-age 180d";
    run(home, &format!("{build} {flags}")).exits(0);
    run(home, "release activate out --key docs.pub").exits(0);
}

/// Stamps a chunk of `source` as it is now, and saves it as `chunk.json`.
fn ingest(home: &TestHome, source: &str) {
    let digest = ambitgate::Digest::of(read(home, &format!("docs/{source}")));
    let chunk = json!({"chunk_id": "c", "source_id": source, "source_content_sha256": digest, "context_release_id": "main"});
    home.write("chunk.json", json!([chunk]).to_string());
}

fn explain_failure(home: &TestHome, flags: &str) -> Value {
    let failed = json(home, 1, &format!("gate chunk.json {flags}"));
    json(home, 0, &format!("explain {}", failed["evidence"]["id"].as_str().unwrap()))
}

#[test]
fn what_a_build_left_out_is_still_its_owners_to_renew() {
    let home = home();
    home.write("docs/CODEOWNERS", "/hr/ @hr @legal\n");
    home.write("docs/hr/leave.md", "---\nexpires: 2020-01-01\n---\n");
    home.write("docs/plan.md", "---\nexpires: 2020-01-01\ndraft: true\n---\n");
    ingest(&home, "hr/leave.md");
    release(&home, "");

    let expected = "\
@hr
  left out            hr/leave.md (overdue)
@legal
  left out            hr/leave.md (overdue)
docs
  left out            plan.md (draft, overdue)
";
    for release in ["", "out"] {
        let all = run(&home, &format!("release expiring {release}")).exits(1).says(expected);
        all.says("2 left out by its build, 1 of them overdue\n  overdue: review it");
        // A draft is meant to stay out, so it fails no check.
        run(&home, &format!("release expiring {release} --owner docs")).exits(0).says("plan.md");
        let csv = run(&home, &format!("release expiring {release} --owner @legal --csv")).exits(1);
        assert!(
            csv.stdout.ends_with(
                "left_out\n\"'@hr, @legal\",\"hr/leave.md\",\"\",\"true\",\"overdue\"\n"
            )
        );
        let mistyped = run(&home, &format!("release expiring {release} --owner legl"));
        mistyped.exits(2).says("has the owner `legl`").says("did you mean `@legal`?");
        let found = json(&home, 1, &format!("release expiring {release} --search LEAVE"));
        assert_eq!(found["left_out"].as_array().unwrap().len(), 1);
    }

    let explained = explain_failure(&home, "");
    assert_eq!(explained["owners"], json!({"hr/leave.md": ["@hr", "@legal"]}));
    let remedy = "the build left it out as `overdue`; review it, then update its review date or its \
        expiry, release again and ingest it again";
    assert_eq!(explained["findings"][0]["remedy"], remedy);
}

#[test]
fn each_of_several_owners_has_the_source_however_they_are_written() {
    let home = home();
    let page = |owner| format!("---\nowner: {owner}\nexpires: 2999-01-01\n---\n");
    home.write("docs/list.md", page("[Legal, Finance]"));
    home.write("docs/person.md", page("Doe, Jane"));
    home.write("docs/cell.md", "text");
    home.write(
        "docs/register.csv",
        "Path,Owner,Expires\ncell.md,\"Doe, Jane; Legal\",2999-01-01\n",
    );
    let built = run(&home, "release build docs --dry-run --owner docs --max-age 180d").exits(0);
    built.says("Doe, Jane: 2 in, 0 out\nFinance: 1 in, 0 out\nLegal: 2 in, 0 out\ndocs: 1 in");
}

#[test]
fn following_the_remedy_for_an_expired_page_makes_it_pass() {
    let home = home();
    fs::remove_file(home.path("docs/a.md")).unwrap();
    let date = |reviewed: &str| {
        home.write("docs/page.md", format!("---\nlast_reviewed: {reviewed}\n---\n"));
        home.write("docs/register.csv", format!("Path,Last Reviewed\nrow.md,{reviewed}\n"));
    };
    home.write("docs/row.md", "text");
    date("2020-01-01");
    release(&home, "--at 2020-02-01");
    let remedy = |source| {
        ingest(&home, source);
        explain_failure(&home, "")["findings"][0]["remedy"].as_str().unwrap().to_owned()
    };
    assert!(remedy("row.md").contains("its chunks can stay"));
    assert!(remedy("page.md").contains("and ingest it again: the date is in the page"));

    date(&crate::today());
    release(&home, "");
    run(&home, "gate chunk.json").exits(1).says("source_digest_mismatch");
    ingest(&home, "page.md");
    run(&home, "gate chunk.json").exits(0);
}
