//! The bytes of a release, and the folder that they go to.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _, symlink};
use std::path::Path;
use std::time::SystemTime;

use ambitgate_core::Digest;
use ambitgate_core::context::{FreshnessReport, files};
use ambitgate_signing::SigningKey;
use serde_json::{Value, json};

use crate::{Corpus, assert_has};

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_manifest_covers_the_three_documents() {
    let corpus = Corpus::with_defaults();
    corpus.page("a.md", "owner: hr\nlast_reviewed: 2025-10-01").page("b.md", "status: draft");
    let published = corpus.publish("out");
    let read = |name| fs::read(corpus.folder.path().join("out").join(name)).unwrap();
    let header = published.manifest().header();
    assert_eq!(header.sources_sha256, Digest::of(read(files::SOURCES)));
    assert_eq!(header.precedence_policy_sha256, Digest::of(read(files::PRECEDENCE_POLICY)));
    let built_at = FreshnessReport::built_at(published.manifest(), &read(files::FRESHNESS_REPORT));
    assert_eq!(built_at, Some(corpus.now));

    let expected = json!({
        "schema_version": "ambitgate.sources.v1",
        "sources": [{"source_id": "a.md", "owner": "hr", "trust": "trusted", "reviewed": "2025-10-01", "date_in_page": true}],
        "excluded": [{"source_id": "b.md", "owner": "docs", "reason": "draft"}],
    });
    assert_eq!(serde_json::from_slice::<Value>(&read(files::SOURCES)).unwrap(), expected);
    let report = String::from_utf8(read(files::FRESHNESS_REPORT)).unwrap();
    assert!(report.contains("\"draft\": 1") && !report.contains(".md"), "{report}");
}

#[test]
fn touching_a_file_or_moving_the_root_changes_nothing() {
    let mut corpus = Corpus::with_defaults();
    let before = corpus.plain(&["a.md", "b/c.md"]).page("d.md", "expires: soon").release();
    File::open(corpus.root.join("a.md")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let moved = corpus.root.with_file_name("moved");
    fs::rename(std::mem::replace(&mut corpus.root, moved.clone()), moved).unwrap();
    assert!(corpus.release().manifest() == before.manifest());
}

#[test]
fn the_release_id_outlasts_an_edit_until_it_is_set() {
    let mut corpus = Corpus::with_defaults();
    let first = corpus.write("a.md", "text").release().edition().clone();
    let edited = corpus.write("a.md", "text\n").release().edition().clone();
    assert_eq!([&first.release_id, &edited.release_id], ["main", "main"]);
    assert_ne!(first.manifest_sha256, edited.manifest_sha256);

    corpus.write("ambitgate.toml", "release_id = 'handbook'");
    assert_eq!(corpus.publish("out").manifest().release_id(), "handbook");
    corpus.options.release_id = Some("v2".parse().unwrap());
    assert_eq!(corpus.publish("out").manifest().release_id(), "v2");
    for id in ["''", "'main '", r#""a\nb""#] {
        corpus.write("ambitgate.toml", format!("\nrelease_id = {id}"));
        assert_has(&corpus.failure(), &["line 2: a release id has"]);
    }
}

#[test]
fn the_settings_or_the_options_name_an_ingestion_key() {
    let mut corpus = Corpus::with_defaults();
    let keys = [(); 2].map(|()| SigningKey::generate().unwrap().public_key());
    corpus
        .plain(&["a.md"])
        .write("one.pub", keys[0].to_pem())
        .write("../two.pub", keys[1].to_pem());
    assert_eq!(corpus.publish("out").manifest().ingestion_key(), None);
    corpus.write("ambitgate.toml", "ingestion_key = 'one.pub'");
    assert_eq!(corpus.publish("out").manifest().ingestion_key(), Some(keys[0].to_der()));
    assert_eq!(corpus.outcome(), ["a.md docs 2026-04-30"]);
    corpus.options.ingestion_key = Some(corpus.root.join("../two.pub"));
    assert_eq!(corpus.publish("out").manifest().ingestion_key(), Some(keys[1].to_der()));

    let row = format!("ambitgate:ingestion-key:00,{}", Digest::of(""));
    corpus.write("register.csv", format!("Id,Digest\n{row}"));
    assert_eq!(corpus.reasons("ambitgate:ingestion-key:00"), ["bad_name"]);
    corpus.write("ambitgate.toml", "ingestion_key\u{a0}= 'one.pub'");
    assert_has(&corpus.failure(), &["line 1", "U+00A0 is not a plain space"]);
}

#[test]
fn publishing_leaves_only_the_new_release_and_what_is_not_ours() {
    for others in [&[][..], &["README"]] {
        let corpus = Corpus::with_defaults();
        let (out, link) = (corpus.folder.path().join("out"), corpus.folder.path().join("link"));
        corpus.plain(&["a.md"]).release().publish(&out, Some(b"old signature")).unwrap();
        others.iter().for_each(|name| fs::write(out.join(name), "kept").unwrap());
        fs::set_permissions(&out, fs::Permissions::from_mode(0o750)).unwrap();
        symlink(&out, &link).unwrap();

        let inode = out.metadata().unwrap().ino();
        let second = corpus.plain(&["b.md"]).release();
        second.publish(&link, None).unwrap();
        assert!(fs::read(out.join(files::MANIFEST)).unwrap() == second.manifest());
        let ours =
            [files::FRESHNESS_REPORT, files::MANIFEST, files::PRECEDENCE_POLICY, files::SOURCES];
        assert_eq!(names(&out), [others, &ours].concat());
        assert_eq!(out.metadata().unwrap().ino() != inode, others.is_empty(), "exchanged whole");
        assert_eq!(names(corpus.folder.path()), ["corpus", "link", "out"]);
        assert_eq!(out.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    }
}

#[test]
fn someone_elses_manifest_is_not_overwritten() {
    let corpus = Corpus::with_defaults();
    let release = corpus.plain(&["app/manifest.json"]).release();
    let error = release.publish(&corpus.root.join("app"), None).unwrap_err();
    assert_has(&error.to_string(), &["manifest.json: is not part of a release"]);
    assert_eq!(names(&corpus.root.join("app")), ["manifest.json"]);
}

#[test]
fn a_reader_never_finds_the_manifest_beside_another_signature() {
    let corpus = Corpus::with_defaults();
    let out = corpus.folder.path().join("out");
    // Each release has its own manifest in the place of a signature.
    let releases: Vec<_> = (0..20).map(|n| corpus.write("a.md", n.to_string()).release()).collect();
    let publish = |at: usize| releases[at].publish(&out, Some(releases[at].manifest())).unwrap();
    publish(0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (1..releases.len()).for_each(publish));
        while !writer.is_finished() {
            for pair in [[files::MANIFEST, files::SIGNATURE], [files::SIGNATURE, files::MANIFEST]] {
                // A read that meets the old folder as it is emptied finds nothing.
                let [first, other, again] = [0, 1, 0].map(|at| fs::read(out.join(pair[at])).ok());
                assert!(first != again || first == other || first.and(other).is_none());
            }
        }
    });
}
