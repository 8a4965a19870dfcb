//! The way from inside a sandbox to its supervisor, which knows whose call it is.

use std::io::{self, Read as _, Write as _};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use ambitgate::api::{Backend, Transport};
use ambitgate::{Error, Result};
use serde_json::json;

use crate::settings::variable;

/// Holds the path of the supervisor's socket inside a sandbox.
pub const VARIABLE: &str = "AMBITGATE_SUPERVISOR";
/// Where that socket is. Some programs start their children with a bare environment.
pub const SOCKET: &str = "/run/ambitgate/socket";

/// The supervisor, which answers as the lease's holder. `None` outside a sandbox.
pub fn backend() -> Option<Backend> {
    socket().map(|_| Backend::Remote(Arc::new(Supervisor)))
}

/// The supervisor's socket. `None` outside a sandbox.
pub fn socket() -> Option<PathBuf> {
    let usual = || Some(PathBuf::from(SOCKET)).filter(|path| path.exists());
    variable(VARIABLE).map(PathBuf::from).or_else(usual)
}

/// A connection, which carries one request.
pub fn connect() -> Result<UnixStream> {
    UnixStream::connect(socket().unwrap_or_default()).map_err(unreachable)
}

/// The error for a supervisor that does not answer.
pub fn unreachable(error: io::Error) -> Error {
    Error::unavailable("supervisor_unavailable", error).about("the sandbox's supervisor")
}

struct Supervisor;

impl Transport for Supervisor {
    fn send(&self, name: &str, body: Vec<u8>) -> Result<Vec<u8>> {
        let request = json!({"Call": {"name": name, "body": String::from_utf8_lossy(&body)}});
        exchange(connect()?, &request.to_string()).map_err(unreachable)?.map(String::into_bytes)
    }
}

/// Each message is JSON, after its length.
fn exchange(mut stream: UnixStream, request: &str) -> io::Result<Result<String>> {
    let mut length = u32::try_from(request.len()).map_err(io::Error::other)?.to_ne_bytes();
    stream.write_all(&[&length, request.as_bytes()].concat())?;
    stream.read_exact(&mut length)?;
    let answer = stream.take(u32::from_ne_bytes(length).into());
    Ok(serde_json::from_reader(io::BufReader::new(answer))?)
}
