//! Exports as stores write them and as people save them.

use std::fs;
use std::io::{self, Read as _};

use ambitgate_corpus::index::{Audit, Export, IndexError, ManifestRef, Rewrite};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{FRESH, digest, now, release};

fn manifest() -> ManifestRef<'static> {
    release("r2", &[("é.md", "text", FRESH)])
}

fn stamp(prefix: &str, release_id: &str) -> Value {
    json!({
        format!("{prefix}source_id"): "é.md",
        format!("{prefix}source_content_sha256"): digest("text"),
        format!("{prefix}context_release_id"): release_id,
    })
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

fn audit(export: impl AsRef<[u8]>) -> Result<Audit, IndexError> {
    Export(export.as_ref()).audit(manifest(), now())
}

fn rewritten(export: &str, confirmed: u64) -> String {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("chunks.jsonl");
    fs::write(&path, export).unwrap();
    if let Ok((_, rewrite)) = Rewrite::prepare(&path, manifest(), now(), confirmed) {
        assert_eq!(fs::read_to_string(&path).unwrap(), export);
        rewrite.commit().unwrap();
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    fs::read_to_string(path).unwrap()
}

fn shapes(release_id: &str) -> [Value; 7] {
    let (prefixed, bare) = (stamp("ambitgate_", release_id), stamp("", release_id));
    let node_content = json!({"id_": "n", "metadata": prefixed}).to_string();
    [
        with(prefixed.clone(), "id", json!("flat")),
        with(bare.clone(), "chunk_id", json!("wire")),
        json!({"id": "chroma", "metadata": bare, "embedding": [0.5, 1e-7], "payload": null}),
        json!({"id": 18_446_744_073_709_551_615_u64, "payload": prefixed}),
        json!({"id": 0, "payload": {"page_content": "…", "metadata": prefixed}}),
        json!({"id": "haystack", "meta": with(prefixed.clone(), "source_id", json!("3f9c"))}),
        json!({"id": "llama", "metadata": with(prefixed, "_node_content", json!(node_content))}),
    ]
}

#[test]
fn every_shape_is_read_and_restamped_in_place() {
    for (old, new) in shapes("r1").iter().zip(shapes("r2")) {
        assert_eq!(audit(old.to_string()).unwrap().restamp, 1, "{old}");
        assert_eq!(audit(new.to_string()).unwrap().admitted, 1, "{new}");
        assert_eq!(rewritten(&old.to_string(), 0), new.to_string());
    }
}

#[test]
fn a_stale_copy_in_llamaindex_node_content_is_restamped() {
    let [.., mut chunk] = shapes("r1");
    chunk["metadata"]["ambitgate_context_release_id"] = json!("r2");
    assert_eq!(audit(chunk.to_string()).unwrap().restamp, 1);
    assert_eq!(rewritten(&chunk.to_string(), 0), shapes("r2")[6].to_string());
}

#[test]
fn a_rewrite_changes_no_other_byte_and_a_second_one_changes_nothing() {
    let line = |stamp: &str| {
        let (digest, rest) = (digest("text"), r#""v": [1.10, 123456789012345678901234567890]"#);
        format!(
            r#"{{ "id" : 7, "source_id": "\u00e9.md"{stamp}, "source_content_sha256": "{digest}", {rest} }}"#
        ) + "\r\n"
    };
    let gone = r#"{"id": 8, "source_id": "gone.md", "source_content_sha256": "00"}"#;
    let (export, synced) = (line("") + gone, line(r#","context_release_id":"r2""#));
    assert_eq!(rewritten(&export, 1), synced);
    assert_eq!(rewritten(&synced, 0), synced);
}

#[test]
fn a_refused_or_failed_rewrite_leaves_the_export_whole() {
    let gone = r#"{"id": 8, "source_id": "gone.md", "source_content_sha256": "00"}"#;
    assert_eq!(rewritten(gone, 0), gone);
    let cut_short = format!("{}\n{{\"id\": 9, ", shapes("r1")[0]);
    assert_eq!(rewritten(&cut_short, 9), cut_short);
}

#[test]
fn an_export_reads_the_same_however_it_was_saved() {
    let clean = shapes("r1").map(|chunk| format!("{chunk}\n")).concat();
    let windows = format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n \r\n"));
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for saved in [windows.as_bytes(), &utf16, clean.trim_end().as_bytes()] {
        assert_eq!(audit(saved).unwrap(), audit(&clean).unwrap());
    }
}

#[test]
fn a_stamp_that_is_not_text_is_no_stamp() {
    for value in [json!(null), json!(7), json!(""), json!(["é.md"])] {
        let chunk = with(shapes("r2")[0].clone(), "ambitgate_source_id", value);
        assert_eq!(audit(chunk.to_string()).unwrap().unstamped, 1, "{chunk}");
    }
}

#[test]
fn a_bad_line_is_named() {
    let cases: [(&[u8], _); 8] = [
        (br#"{"id": 1, "metadata": {"page": NaN}}"#, "line 2: JSON has no NaN"),
        (br#"{"id": 1, "vector": [-Infinity]}"#, "line 2: JSON has no NaN"),
        (b"{\"id\": 1}\r{\"id\": 2}", "line 2: more follows the chunk"),
        (b"[{\"id\": 1}]", "line 2: invalid type: sequence, expected an object"),
        (b"{\"id\": 1,}", "line 2: trailing comma (column 10)"),
        (b"{\"metadata\": {\"id\": 1}}", "line 2: the chunk has no `id`"),
        (b"{\"id\": \"caf\xe9\"}", "line 2: not UTF-8"),
        (
            br#"{"id": 1, "source_id": "a", "metadata": {"source_id": "b"}}"#,
            "line 2: the chunk has two values for `source_id`",
        ),
    ];
    for (line, expected) in cases {
        let error = audit([b"\n", line].concat()).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn an_endless_line_is_refused() {
    let endless = b"{\"id\": \"".chain(io::repeat(b'x'));
    let error = Export(endless).audit(manifest(), now()).unwrap_err();
    assert_eq!(error.to_string(), "line 1: it is longer than the limit of 64 MiB");
}
