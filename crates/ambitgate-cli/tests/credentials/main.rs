//! Credentials and metering, with real clients in a sandbox and a server that accepts one key.

#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod agents;
mod clients;
mod models;
mod rules;
mod secrets;
mod site;
