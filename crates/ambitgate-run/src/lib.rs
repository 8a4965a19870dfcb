//! The supervisor of a run: it starts a command under a lease, and records what the command does.
//!
//! ```no_run
//! # fn main() -> ambitgate::Result<()> {
//! # let (backend, lease_id): (ambitgate::api::Backend, _) = unimplemented!();
//! use ambitgate_run::{Job, Launcher};
//!
//! let job = Job::new(lease_id, vec!["git".into(), "status".into()]);
//! let outcome = Launcher::new()?.run(&backend, job, |notice| eprintln!("{notice}"))?;
//! std::process::exit(outcome.status().into());
//! # }
//! ```

#![forbid(unsafe_code)]

mod advisory;
mod approval;
#[cfg(target_os = "linux")]
mod confined;
#[cfg(not(target_os = "linux"))]
#[path = "unsupported.rs"]
mod confined;
mod diagnosis;
mod environment;
mod learn;
mod outcome;
mod profile;
mod resources;

use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter};

use ambitgate::api::Backend;
use ambitgate::lease::{Grant, LeaseId};
use ambitgate::{Engine, Error, Result};

pub use ambitgate_sandbox::{GitStop, ReadMode};

pub use self::advisory::run_advisory;
pub use self::confined::{Confined, Launcher, diagnose, read_mode};
pub use self::diagnosis::Diagnosis;
pub use self::environment::{Variable, enclosing_lease};
pub use self::learn::{Outputs, learned_manifest, widest_manifest};
pub use self::outcome::{Denied, End, Outcome};
pub use self::profile::{Catalogue, HomeLayout, Listed, Profiles, Withheld, add_entries};
pub use self::resources::{PortMapping, Resources};
use ambitgate_proxy::Upstream;

/// The tool that a manifest made for a run asks for, since a lease must hold one.
pub const RUN_TOOL: &str = "run";

/// A command to run under a lease.
#[derive(Debug, Clone)]
pub struct Job {
    pub lease_id: LeaseId,
    pub arguments: Vec<OsString>,
    /// What the command's environment has beyond the allow-list.
    pub variables: Vec<Variable>,
    /// Keeps the private home between runs, under this name.
    pub state: Option<String>,
    /// What profiles put in the private home.
    pub home: HomeLayout,
    pub resources: Resources,
    /// Completes the lease when the command ends.
    pub completes: bool,
    /// Notes each use of the workspace in the [`Outcome`].
    pub learns: bool,
    /// Sends the command's standard output to standard error.
    pub keeps_stdout: bool,
}

impl Job {
    pub fn new(lease_id: LeaseId, arguments: Vec<OsString>) -> Self {
        let (completes, learns, keeps_stdout) = (false, false, false);
        Self {
            lease_id,
            arguments,
            variables: Vec::new(),
            state: None,
            resources: Resources::default(),
            home: HomeLayout::default(),
            completes,
            learns,
            keeps_stdout,
        }
    }
}

/// A confined command whose standard input and output are pipes.
pub struct Piped {
    pub input: PipeWriter,
    pub output: PipeReader,
    pub process: Confined,
}

/// Each exec and each connection waits for a record, so the journal must be this process's own.
fn local(backend: &Backend) -> Result<&Engine> {
    match backend {
        Backend::Embedded(engine) => Ok(engine),
        Backend::Remote(_) => {
            Err(Error::invalid("run_is_local", "a run cannot be supervised through a server").help(
                "leave out --url and AMBITGATE_URL; --store shares a server's PostgreSQL journal",
            ))
        }
    }
}

/// A lease with no hosts does not depend on the settings for a company's proxy.
fn upstream(grant: &Grant) -> Result<Option<Upstream>> {
    if grant.manifest().allow.hosts.is_empty() { Ok(None) } else { Upstream::from_environment() }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::unavailable("run_failed", cause)
}
