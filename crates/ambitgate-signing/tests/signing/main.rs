//! Keys and bundles, against published cases and against cosign itself.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod bundles;
mod conformance;
mod cosign;
mod keys;

use std::fs;
use std::path::Path;

use serde_json::Value;

fn read(path: impl AsRef<Path>) -> Vec<u8> {
    fs::read(path).unwrap()
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

fn bytes(value: &Value) -> Vec<u8> {
    value.to_string().into_bytes()
}
