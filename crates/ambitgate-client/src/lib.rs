//! The way to an engine that is in another process: a server, or a sandbox's supervisor.

#![forbid(unsafe_code)]

mod client;
mod endpoint;
mod locate;
mod settings;
pub mod supervisor;

pub use client::{Client, OUTCOME_HEADER};
pub use endpoint::{certificates, socket_path};
pub use locate::locate;
pub use settings::{ClientSettings, variable};
