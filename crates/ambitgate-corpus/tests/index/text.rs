//! Each chunk's text, against its digest and its signature.

use ambitgate_core::Digest;
use ambitgate_core::context::{ChunkText, TextFault};
use ambitgate_corpus::index::{Change, Export, ManifestRef, Plan, Report};
use ambitgate_signing::SigningKey;
use serde_json::{Value, json};

use crate::{FRESH, digest, keyed_release, now, release};

const SOURCES: &[(&str, &str, &str)] = &[("a.md", "a", FRESH)];

fn stamp(text: &str, key: Option<&SigningKey>) -> Value {
    let text = ChunkText {
        chunk_id: String::new(),
        text_sha256: Digest::of(text),
        chunk_sha256: None,
        chunk_signature: None,
        metadata_stamp_sha256: Some(Digest::of("window")),
    };
    json!({
        "ambitgate_source_id": "a.md",
        "ambitgate_source_content_sha256": digest("a"),
        "ambitgate_context_release_id": "main",
        "ambitgate_chunk_sha256": text.text_sha256,
        "ambitgate_metadata_stamp": "window",
        "ambitgate_chunk_signature": key.map(|key| key.sign_chunk("a.md", &digest("a"), &text).unwrap()),
    })
}

fn plan(manifest: ManifestRef<'_>, chunk: &Value) -> Plan {
    Export(chunk.to_string().as_bytes()).plan(manifest, now(), 1).unwrap()
}

fn faults(plan: &Plan) -> Vec<TextFault> {
    plan.audit().text_faults.keys().copied().collect()
}

/// The chunk as each store exports it. A user's own `text` must not be taken for the chunk's.
fn shapes(text: &str) -> [Value; 5] {
    let mut stamp = stamp("25 días", None);
    stamp["text"] = json!("25 días");
    let node = |text| json!({"metadata": stamp, "text": text}).to_string();
    let llama = |text| {
        let mut metadata = stamp.clone();
        metadata["_node_content"] = json!(node(text));
        metadata
    };
    [
        json!({"id": 1, "document": text, "metadata": stamp}),
        json!({"id": 1, "payload": {"page_content": text, "metadata": stamp}}),
        json!({"id": 1, "payload": llama(text)}),
        json!({"id": 1, "document": text, "metadata": llama("")}),
        json!({"id": 1, "document": "25 días", "ambitgate_text": text, "metadata": stamp}),
    ]
}

#[test]
fn an_altered_text_is_deleted_unless_it_has_been_put_right_since() {
    let manifest = release("main", SOURCES);
    for (good, altered) in shapes("25 días").iter().zip(&shapes("99 días")) {
        let clean = plan(manifest, good);
        assert_eq!((clean.audit().admitted, clean.audit().unchecked), (1, 0), "{good}");
        let plan = plan(manifest, altered);
        assert_eq!(faults(&plan), [TextFault::Altered], "{altered}");
        assert_eq!(plan.audit().reingest, ["a.md"]);
        let step = plan.steps().unwrap().next().unwrap().unwrap();
        assert_eq!(plan.change(&step, &altered.to_string()), Some(Change::Delete));
        assert_eq!(plan.change(&step, &good.to_string()), None);
    }
}

#[test]
fn with_an_ingestion_key_only_its_signature_over_a_text_that_was_seen_is_in_step() {
    let [key, other] = [(); 2].map(|()| SigningKey::generate().unwrap());
    let manifest = keyed_release("main", Some(key.public_key().to_der()), SOURCES);
    let chunk =
        |key, text: Option<&str>| json!({"id": 1, "text": text, "metadata": stamp("t", key)});
    let is_in_step = |plan: &Plan| Report::new(plan.audit(), None, false).in_step;
    assert!(is_in_step(&plan(manifest, &chunk(Some(&key), Some("t")))));
    assert_eq!(faults(&plan(manifest, &chunk(None, Some("t")))), [TextFault::Unsigned]);
    assert_eq!(faults(&plan(manifest, &chunk(Some(&other), None))), [TextFault::SignatureInvalid]);

    let unseen = plan(manifest, &chunk(Some(&key), None));
    assert_eq!(
        (unseen.audit().unchecked, unseen.audit().delete, is_in_step(&unseen)),
        (1, 0, false)
    );
}
