//! Manifests for leases.

use serde_json::{Value, json};

/// A valid manifest that asks only for the tool `Read`, with `changes` laid over it, two levels
/// deep: `manifest(json!({"allow": {"hosts": ["*"]}}))`.
pub fn manifest(changes: Value) -> Value {
    let mut manifest = json!({
        "schema_version": "1.2",
        "agent": {"name": "tester", "kind": "external", "runtime_agent": "unknown"},
        "intent": {"purpose": "Exercise the rules."},
        "allow": {"tools": ["Read"], "read_paths": [], "write_paths": [], "hosts": [], "commands": []},
        "deny": {"commands": [], "paths": [], "hosts": []},
        "budget": {},
        "approvals": [],
    });
    for (key, change) in changes.as_object().unwrap() {
        match (manifest[key].as_object_mut(), change.as_object()) {
            (Some(members), Some(change)) => members.extend(change.clone()),
            _ => manifest[key] = change.clone(),
        }
    }
    manifest
}
