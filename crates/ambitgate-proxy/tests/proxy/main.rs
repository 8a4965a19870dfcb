//! The proxy, with a stub network that can reach nothing but each test's own loopback server.

#![expect(clippy::unwrap_used, reason = "a test stops at the first surprise")]

mod chaining;
mod credentials;
mod endings;
mod hello;
mod metering;
mod names;
mod plain;
mod pressure;
mod rig;
mod tunnels;
mod wire;
