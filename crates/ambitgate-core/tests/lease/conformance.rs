//! The lease contract's own documents and vectors.

use std::collections::HashMap;

use ambitgate_core::json;
use ambitgate_core::lease::{Lease, Manifest, Refusal, Shape, Validator, hash, narrow};
use serde_json::value::RawValue;
use serde_json::{Value, from_value};

fn read(name: &str) -> Option<String> {
    let path = ambitgate_testkit::shared(&format!("conformance/lease/{name}"))?;
    Some(std::fs::read_to_string(path).unwrap())
}

fn list(name: &str, member: &str) -> Option<Vec<Value>> {
    Some(from_value(read(name)?.parse::<Value>().unwrap()[member].take()).unwrap())
}

#[test]
fn all_101_documents_are_judged_as_expected_at_the_expected_paths() {
    let Some(cases) = list("documents.json", "cases") else { return };
    assert_eq!(cases.len(), 101);
    for case in cases {
        let shape: Shape = from_value(case["shape"].clone()).unwrap();
        let chain = case["context"].get("chain").map(|ids| from_value(ids.clone()).unwrap());
        let validation = Validator::new(None, chain).validate(&case["data"].to_string());
        let (name, findings) = (&case["name"], validation.findings);
        assert_eq!(validation.shape, Some(shape), "{name}");
        assert_eq!(findings.is_empty(), case["valid"], "{name}: {findings:?}");
        if let Some(path) = case["path"].as_str() {
            assert!(findings.iter().any(|finding| finding.path == path), "{name}: {findings:?}");
        }
        for finding in &findings {
            assert_eq!(finding.rule.as_deref(), case["rule"].as_str(), "{name}");
        }
    }
}

#[test]
fn unknown_members_validate_and_survive_a_round_trip() {
    let Some(cases) = list("documents.json", "cases") else { return };
    for mut case in cases.into_iter().filter(|case| case["valid"] == true) {
        let shape: Shape = from_value(case["shape"].take()).unwrap();
        let data = &mut case["data"];
        let objects = data.as_object().unwrap().iter().filter(|(_, value)| value.is_object());
        if let Some(first) = objects.map(|(key, _)| key.clone()).min() {
            data[first]["a_field_from_a_newer_writer"] = "kept".into();
        }
        data["a_field_from_a_newer_writer"] = "kept".into();
        assert_eq!(shape.check(data), [], "{data}");
        let again = match shape {
            Shape::Manifest => Manifest::from_json(data).unwrap().to_json(),
            Shape::Lease => from_value::<Lease>(data.clone()).unwrap().to_json(),
            _ => continue,
        };
        assert_eq!(hash(&again), hash(data), "{again}");
    }
}

#[test]
fn all_28_narrowing_vectors_give_the_same_bytes_or_refusals() {
    let Some(vectors) = list("narrowing.json", "vectors") else { return };
    assert_eq!(vectors.len(), 28);
    for vector in vectors {
        let (name, document) = (&vector["name"], &vector["declared"]);
        let parent = Manifest::from_json(&vector["parent"]).unwrap();
        let declared = Manifest::from_json(document);
        assert_eq!(declared.is_err(), vector["schema_invalid"] == true, "{name}");
        let narrowed = declared
            .map_err(|findings| findings.iter().map(|it| Refusal::of(it, document)).collect())
            .and_then(|declared| narrow(&declared, &parent));
        match narrowed {
            Ok(granted) => assert_eq!(hash(&granted.to_json()), hash(&vector["granted"]), "{name}"),
            Err(refusals) => {
                let codes: Value = refusals.into_iter().map(Refusal::code).collect();
                assert_eq!(codes, vector["refusals"], "{name}");
            }
        }
    }
}

#[test]
fn the_canonical_vectors_hold_and_the_lone_surrogate_is_refused() {
    let Some(text) = read("canonical.json") else { return };
    // Read as raw text, since no `Value` can hold the lone surrogate.
    type Members<'a> = HashMap<&'a str, &'a RawValue>;
    let file: Members = serde_json::from_str(&text).unwrap();
    let vectors: Vec<Members> = serde_json::from_str(file["vectors"].get()).unwrap();
    assert_eq!(vectors.len(), 9);
    for vector in vectors {
        let text = |member: &str| serde_json::from_str::<String>(vector[member].get()).unwrap();
        match json::parse(vector["value"].get().as_bytes()) {
            Ok(value) => {
                assert_eq!(json::canonical(&value), text("canonical").as_bytes());
                assert_eq!(hash(&value).to_string(), text("sha256"));
            }
            Err(_) => assert_eq!(text("name"), "lone-surrogate"),
        }
    }
    for case in serde_json::from_str::<Vec<Value>>(file["must_fail"].get()).unwrap() {
        assert!(json::parse(case["construct"].as_str().unwrap().as_bytes()).is_err());
    }
}
