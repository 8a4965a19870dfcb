//! One rule for each kind of entry, wherever it is written, and what a fault says.

use ambitgate_core::lease::{Manifest, Refusal, Rule, Shape, Validator, hash};
use serde_json::{Value, json};

use crate::{document, examples, fixture, manifest, pointers};

#[test]
fn the_patterns_are_the_contracts_to_the_letter() {
    let Some(path) = ambitgate_testkit::shared("seeds/001_abe2eb845149888f.txt") else { return };
    let proposal = std::fs::read_to_string(path).unwrap();
    for rule in [Rule::Host, Rule::Command, Rule::Tool] {
        assert!(proposal.contains(rule.schema()["pattern"].as_str().unwrap()), "{rule:?}");
    }
}

#[test]
fn each_refused_form_is_refused_in_every_list_of_every_shape() {
    let forms = fixture("refused-forms.json");
    let mut lists = 0;
    for (shape, example) in examples() {
        assert_eq!(shape.check(&example), []);
        for place in pointers(&example) {
            let list = place.strip_suffix("/0").and_then(|list| list.rsplit('/').next());
            let kind = match list {
                Some("approvals") => "tools",
                Some("write_paths") => "read_paths",
                Some(list) if forms.get(list).is_some() => list,
                _ => continue,
            };
            lists += 1;
            let grants = !place.contains("/deny/") && list != Some("approvals");
            for form in forms[kind].as_array().unwrap() {
                let mut document = example.clone();
                *document.pointer_mut(&place).unwrap() = form["text"].clone();
                let [finding] = &shape.check(&document)[..] else { panic!("{place}: {form}") };
                assert_eq!(finding.path, place);
                assert_eq!(finding.suggestion.as_deref(), form["write"].as_str(), "{form}");
                assert_eq!(finding.grants_more, grants && form["grants_more"] == true, "{form}");
                assert_eq!(finding.message.contains("grants more"), finding.grants_more);
            }
        }
    }
    // Eight in each of four manifests, and five in each of two sets of capabilities.
    assert_eq!(lists, 42);
}

#[test]
fn the_caps_count_characters_not_bytes() {
    for (member, name, most) in [("agent", "name", 120), ("intent", "purpose", 500)] {
        let faults =
            |length| Shape::Manifest.check(&document(json!({member: {name: "𝄞".repeat(length)}})));
        assert_eq!(faults(most), []);
        assert_eq!(faults(most + 1)[0].path, format!("/{member}/{name}"));
        assert_eq!(faults(0).len(), 1);
    }
}

#[test]
fn unknown_members_and_spellings_of_numbers_keep_the_hash() {
    let mut document = fixture("record.json")["declared"].take();
    for place in pointers(&document) {
        if let Some(Value::Object(members)) = document.pointer_mut(&place) {
            members.insert("later".into(), json!({"n": [null, 1e21, -0.0, u64::MAX]}));
        }
    }
    document["budget"]["steps"] = json!(5.0);
    assert_eq!(hash(&Manifest::from_json(&document).unwrap().to_json()), hash(&document));
}

#[test]
fn a_finding_points_at_its_text() {
    let text = r#"{"name": "p", "hooks": {"Never": []},
        "cdf": {"schemaVersion": "1.0", "capabilities": {"tool_args": {"a/b": 7}, "hosts": ["a", "B"]}}}"#;
    let findings = Validator::default().validate(text).findings;
    let found: Vec<_> =
        findings.iter().map(|it| (&*it.path, &text[it.span(text).unwrap()])).collect();
    let expected = [
        ("/hooks", r#""Never""#),
        ("/cdf/capabilities/tool_args/a~1b", "7"),
        ("/cdf/capabilities/hosts/1", r#""B""#),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_duplicate_key_is_refused_in_an_object_of_any_size() {
    for (size, repeated) in [(2, 0), (40, 3), (40, 30)] {
        let members: String = (0..size).map(|n| format!(r#""k{n}": 0, "#)).collect();
        let findings =
            Validator::default().validate(&format!(r#"{{{members}"k{repeated}": 0}}"#)).findings;
        assert!(findings[0].message.contains("duplicate key"), "{findings:?}");
    }
}

#[test]
fn a_credential_is_reported_without_being_repeated() {
    let secret = format!("sk-{}", "x".repeat(24));
    let plugin = json!({"name": "p", "mcpServers": {"s": {"env": {"KEY": secret}}}});
    let [finding] = &Shape::Plugin.check(&plugin)[..] else { panic!() };
    assert!(finding.is_secret() && !json!(finding).to_string().contains(&secret));
}

#[test]
fn rule_l3_follows_the_grants_in_a_stream() {
    let id = |n: u8| format!("00000000-0000-4000-8000-00000000000{n}");
    let mut validator = Validator::default();
    let mut rules = |event: &str, lease: u8, parent: Option<u8>, by: u8| {
        let mut record = fixture("record.json");
        record["event"] = event.into();
        (record["lease_id"], record["by"]) = (id(lease).into(), id(by).into());
        record["lease"].as_object_mut().unwrap().remove("parent_lease_id");
        record.as_object_mut().unwrap().remove("parent_lease_id");
        parent.into_iter().for_each(|parent| record["parent_lease_id"] = id(parent).into());
        let findings = validator.validate(&record.to_string()).findings;
        findings.into_iter().map(|finding| finding.rule.unwrap()).collect::<Vec<_>>().join(" ")
    };
    for (lease, parent) in [(1, None), (2, Some(1)), (3, Some(2)), (4, Some(1))] {
        assert_eq!(rules("granted", lease, parent, 0), "");
    }
    assert_eq!(rules("granted", 5, Some(5), 0), "L2");
    for (lease, by, expected) in [(3, 1, ""), (3, 2, ""), (3, 3, "L3"), (3, 4, "L3"), (9, 1, "")] {
        assert_eq!(rules("revoked", lease, None, by), expected, "{lease} by {by}");
    }
    assert_eq!(validator.unchecked_revocations(), 1);
}

#[test]
fn what_is_valid_but_cannot_be_enforced_is_named() {
    let refusals = |changes| {
        manifest(changes).unenforceable().into_iter().map(|(it, _)| it).collect::<Vec<_>>()
    };
    for host in ["2130706433", "127.1", "0x7f.1", "010.0.0.1", "*.0.0.1", "999.999.999.999"] {
        assert_eq!(
            refusals(json!({"deny": {"hosts": [host]}})),
            [Refusal::AmbiguousHost],
            "{host}"
        );
    }
    for glob in ["{a,b}".repeat(7), "a".repeat(5000)] {
        assert_eq!(refusals(json!({"deny": {"paths": [glob]}})), [Refusal::GlobTooLarge]);
    }
    assert_eq!(refusals(json!({"schema_version": "2.0"})), [Refusal::UnsupportedVersion]);
    let fine =
        json!({"schema_version": "1.9", "allow": {"hosts": ["*", "*.com", "127.0.0.1", "1a"]}});
    assert_eq!(refusals(fine), []);
}
