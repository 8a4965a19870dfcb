//! What version 0.1.0 stored, when a release's id followed its contents.
//!
//! `stored` has its release of four pages, a dump of the database after its sync, and its filter.

use std::fs;
use std::path::Path;

use ambitgate::Digest;
use ambitgate_testkit::Outcome;
use ambitgate_testkit::postgres::Postgres;
use serde_json::json;

use crate::Corpus;

const RELEASE_ID: &str = "rel-cf26f6cf1a1784d43009adf46735a8ec";

#[test]
fn an_old_side_table_and_its_filter_serve_on_under_the_old_id() {
    let Some(postgres) = Postgres::start() else { return };
    let sql = |sql: &str| postgres.sql(&postgres.url(), sql).unwrap();
    let visible = |query: &str| {
        sql(&format!("SELECT string_agg(chunk_id, ' ' ORDER BY chunk_id) FROM ({query}) AS it"))
    };
    let mut corpus = Corpus::new(4);
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/index/stored");
    std::os::unix::fs::symlink(&stored, corpus.home.path("old")).unwrap();
    sql(&fs::read_to_string(stored.join("database.sql")).unwrap());
    let old_filter = fs::read_to_string(stored.join("filter.sql")).unwrap();
    let table = format!("--postgres {} --table chunks", postgres.url());
    let filter = |corpus: &Corpus| corpus.run(&format!("index filter {table}")).exits(0).stdout;

    corpus.run("release activate old --key old/signer.pub").exits(0);
    corpus.run(&format!("index audit {table}")).exits(0);
    assert_eq!(visible(&filter(&corpus)), "0 1 2 3");

    corpus.home.write("docs/ambitgate.toml", format!("release_id = '{RELEASE_ID}'"));
    corpus.write(0, "second");
    corpus.build("next");
    let plan = corpus.json(0, &format!("index sync next --key docs.pub {table} --apply"));
    assert_eq!(json!([plan["restamp"], plan["held"], plan["delete"]]), json!([0, 1, 0]));
    let stamp =
        json!({"source_id": "0.md", "source_content_sha256": Digest::of(&corpus.files["0.md"])});
    sql(&format!("INSERT INTO chunks VALUES (4, '{stamp}')"));
    assert_eq!(visible(&old_filter), "0 1 2 3");

    corpus.run("release activate next --key docs.pub").exits(0);
    assert_eq!(visible(&filter(&corpus)), "1 2 3 4");
    corpus.run(&format!("index sync {table} --apply --retire")).exits(0);
    assert_eq!(visible(&old_filter), "1 2 3 4");
    corpus.run(&format!("index audit {table}")).exits(0);
}

#[test]
fn an_old_home_passes_its_old_chunks_after_a_build_under_the_old_id() {
    let corpus = Corpus::new(1);
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/format-1");
    let mut copy = corpus.home.program("cp");
    Outcome::of(copy.arg("-R").arg(stored.join("home")).arg(corpus.home.root())).exits(0);
    fs::copy(stored.join("work/pass.json"), corpus.home.path("pass.json")).unwrap();
    let release_id = corpus.json(0, "release show")["release_id"].clone();

    corpus.home.write("docs/a.md", "---\nowner: docs\nexpires: 2999-01-01\n---\nnew\n");
    corpus.home.write("docs/ambitgate.toml", format!("release_id = {release_id}"));
    let edition = corpus.build("next");
    corpus.run("release activate next --key docs.pub").exits(0);
    assert_eq!(corpus.json(0, "gate pass.json")["manifest_sha256"], *edition);
    corpus.run("journal verify").exits(0);
}
