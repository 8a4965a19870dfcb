//! Admission control for AI agents: leases, the context gate and their evidence.
//!
//! An [`Engine`] decides, records the decision durably, and only then answers.
//!
//! - [`gate`] admits retrieved chunks from a signed [`release`].
//! - [`check`] allows an action under a [`lease`], or waits for an [`approval`].
//! - [`evidence`] searches, proves and replays the journal.
//!
//! The `gate` and `lease` programs in this crate's `examples` folder each do one whole job.
//!
//! ```no_run
//! use ambitgate::context::{Candidate, Candidates};
//! use ambitgate::gate::GateRequest;
//! use ambitgate::release::ReleaseSettings;
//! use ambitgate::{Engine, Home};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let retrieved: Vec<Candidate> = Vec::new();
//! let release = ReleaseSettings::folder("release", "docs.pub");
//! let engine = Engine::open(Home::locate(None)?)?.with_release(release);
//! // Anything but a PASS is the error, so there is nothing to assemble by mistake.
//! let admitted = engine.gate(GateRequest::new("request-1", Candidates::new(retrieved)?))?;
//! admitted.record_assembly(["leave.md#0"], "the prompt, exactly as it is sent")?;
//! # Ok(())
//! # }
//! ```
//!
//! Every call is an [`api::Operation`], which runs the same here as on a server.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod api;
pub mod approval;
pub mod check;
#[doc(hidden)]
pub mod csv;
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
mod retention;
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
