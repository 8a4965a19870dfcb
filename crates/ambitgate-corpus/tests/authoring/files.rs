//! Which files are sources, and under which ids.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use ambitgate_core::Digest;
use ambitgate_corpus::{Stamp, Survey};

use crate::{Corpus, utf16};

#[test]
fn two_files_of_one_name_are_two_sources() {
    let corpus = Corpus::with_defaults();
    corpus.write("a/guide.md", "same").write("b/guide.md", "same").plain(&["a.md", "Z.md"]);
    assert_eq!(corpus.ids(), ["Z.md", "a.md", "a/guide.md", "b/guide.md"]);
}

#[test]
fn a_digest_covers_the_bytes_of_any_file_as_they_are() {
    let corpus = Corpus::with_defaults();
    let large: Vec<u8> = (0..=250).collect::<Vec<_>>().repeat(70_000);
    let files: [(_, &[u8]); 5] = [
        ("crlf.md", b"a\r\n"),
        ("empty", b""),
        ("exact.bin", &large[..64 << 10]),
        ("large.bin", &large),
        ("lf.md", b"a\n"),
    ];
    files.iter().for_each(|(name, bytes)| _ = corpus.write(name, bytes));
    let read = AtomicUsize::new(0);
    let progress = |total| assert!(read.fetch_add(1, Ordering::Relaxed) < total);
    let survey = Survey::take(&corpus.root, &corpus.options, corpus.now, progress).unwrap();
    let digests: Vec<_> = survey.sources().iter().map(|source| source.content_sha256).collect();
    assert_eq!(digests, files.map(|(_, bytes)| Digest::of(bytes)));
    assert_eq!(read.into_inner(), 5);
}

#[test]
fn ids_are_in_nfc_and_twins_are_both_left_out() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["e\u{301}te\u{301}/cafe\u{301}.md"]);
    assert_eq!(corpus.outcome(), ["été/café.md docs 2026-04-30"]);
    assert_eq!(corpus.plain(&["été/café.md"]).outcome(), ["été/café.md: bad_name"]);
}

#[test]
fn what_cannot_be_a_source_is_listed_and_never_opened() {
    let corpus = Corpus::with_defaults();
    fs::write(corpus.root.join(OsStr::from_bytes(b"caf\xe9.md")), "").unwrap();
    assert!(Command::new("mkfifo").arg(corpus.root.join("pipe")).status().unwrap().success());
    corpus.plain(&["hr/ambitgate.toml", "id.p12"]);
    let expected = [
        "caf\u{fffd}.md: bad_name",
        "hr/ambitgate.toml: unreadable_metadata",
        "id.p12: key_file",
        "pipe: unreadable_file",
    ];
    assert_eq!(corpus.outcome(), expected);
}

#[test]
fn ignore_files_are_respected_and_the_nearest_decides() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["a.md", "a.log", "keep/b.log", "keep/c.tmp", "build/d.md", "keep/build/e.md"]);
    corpus.plain(&[".env", ".cache/f.md", "~$lock.docx", "Thumbs.db", "private.md", "site.html"]);
    corpus.write(".gitignore", "\u{feff}*.log\r\n/build/\r\n*.html\r\n").write(".ignore", "*.tmp");
    corpus
        .write(".ambitgateignore", utf16("private.md\n!site.html"))
        .write("keep/.gitignore", "!b.log");
    assert_eq!(corpus.ids(), ["a.md", "keep/b.log", "keep/build/e.md", "site.html"]);
}

#[test]
fn in_a_gitignore_a_brace_is_a_character_as_it_is_to_git() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["{{name}}/private.md", "name/private.md", "a{.md", "b}.md", "c.log", "c.tmp"]);
    corpus.write(".gitignore", "{{name}}/private.md\na{.md\nb\\}.md\n*.{log,md}");
    assert_eq!(corpus.write(".ignore", "*.{tmp,bak}").ids(), ["c.log", "name/private.md"]);
}

#[test]
fn ignore_files_above_the_root_count_only_within_a_repository() {
    let mut corpus = Corpus::with_defaults();
    corpus.root.push("en");
    corpus.plain(&["a.md", "b.md", "c.md"]);
    corpus.write("../../.gitignore", "/corpus/en/a.md\n/c.md").write("../.gitignore", "/en/b.md");
    assert_eq!(corpus.ids(), ["a.md", "b.md", "c.md"]);
    assert_eq!(corpus.plain(&["../../.git"]).ids(), ["c.md"]);
}

