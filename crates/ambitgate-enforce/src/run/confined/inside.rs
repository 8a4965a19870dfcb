//! The way from inside a sandbox to its supervisor, which knows whose call it is.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use ambitgate::api::{Backend, Transport};
use ambitgate::{Error, Result};
use ambitgate_sandbox::Channel;
use serde::{Deserialize, Serialize};

use super::Request;

/// Holds the path of the supervisor's socket inside a sandbox.
pub const SUPERVISOR_VARIABLE: &str = "AMBITGATE_SUPERVISOR";

/// The first and only request on a connection.
#[derive(Debug, Serialize, Deserialize)]
pub enum Opening {
    /// Answered with the operation's output as text, or its error.
    Call {
        name: String,
        body: String,
    },
    Run(Request),
}

/// The backend of a process inside a sandbox: its supervisor, which answers it as the lease's holder.
pub fn supervisor() -> Option<Backend> {
    socket().map(|_| Backend::Remote(Arc::new(Supervisor)))
}

/// Some programs start their children with a bare environment, so the usual place is tried too.
pub fn socket() -> Option<PathBuf> {
    let named = std::env::var_os(SUPERVISOR_VARIABLE).filter(|path| !path.is_empty());
    let usual =
        || Some(PathBuf::from(ambitgate_sandbox::SUPERVISOR_SOCKET)).filter(|path| path.exists());
    named.map(PathBuf::from).or_else(usual)
}

/// Has the supervisor start a sandbox beside this one.
pub fn delegate(request: Request, streams: &[OwnedFd]) -> Result<Channel> {
    open(&Opening::Run(request), &Vec::from_iter(streams.iter().map(AsFd::as_fd)))
}

struct Supervisor;

impl Transport for Supervisor {
    fn send(&self, name: &str, body: Vec<u8>) -> Result<Vec<u8>> {
        let body =
            String::from_utf8(body).map_err(|error| Error::invalid("request_invalid", error))?;
        let channel = open(&Opening::Call { name: name.into(), body }, &[])?;
        let (answer, _) = channel.receive::<Result<String>>().map_err(unreachable)?;
        answer.map(String::into_bytes)
    }
}

fn open(opening: &Opening, attached: &[BorrowedFd]) -> Result<Channel> {
    let channel =
        Channel::from(UnixStream::connect(socket().unwrap_or_default()).map_err(unreachable)?);
    channel.send(opening, attached).map_err(unreachable)?;
    Ok(channel)
}

fn unreachable(error: std::io::Error) -> Error {
    Error::unavailable("supervisor_unavailable", error).about("the sandbox's supervisor")
}
