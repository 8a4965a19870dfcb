//! `run`, `learn` and `doctor`, against the real kernel.
//!
//! `scripts/suites/landlock-abi-4` runs all of it again as on Ubuntu 24.04.

#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod agents;
mod approvals;
mod commands;
mod delegation;
mod evidence;
mod fixture;
mod git;
mod git_work;
mod isolation;
mod lifetime;
mod machine;
mod mirror;
mod nested;
mod network;
mod outage;
mod paths;
mod profiles;
mod programs;
mod protected;
mod publish;
mod reads;
mod real_work;
mod resources;
mod secrets;
mod streams;
mod terminal;
mod toolchains;
mod usage;
mod waits;
