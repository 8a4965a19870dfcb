//! What the tests of several crates share.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod address;
#[cfg(target_os = "linux")]
pub mod agents;
mod eventually;
mod home;
pub mod http;
pub mod lease;
mod outside;
pub mod pgbouncer;
pub mod postgres;
pub mod release;
pub mod s3;
pub mod workbook;

pub use eventually::eventually;
pub use home::{Outcome, TestHome, copy};
pub use outside::{repository, shared, skip, tool};