#[test]
fn no_link_leads_out_of_the_root_or_round_an_ignore_file() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["real/a.md", ".env", "../outside/b.md"]);
    for (link, target) in [
        ("alias.md", "real/a.md"),
        ("env.md", ".env"),
        ("file.md", "../outside/b.md"),
        ("folder", "../outside"),
        ("loop", "loop"),
        ("up", "."),
    ] {
        symlink(target, corpus.root.join(link)).unwrap();
    }
    assert_eq!(corpus.source("alias.md").content_sha256, Digest::of("real/a.md"));
    let left_out = ["env.md: link", "file.md: link", "folder: link", "loop: link", "up: link"];
    assert_eq!(corpus.outcome()[2..], left_out);
}

#[test]
fn a_key_is_never_a_source_whatever_its_name() {
    let corpus = Corpus::with_defaults();
    let pem =
        |label| format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", "A".repeat(64));
    corpus
        .write("notes.txt", pem("ENCRYPTED SIGSTORE PRIVATE KEY"))
        .write("k.pub", pem("PUBLIC KEY"));
    corpus.write("account.json", serde_json::json!({"key": pem("PRIVATE KEY")}).to_string());
    corpus.write("guide.md", "A key starts with `-----BEGIN PRIVATE KEY-----`.");
    let expected = [
        "guide.md docs 2026-04-30",
        "account.json: key_file",
        "k.pub: key_file",
        "notes.txt: key_file",
    ];
    assert_eq!(corpus.outcome(), expected);
}

#[test]
fn no_release_inside_the_corpus_becomes_a_source() {
    let corpus = Corpus::with_defaults();
    let first = corpus.plain(&["a.md", "app/manifest.json"]).release();
    first.publish(&corpus.root.join("releases/1"), Some(b"signature")).unwrap();
    first.publish(&corpus.root, None).unwrap();
    assert!(corpus.release().manifest() == first.manifest());
}

#[test]
fn a_pointer_is_not_the_document_that_it_stands_for() {
    let (corpus, oid) = (Corpus::with_defaults(), Digest::of(""));
    let lfs = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 9\n");
    let pointers = [
        ("lfs.pdf", lfs.clone()),
        ("windows.pdf", format!("\u{feff}{}", lfs.replace('\n', "\r\n"))),
        ("extension.pdf", lfs.replace("\noid", &format!("\next-0-foo sha256:{oid}\noid"))),
        ("annex.pdf", format!("/annex/objects/SHA256E-s9--{oid}.pdf\n")),
        ("annex-link.pdf", format!("../.git/annex/objects/Xk/9z/SHA256E-s9--{oid}.pdf")),
        ("fat.pdf", format!("#$# git-fat {oid:.40}                    9\n")),
        ("crypt.pdf", "\0GITCRYPT\0".repeat(1000)),
        ("big.pdf.dvc", "outs:\n- md5: 3863d0e3\n  path: big.pdf\n".into()),
        ("drive.gdoc", r#"{"doc_id": "1x"}"#.into()),
    ];
    for (name, pointer) in &pointers {
        assert_eq!(corpus.write(name, pointer).reasons(name), ["placeholder"], "{name}");
    }
    corpus.write("about.md", format!("A pointer looks like this:\n\n{lfs}"));
    corpus.write("version.txt", "version 2/spec/v1 is out");
    assert_eq!(corpus.ids(), ["about.md", "version.txt"]);
}

#[test]
fn a_kubernetes_volume_has_the_sources_of_a_plain_folder() {
    for mount in ["", "mounted/"] {
        let corpus = Corpus::with_defaults();
        let files = [("a.md", "a"), ("hr/b.md", "b"), ("ambitgate.toml", "release_id = 'k8s'")];
        for (name, text) in files {
            corpus.write(&format!("{mount}..2025_11_15.1/{name}"), text);
        }
        corpus.write(&format!("{mount}..2025_11_14.9/old.md"), "").plain(&["../outside/c.md"]);
        let link =
            |target: &str, name| symlink(target, corpus.root.join(mount).join(name)).unwrap();
        link("..2025_11_15.1", "..data");
        ["a.md", "hr", "ambitgate.toml"]
            .into_iter()
            .for_each(|it| link(&format!("..data/{it}"), it));
        link(&format!("..data/{}outside/c.md", "../".repeat(2 + mount.len().min(1))), "c.md");

        assert_eq!(corpus.ids(), [format!("{mount}a.md"), format!("{mount}hr/b.md")]);
        assert_eq!(corpus.reasons(&format!("{mount}c.md")), ["link"]);
        assert_eq!(corpus.release().edition().release_id == "k8s", mount.is_empty());
        for source in corpus.survey().sources() {
            let stamp = Stamp::of(&corpus.root, &corpus.root.join(&source.source_id)).unwrap();
            assert_eq!(
                (&stamp.source_id, stamp.content_sha256),
                (&source.source_id, source.content_sha256)
            );
        }
    }
}
