//! The check of each chunk's own text, which follows a PASS.

use ambitgate::Digest;
use ambitgate::context::{ChunkText, INGESTION_KEY_PREFIX, Manifest};
use ambitgate::gate::Decision;
use ambitgate::release::ShowRelease;
use ambitgate_signing::SigningKey;
use ambitgate_testkit::release::{FRESH, STALE, manifest};
use serde_json::{Value, json};

use crate::{Site, chunks, fault, first, request};

/// The entry of `a.md#0`, stamped when it read "25 days".
fn text(now_reads: &str, key: Option<&SigningKey>) -> ChunkText {
    let stamped = ChunkText {
        chunk_id: "a.md#0".into(),
        text_sha256: Digest::of("25 days"),
        chunk_sha256: Some(Digest::of("25 days").to_string()),
        chunk_signature: None,
        metadata_stamp_sha256: None,
    };
    let version = Digest::of("a.md").to_string();
    let chunk_signature = key.map(|key| key.sign_chunk("a.md", &version, &stamped).unwrap());
    ChunkText { text_sha256: Digest::of(now_reads), chunk_signature, ..stamped }
}

fn asking(text: &ChunkText) -> Value {
    json!({"candidates": chunks("r1", &["a.md"]), "texts": [text]})
}

impl Site {
    fn publish_with_key(&self, key: &SigningKey) {
        let plain = Manifest::parse(first().to_string().as_bytes()).unwrap();
        let spki = key.public_key().to_der().to_vec();
        let bytes = Manifest::render_with_key(plain.header(), Some(&spki), plain.sources());
        self.publish(String::from_utf8(bytes).unwrap());
    }
}

#[test]
fn altered_text_is_refused_after_the_rule_and_replay_sees_it() {
    let site = Site::new();
    let admitted = site.engine.gate(request(asking(&text("25 days", None)))).unwrap();
    admitted.record_assembly(["a.md#0"], "25 days").unwrap();
    let refused = fault(site.decide(asking(&text("99 days", None))), "ERROR", "chunk_altered");
    let id = refused.evidence.unwrap().id;
    assert_eq!(site.findings(id), ["chunk `a.md#0` of `a.md`: chunk_altered"]);
    // The rule comes first, so a FAIL is the same with texts and without.
    let stale = json!({"candidates": chunks("r0", &["a.md"]), "texts": [text("99 days", None)]});
    assert!(matches!(site.decide(stale), Decision::Fail(_)));
    site.assert_replays();

    let swap = |text| move |body: &mut Value| body["texts"] = json!([text]);
    let passed = site.forge::<true>(admitted.decision().evidence.id, swap(text("99 days", None)));
    site.assert_mismatch(passed, "recorded as PASS, but the rule gives ERROR");
    site.assert_mismatch(
        site.forge::<true>(id, swap(text("25 days", None))),
        "the rule gives PASS",
    );
}

#[test]
fn an_entry_that_fits_no_candidate_is_refused() {
    let (site, good) = (Site::new(), text("25 days", None));
    let stray = ChunkText { chunk_id: "a.md#1".into(), ..good.clone() };
    let long = ChunkText { chunk_signature: Some("0".repeat(4097)), ..good.clone() };
    for texts in [json!([stray]), json!([good, good]), json!([long])] {
        let asked = json!({"candidates": chunks("r1", &["a.md"]), "texts": texts});
        fault(site.decide(asked), "ERROR", "request_invalid");
    }
}

#[test]
fn a_signature_covers_the_text_the_source_and_its_version() {
    let (site, key, other) =
        (Site::new(), SigningKey::generate().unwrap(), SigningKey::generate().unwrap());
    site.publish_with_key(&key);
    let good = text("25 days", Some(&key));
    // First, so that the others meet a signature that is remembered as good.
    site.engine.gate(request(asking(&good))).unwrap().record_assembly(["a.md#0"], "").unwrap();
    fault(site.decide(asking(&text("25 days", None))), "ERROR", "chunk_unsigned");

    let signed_as = |source: &str, version: &str| {
        let signature = key.sign_chunk(source, &Digest::of(version).to_string(), &good).unwrap();
        ChunkText { chunk_signature: Some(signature), ..good.clone() }
    };
    for forged in [
        ChunkText { chunk_sha256: None, text_sha256: Digest::of("99 days"), ..good.clone() },
        ChunkText { metadata_stamp_sha256: Some(Digest::of("added")), ..good.clone() },
        ChunkText { chunk_signature: Some("not hex".into()), ..good.clone() },
        text("25 days", Some(&other)),
        signed_as("b.md", "a.md"),
        signed_as("a.md", "an earlier version"),
    ] {
        fault(site.decide(asking(&forged)), "ERROR", "chunk_signature_invalid");
    }
    let partly = json!({"candidates": chunks("r1", &["a.md", "b.md"]), "texts": [good]});
    fault(site.decide(partly), "ERROR", "chunk_unsigned");
    site.assert_replays();
}

#[test]
fn no_assembly_skips_the_check_when_the_release_names_a_key() {
    let (site, key) = (Site::new(), SigningKey::generate().unwrap());
    site.publish_with_key(&key);
    let unchecked = site.admit("r1", &["a.md"]);
    for ids in [&["a.md#0"][..], &[]] {
        let refusal = unchecked.record_assembly(ids.iter().copied(), "").unwrap_err();
        assert_eq!(refusal.code, "chunk_unsigned");
    }
    let signed = site.engine.gate(request(asking(&text("25 days", Some(&key))))).unwrap();
    let assembly = signed.record_assembly(["a.md#0"], "").unwrap().evidence.id;
    let decision = unchecked.decision().evidence.id;
    site.forge::<false>(assembly, |body| body["decision"] = json!(decision));
    site.assert_mismatch(decision, "came with no signature");

    site.publish_with_key(&SigningKey::generate().unwrap());
    assert_eq!(signed.record_assembly(["a.md#0"], "").unwrap_err().code, "chunk_signature_invalid");
}

#[test]
fn the_keys_state_is_no_document_but_the_rule_treats_it_as_listed() {
    let (site, key) = (Site::new(), SigningKey::generate().unwrap());
    site.publish_with_key(&key);
    let status = site.engine.call(ShowRelease::default()).unwrap();
    assert_eq!((status.source_count, status.expired_count), (3, 1));
    let id = format!("{INGESTION_KEY_PREFIX}{}", const_hex::encode(key.public_key().to_der()));
    let reasons = &json!(site.decide(chunks("r1", &[&id])))["denied"][0]["reasons"];
    assert_eq!(*reasons, json!(["source_digest_mismatch", "source_state_expired"]));

    let [short, word, later] = ["00", "key", "ff"].map(|it| format!("{INGESTION_KEY_PREFIX}{it}"));
    for ids in [vec![&short], vec![&word], vec![&id, &later], vec![&id, &"a.md".to_owned()]] {
        let states = ids.iter().map(|id| (id.as_str(), STALE)).chain([("b.md", FRESH)]);
        site.publish(manifest("r1", &Vec::from_iter(states)));
        site.refuses("ERROR", "manifest_invalid");
    }
}
