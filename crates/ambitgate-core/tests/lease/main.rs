//! The pure rules of leases.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod compatibility;
mod conformance;
mod engines;
mod identity;
mod matcher;
mod meter;
mod narrowing;
mod policy;
mod rules;
mod schemas;

use std::sync::Arc;

use ambitgate_core::lease::{Grant, Manifest, Place, Policy, Shape};
use ambitgate_testkit::lease::manifest as document;
use serde_json::Value;

fn manifest(changes: Value) -> Manifest {
    serde_json::from_value(document(changes)).unwrap()
}

/// A grant whose workspace is `/home/u/work`.
fn grant(manifest: Manifest, policy: &str) -> Grant {
    let place = Place {
        workspace: "/home/u/work".into(),
        user_home: Some("/home/u".into()),
        issuer_home: Some("/home/u/work/.state".into()),
        ..Place::default()
    };
    Grant::new(manifest, Arc::new(Policy::parse(policy.as_bytes()).unwrap()), place)
}

/// A file of `tests/lease/fixtures`.
fn fixture(name: &str) -> Value {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lease/fixtures");
    serde_json::from_slice(&std::fs::read(folder.join(name)).unwrap()).unwrap()
}

/// A valid document of each shape, with most of its optional members.
fn examples() -> [(Shape, Value); 5] {
    let record = fixture("record.json");
    [
        (Shape::Manifest, record["declared"].clone()),
        (Shape::Lease, record["lease"].clone()),
        (Shape::Record, record),
        (Shape::Plugin, fixture("plugin.json")),
        (Shape::Marketplace, fixture("marketplace.json")),
    ]
}

/// The JSON Pointer of every value in `value`, its own included.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(i, it)| (i.to_string(), it)).collect()
        }
        Value::Object(members) => {
            members.iter().map(|(k, it)| (k.replace('~', "~0").replace('/', "~1"), it)).collect()
        }
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(step, child)| {
        pointers(child).into_iter().map(move |rest| format!("/{step}{rest}"))
    });
    std::iter::once(String::new()).chain(below).collect()
}
