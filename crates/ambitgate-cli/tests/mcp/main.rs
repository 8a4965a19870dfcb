//! The MCP gateway, between real and misbehaving clients and servers.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod approvals;
mod definitions;
mod faults;
mod fixture;
mod grants;
mod http;
mod leases;
mod limits;
mod official;
mod rules;
#[cfg(target_os = "linux")]
mod sandbox;
mod session;
mod tokens;
mod tools;
