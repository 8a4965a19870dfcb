//! The commands on a JSON Lines export.

use std::fs::{self, File};

use ambitgate::Digest;
use ambitgate_testkit::Outcome;
use serde_json::{Value, json};

use crate::Corpus;

/// Eight pages, released as `r1` and exported as `chunks.jsonl` with one chunk each.
fn indexed() -> Corpus {
    let corpus = Corpus::new(8);
    corpus.build("r1");
    let chunks = corpus.files.iter().map(|(source_id, text)| {
        let metadata = json!({
            "ambitgate_source_id": source_id,
            "ambitgate_source_content_sha256": Digest::of(text),
            "ambitgate_context_release_id": "main",
        });
        format!("{}\n", json!({"id": format!("{source_id}#0"), "metadata": metadata}))
    });
    corpus.home.write("chunks.jsonl", String::from_iter(chunks));
    corpus
}

#[test]
fn an_export_is_audited_planned_and_only_then_changed() {
    let mut corpus = indexed();
    let index = "--key docs.pub --export chunks.jsonl";
    corpus.run(&format!("index audit r1 {index}")).exits(0).says("admitted   8 of 8 chunks");
    corpus.write(1, "second");
    corpus.remove(2);
    corpus.write(8, "first");
    let edition = corpus.build("r2 --release-id next");

    let audit = corpus.json(1, &format!("index audit r2 {index}"));
    let reasons = json!({
        "source_not_in_signed_release": 1, "context_release_mismatch": 7, "source_digest_mismatch": 1,
    });
    assert_eq!((&audit["reasons"], &audit["add"]), (&reasons, &json!(["8.md"])));
    let for_people = corpus.run(&format!("index audit r2 {index}")).exits(1);
    for_people
        .says(&format!("NOT in step with release next (edition {edition:.12})"))
        .says("2.md: 1 chunk, source_not_in_signed_release")
        .says("not indexed:\n  8.md");

    let before = corpus.json_lines("chunks.jsonl");
    corpus
        .run(&format!("index sync r2 {index} --plan plan.jsonl"))
        .exits(0)
        .says("nothing was changed");
    assert_eq!(corpus.json_lines("chunks.jsonl"), before);
    let mut plan = corpus.json_lines("plan.jsonl");
    plan.retain(|step| step["action"] != "restamp");
    let named = Vec::from_iter(plan.iter().map(|step| [&step["action"], &step["source_id"]]));
    let expected = [["delete", "1.md"], ["delete", "2.md"], ["reingest", "1.md"], ["add", "8.md"]];
    assert_eq!(json!(named), json!(expected));
    assert_eq!(plan[2]["source_content_sha256"], json!(Digest::of(&corpus.files["1.md"])));

    let applied = corpus.json(0, &format!("index sync r2 {index} --apply"));
    assert_eq!(
        json!([applied["applied"], applied["restamp"], applied["delete"]]),
        json!([true, 6, 2])
    );
    let stamp = |chunk: &Value| chunk["metadata"]["ambitgate_context_release_id"] == "next";
    assert_eq!(corpus.json_lines("chunks.jsonl").into_iter().filter(stamp).count(), 6);
    corpus.run(&format!("index sync r2 {index} --apply")).exits(0).says("nothing to re-stamp");
    corpus.run(&format!("index audit r2 {index}")).exits(1);
    corpus.run(&format!("index audit r2 {index} --allow-missing")).exits(0);
}

#[test]
fn a_sync_after_one_edit_changes_no_other_chunk() {
    let mut corpus = indexed();
    let before = corpus.json_lines("chunks.jsonl");
    corpus.write(0, "second");
    let edition = corpus.build("r2");
    let synced = corpus.run("index sync r2 --key docs.pub --export chunks.jsonl --apply").exits(0);
    synced.says(&format!("release main (edition {edition:.12})\n  delete     1 chunk"));
    assert_eq!(corpus.json_lines("chunks.jsonl"), before[1..]);
}

