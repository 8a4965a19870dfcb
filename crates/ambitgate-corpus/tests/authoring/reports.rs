//! The difference between releases, and what is about to expire.

use std::fs;

use ambitgate::release::ListExpiring;
use ambitgate_corpus::Published;
use ambitgate_corpus::report::Diff;
use serde_json::json;

use crate::Corpus;

#[test]
fn a_diff_sorts_every_source_into_one_kind() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["same", "edit", "move", "renew", "shorten", "delete", "archive"]);
    let old = corpus.publish("old");
    corpus.write("edit", "new").plain(&["add"]).write("copy", "archive").write(
        "register.csv",
        "Path,Owner,Status,Next Review\nrenew,hr,,2026-06-01\nshorten,,,2026-01-01\narchive,,Archived,",
    );
    fs::rename(corpus.root.join("move"), corpus.root.join("moved")).unwrap();
    fs::remove_file(corpus.root.join("delete")).unwrap();
    let new = corpus.publish("new");

    let usual = "2026-04-30T00:00:00Z";
    let expected = json!({
        "added": [
            {"source_id": "add", "owner": "docs", "expires_at": usual},
            {"source_id": "copy", "owner": "docs", "expires_at": usual},
        ],
        "changed": [{"source_id": "edit", "owner": "docs", "expires_at": usual}],
        "renamed": [{"source_id": "moved", "owner": "docs", "expires_at": usual, "from": "move"}],
        "renewed": [{"source_id": "renew", "owner": "hr", "expires_at": "2026-06-01T00:00:00Z"}],
        "shortened": [{"source_id": "shorten", "owner": "docs", "expires_at": "2026-01-01T00:00:00Z"}],
        "removed": [
            {"source_id": "archive", "owner": "docs", "reason": "archived"},
            {"source_id": "delete", "owner": "docs"},
        ],
        "unchanged": 1,
    });
    assert_eq!(json!(Diff::between(&old, &new)), expected);
    assert!(Diff::between(&new, &new).is_empty());
}

#[test]
fn copies_that_move_are_paired_by_file_name() {
    let (before, after) = (Corpus::with_defaults(), Corpus::with_defaults());
    let old = before.write("a/x", "same").write("a/y", "same").write("a/z", "same").publish("out");
    let new = after.write("b/y", "same").write("c/x", "same").publish("out");
    let diff = Diff::between(&old, &new);
    let renames: Vec<_> = diff.renamed.iter().map(|c| (c.from.unwrap(), c.source_id)).collect();
    assert_eq!(renames, [("a/y", "b/y"), ("a/x", "c/x")]);
    assert_eq!(diff.removed[0].source_id, "a/z");
}

#[test]
fn expiring_lists_what_the_gate_will_deny_by_the_deadline() {
    let corpus = Corpus::with_defaults();
    corpus.page("a", "expires: 2025-12-15").page("b", "expires: 2025-12-01\nowner: hr");
    let release = corpus.page("c", "expires: 2025-12-16").publish("out");
    let until = "2025-12-15T00:00:00Z".parse().ok();
    let found = release.expiring(&ListExpiring { until, ..<_>::default() }).unwrap().sources;
    let found: Vec<_> = found.iter().map(|e| (&*e.source_id, e.owner.as_deref())).collect();
    assert_eq!(found, [("b", Some("hr")), ("a", Some("docs"))]);
}

#[test]
fn owners_come_only_from_the_list_that_the_manifest_covers() {
    let corpus = Corpus::with_defaults();
    assert_eq!(corpus.plain(&["a"]).publish("out").owner("a"), Some("docs"));
    let list = corpus.folder.path().join("out/sources.json");
    fs::write(&list, fs::read_to_string(&list).unwrap().replace("docs", "else")).unwrap();
    let altered = Published::open(&list.with_file_name("manifest.json")).unwrap();
    assert!(!altered.knows_owners() && altered.owner("a").is_none());
}
