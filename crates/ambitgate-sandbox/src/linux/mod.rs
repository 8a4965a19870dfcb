//! The sandbox itself.

mod cgroup;
mod channel;
mod command;
mod domains;
mod filter;
mod init;
mod keeper;
mod kernel;
mod mediate;
mod network;
mod outlets;
mod paths;
mod sandbox;
mod spawn;
mod standstill;
#[expect(unsafe_code, reason = "the calls that no safe library offers are wrapped here")]
mod sys;
mod terminal;
mod view;

use std::fmt::Display;

pub use cgroup::{Cgroups, Limits};
pub use channel::Channel;
pub use kernel::Kernel;
pub use network::{PROXY_ADDRESS, Sockets};
pub use rustix::process::Signal;
pub use sandbox::{Loopback, Sandbox, Started};
pub use sys::Signals;
pub use terminal::{Relay, narrow_terminals};
pub use view::{SUPERVISOR_SOCKET, TRUST_DIRECTORY};

use crate::Error;

/// Names the step of the set-up that an error came from.
trait Step<T> {
    /// `step` completes "cannot ...".
    fn step(self, step: impl Display) -> Result<T, Error>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T, Error> {
        self.map_err(|error| Error { message: format!("cannot {step}: {error}"), remedy: None })
    }
}

impl Error {
    fn with_remedy(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { message: message.into(), remedy: Some(remedy.into()) }
    }
}
