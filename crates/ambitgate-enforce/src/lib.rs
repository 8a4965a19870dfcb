//! The egress proxy, MCP gateway, agent hook and the supervisor of a run.

#![forbid(unsafe_code)]

pub mod hook;
pub mod mcp;
mod open_files;
pub mod proxy;
pub mod run;
mod values;
mod watch;
