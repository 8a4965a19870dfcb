//! A schema may not tighten or remove anything in `schemas/compatibility/baseline.jsonl`, unless
//! `allowed.json` beside it gives the place and the exact value after.

use std::fs;

use ambitgate_core::lease::Shape;
use ambitgate_testkit::repository;
use serde::Deserialize;
use serde_json::{Value, json};

/// A JSON Pointer into a schema, and what is there now: null if it was removed.
type Change = (String, Value);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Allowed {
    schema: Shape,
    place: String,
    after: Value,
    why: String,
}

#[test]
fn nothing_is_tightened_or_removed_without_an_entry() {
    let read = |name| fs::read_to_string(repository().join("schemas/compatibility").join(name));
    let allowed: Vec<Allowed> = serde_json::from_str(&read("allowed.json").unwrap()).unwrap();
    let baseline = read("baseline.jsonl").unwrap();
    assert_eq!(baseline.lines().count(), Shape::ALL.len());
    for line in baseline.lines() {
        let before: Value = line.parse().unwrap();
        let shape: Shape = before["title"].as_str().unwrap().parse().unwrap();
        let entries = allowed.iter().filter(|entry| entry.schema == shape && !entry.why.is_empty());
        let entries: Vec<_> = entries.map(|it| (it.place.clone(), it.after.clone())).collect();
        let objections = objections(&before, &shape.schema(), &entries);
        assert!(objections.is_empty(), "{shape}:\n{}", objections.join("\n"));
    }
}

fn objections(before: &Value, after: &Value, allowed: &[Change]) -> Vec<String> {
    let changes = tightenings("", before, after);
    let unlisted = changes.iter().filter(|change| !allowed.contains(change));
    let unused = allowed.iter().filter(|entry| !changes.contains(entry));
    let unlisted = unlisted.map(|(place, after)| format!("{place} became {after}, with no entry"));
    unlisted
        .chain(unused.map(|(place, _)| format!("the entry for {place} fits no change")))
        .collect()
}

/// What cannot be shown to accept at least as much counts as tighter.
fn tightenings(place: &str, before: &Value, after: &Value) -> Vec<Change> {
    let (Some(old), Some(new)) = (before.as_object(), after.as_object()) else {
        let is_as_wide = before == after || *before == false || *after == true;
        return if is_as_wide { Vec::new() } else { vec![(place.into(), after.clone())] };
    };
    let mut changes = Vec::new();
    for keyword in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
        let (place, was, is) = (format!("{place}/{keyword}"), &before[keyword], &after[keyword]);
        let all_in = |some: &Value, all: &Value| {
            some.as_array()
                .zip(all.as_array())
                .is_some_and(|(s, a)| s.iter().all(|it| a.contains(it)))
        };
        let is_as_wide = match keyword.as_str() {
            "$schema" | "title" | "description" => true,
            // A new optional member is how the contract grows.
            "properties" => {
                for (name, was) in was.as_object().into_iter().flatten() {
                    changes.extend(tightenings(&format!("{place}/{name}"), was, &is[name]));
                }
                true
            }
            _ if was.is_null() || is.is_null() => false,
            "items" | "additionalProperties" | "propertyNames" | "then" => {
                changes.extend(tightenings(&place, was, is));
                true
            }
            "anyOf" | "allOf" => {
                let (was, length) = (was.as_array().unwrap(), is.as_array().unwrap().len());
                for (index, was) in was.iter().enumerate() {
                    changes.extend(tightenings(&format!("{place}/{index}"), was, &is[index]));
                }
                keyword == "anyOf" || length <= was.len()
            }
            "enum" => all_in(was, is),
            "required" => all_in(is, was),
            "minimum" | "exclusiveMinimum" | "minLength" | "minItems" | "minProperties" => {
                is.as_f64() <= was.as_f64()
            }
            "maximum" | "maxLength" => is.as_f64() >= was.as_f64(),
            _ => was == is,
        };
        if !is_as_wide {
            changes.push((place, is.clone()));
        }
    }
    changes
}

const HOST: &str = "/properties/allow/properties/hosts/items";

fn edited(place: &str, value: Value) -> Value {
    let (mut schema, (parent, key)) = (Shape::Manifest.schema(), place.rsplit_once('/').unwrap());
    let members = schema.pointer_mut(parent).unwrap().as_object_mut().unwrap();
    match value {
        Value::Null => members.remove(key),
        value => members.insert(key.into(), value),
    };
    schema
}

#[test]
fn the_guard_catches_each_kind_of_tightening_until_it_is_listed_exactly() {
    let before = Shape::Manifest.schema();
    for (place, value) in [
        (&*format!("{HOST}/maxLength"), json!(252)),
        (&format!("{HOST}/minLength"), json!(3)),
        (&format!("{HOST}/pattern"), json!("^[a-z]+$")),
        ("/properties/agent/properties/kind/enum", json!(["native"])),
        ("/properties/intent/required", json!(["purpose", "task_id"])),
        ("/properties/budget/properties/depth/minimum", json!(1)),
        ("/properties/budget/properties/cost_usd/type", json!("integer")),
        ("/properties/budget/additionalProperties", json!(false)),
        ("/properties/budget/properties/steps", Value::Null),
        (&format!("{HOST}/pattern"), Value::Null),
    ] {
        let after = edited(place, value.clone());
        assert_eq!(objections(&before, &after, &[]).len(), 1, "{place}");
        assert_eq!(objections(&before, &after, &[(place.into(), json!("other"))]).len(), 2);
        assert_eq!(objections(&before, &after, &[(place.into(), value)]), [""; 0]);
    }
}

#[test]
fn the_guard_lets_a_schema_widen() {
    for (place, value) in [
        (&*format!("{HOST}/maxLength"), json!(254)),
        (&format!("{HOST}/description"), json!("reworded")),
        ("/properties/allow/required", json!(["tools"])),
        ("/properties/budget/properties/calls", json!({"type": "integer"})),
    ] {
        assert_eq!(objections(&Shape::Manifest.schema(), &edited(place, value), &[]), [""; 0]);
    }
}