#[test]
fn an_empty_page_is_not_missing_from_the_index() {
    let corpus = indexed();
    corpus.home.write("docs/empty.md", "");
    corpus.build("r2");
    assert!(fs::read_to_string(corpus.home.path("r2/manifest.json")).unwrap().contains("empty.md"));
    corpus.run("index audit r2 --key docs.pub --export chunks.jsonl").exits(0);
}

#[test]
fn a_listing_that_came_back_partial_deletes_nothing_until_confirmed() {
    let mut corpus = indexed();
    (2..8).for_each(|page| corpus.remove(page));
    corpus.build("partial");
    let sync = "index sync partial --key docs.pub --export chunks.jsonl --plan plan.jsonl";
    for more in ["", "--apply", "--apply --confirm-delete 5"] {
        let refusal = corpus.json(1, &format!("{sync} {more}"));
        assert_eq!(refusal["code"], "mass_delete");
        assert!(refusal["help"].as_str().unwrap().contains("--confirm-delete 6"));
    }
    assert!(!corpus.home.path("plan.jsonl").exists());
    assert_eq!(corpus.json_lines("chunks.jsonl").len(), 8);
    corpus.run(&format!("{sync} --apply --confirm-delete 6")).exits(0);
    assert_eq!(corpus.json_lines("chunks.jsonl").len(), 2);
}

#[test]
fn the_active_release_and_standard_input_work_too() {
    let corpus = indexed();
    corpus.run("release activate r1 --key docs.pub --corpus docs").exits(0);
    let mut audit = corpus.home.command(&["index", "audit", "--corpus", "docs", "--export", "-"]);
    Outcome::of(audit.stdin(File::open(corpus.home.path("chunks.jsonl")).unwrap())).exits(0);

    let chroma = corpus.json(0, "index filter --corpus docs --for chroma");
    let digests = Vec::from_iter(corpus.files.values().map(Digest::of));
    assert_eq!(
        chroma["filter"]["$and"][2]["ambitgate_source_content_sha256"]["$in"],
        json!(digests)
    );
    let short = corpus.json(0, "index filter --corpus docs --for chroma --max-sources 7");
    let by_id = json!({"ambitgate_context_release_id": {"$eq": short["release_id"]}});
    assert_eq!((&short["filter"], &short["compares_digests"]), (&by_id, &json!(false)));
    assert!(chroma["valid_until"].as_str().unwrap().starts_with("252"));
    let qdrant = corpus.run("index filter --corpus docs --for qdrant --valid-for 600y").exits(0);
    assert_eq!(qdrant.json()["must_not"][0]["match"]["any"].as_array().unwrap().len(), 8);
    assert!(qdrant.stderr.contains("--valid-for leaves out 8 of 8 sources"));
    corpus.run("index filter --corpus docs --table rag.chunks").exits(0).says(r#""rag"."chunks""#);
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let corpus = indexed();
    let before = corpus.json_lines("chunks.jsonl");
    corpus.home.write("bad.jsonl", "\n{\"id\": 1,\n");
    for (arguments, message) in [
        ("--export bad.jsonl", "bad.jsonl: line 2: "),
        ("--export absent.jsonl", "absent.jsonl: no such file"),
        ("--export - --apply", "standard input cannot be rewritten"),
        ("--export chunks.jsonl --plan ./chunks.jsonl", "would overwrite the export"),
        ("--export chunks.jsonl --plan - --apply", "--plan needs a file"),
        ("--table chunks", "--postgres URL"),
    ] {
        corpus.run(&format!("index sync r1 --key docs.pub {arguments}")).exits(2).says(message);
    }
    let manifest = fs::read_to_string(corpus.home.path("r1/manifest.json")).unwrap();
    corpus.home.write("r1/manifest.json", manifest.replace("7.md", "9.md"));
    let tampered = corpus.json(2, "index sync r1 --key docs.pub --export chunks.jsonl --apply");
    assert_eq!(tampered["code"], "signature_invalid");
    assert_eq!(corpus.json_lines("chunks.jsonl"), before);
}
