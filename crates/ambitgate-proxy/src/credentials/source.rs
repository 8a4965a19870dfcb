//! Reads a secret from its variable, file or command.

use std::env;
use std::fmt::Display;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ambitgate::lease::{Credential, Grant, SecretCommand};
use ambitgate::{Error, Result, files};
use ambitgate_core::text::{self, quote};
use parking_lot::Mutex;

use super::Secret;

const MAX_SOURCE_BYTES: u64 = 1 << 20;
/// An agent can cause a failure at will, so it must not be able to run the command at will.
const MIN_AGE: Duration = Duration::from_secs(5);

/// One credential's secret, as it was last read.
#[derive(Default)]
pub(crate) struct Source {
    last: Mutex<Option<Reading>>,
    /// Held for as long as a command runs, so the event loop never takes it.
    reading: Mutex<()>,
}

struct Reading {
    secret: Result<Arc<Secret>>,
    at: Instant,
    is_rejected: bool,
}

impl Source {
    /// `None` if it must be read first.
    pub fn current(&self) -> Option<Result<Arc<Secret>>> {
        let is_stale =
            |it: &Reading| (it.is_rejected || it.secret.is_err()) && it.at.elapsed() >= MIN_AGE;
        self.last.lock().as_ref().filter(|last| !is_stale(last)).map(|last| last.secret.clone())
    }

    /// The server did not accept it. It may have been rotated, so it will be read again.
    pub fn reject(&self) {
        if let Some(last) = &mut *self.last.lock() {
            last.is_rejected = true;
        }
    }

    pub(super) fn get(&self, credential: &Credential, grant: &Grant) -> Result<Arc<Secret>> {
        let _one_at_a_time = self.reading.lock();
        self.current().unwrap_or_else(|| {
            let secret = read(credential, grant).map(Arc::new);
            let (at, is_rejected) = (Instant::now(), false);
            *self.last.lock() = Some(Reading { secret: secret.clone(), at, is_rejected });
            secret
        })
    }
}

fn read(credential: &Credential, grant: &Grant) -> Result<Secret> {
    let text = match (credential.path(grant.place()), &credential.command) {
        (Some(path), _) => files::read_text(&path, MAX_SOURCE_BYTES).map_err(unavailable)?,
        (None, Some(command)) => from_command(command, &grant.place().workspace)?,
        (None, None) => from_variable(&credential.env)?,
    };
    Secret::new(text.trim()).map_err(unavailable)
}

fn from_variable(name: &str) -> Result<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty()).ok_or_else(|| {
        unavailable(format!("{name} is not set"))
            .help("set it for ambitgate, or give the credential a `file` or a `command`")
    })
}

/// It runs outside the sandbox, so neither its directory nor its `PATH` is the agent's to write.
fn from_command(command: &SecretCommand, workspace: &Path) -> Result<String> {
    let arguments = command.arguments();
    let (program, arguments) = arguments.split_first().unwrap_or((&"", &[]));
    let is_outside = |directory: &Path| {
        directory.is_absolute()
            && !directory.starts_with(workspace)
            && directory.canonicalize().is_ok_and(|real| !real.starts_with(workspace))
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).filter(|directory| is_outside(directory)));
    let mut command = Command::new(program);
    command.args(arguments).current_dir("/").env("PATH", path.map_err(unavailable)?);
    // What it says on standard error may hold the secret.
    let output = command.stdin(Stdio::null()).stderr(Stdio::null()).output();
    let output = output.map_err(|error| unavailable(error).about(quote(program)))?;
    if !output.status.success() {
        return Err(unavailable(format!("its command ended with {}", output.status))
            .help("run the command yourself to see why"));
    }
    text::decode(&output.stdout).map(String::from).map_err(unavailable)
}

fn unavailable(why: impl Display) -> Error {
    Error::invalid("credential_unavailable", why)
}
