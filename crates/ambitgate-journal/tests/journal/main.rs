//! The journal through its public interface.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod archive;
mod events;
mod files;
mod format;
mod place;
mod postgres;
mod processes;
mod suite;
mod tampering;
