//! The egress proxy, MCP gateway, agent hook and the supervisor of a run.

#![forbid(unsafe_code)]

pub mod hook;
pub mod mcp;
pub mod run;
mod values;

use ambitgate::lease::watch;
use ambitgate_proxy::{self as proxy, open_files};
