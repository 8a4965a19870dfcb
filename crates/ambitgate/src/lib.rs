//! Admission control for AI agents: leases, the context gate and their evidence.
//!
//! An [`Engine`] decides, records the decision durably, and only then answers.
//!
//! ```no_run
//! use ambitgate::context::{Candidate, Candidates};
//! use ambitgate::gate::GateRequest;
//! use ambitgate::release::ReleaseSettings;
//! use ambitgate::{Engine, Home};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let release = ReleaseSettings::folder("release", "docs.pub");
//! let engine = Engine::open(Home::locate(None)?)?.with_release(release);
//!
//! let candidates = Candidates::new([Candidate {
//!     chunk_id: "leave.md#0",
//!     source_id: "leave.md",
//!     source_content_sha256: "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
//!     context_release_id: "2027-q1",
//! }])?;
//! // Anything but a PASS is the error, so there is nothing to assemble by mistake.
//! let admitted = engine.gate(GateRequest::new("request-1", candidates))?;
//! admitted.record_assembly(["leave.md#0"], "the prompt, exactly as it is sent")?;
//! # Ok(())
//! # }
//! ```
//!
//! Everything else is an [`api::Operation`], which runs the same here as on a server.

#![forbid(unsafe_code)]

pub mod api;
pub mod approval;
pub mod check;
mod engine;
mod error;
pub mod evidence;
#[doc(hidden)]
pub mod files;
pub mod gate;
mod home;
mod keys;
pub mod lease;
pub mod maintenance;
mod open;
mod records;
pub mod release;
mod source;
mod store;
pub mod token;

pub use ambitgate_core::{Digest, Period, Time, context};
pub use ambitgate_journal::EvidenceId;
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use home::Home;

/// The wall clock. A decision takes its time from the journal instead, which never steps back.
pub fn now() -> Time {
    std::time::SystemTime::now().into()
}
