//! The pure rules of leases.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod matcher;

use std::sync::Arc;

use ambitgate_core::lease::{Grant, Manifest, Place, Policy};
use serde_json::{Value, json};

/// A valid manifest document with `changes` laid over it, two levels deep.
fn document(changes: Value) -> Value {
    let mut document = json!({
        "schema_version": "1.2",
        "agent": {"name": "tester", "kind": "external", "runtime_agent": "unknown"},
        "intent": {"purpose": "Exercise the rules."},
        "allow": {"tools": ["run"], "read_paths": [], "write_paths": [], "hosts": [], "commands": []},
        "deny": {"commands": [], "paths": [], "hosts": []},
        "budget": {},
        "approvals": [],
    });
    for (key, change) in changes.as_object().unwrap() {
        match (document[key].as_object_mut(), change.as_object()) {
            (Some(members), Some(change)) => members.extend(change.clone()),
            _ => document[key] = change.clone(),
        }
    }
    document
}

fn manifest(changes: Value) -> Manifest {
    serde_json::from_value(document(changes)).unwrap()
}

/// A grant whose workspace is `/home/u/work`.
fn grant(manifest: Manifest, policy: &str) -> Grant {
    let place = Place {
        workspace: "/home/u/work".into(),
        user_home: Some("/home/u".into()),
        issuer_home: Some("/home/u/work/.state".into()),
    };
    Grant::new(manifest, Arc::new(Policy::parse(policy.as_bytes()).unwrap()), place)
}
