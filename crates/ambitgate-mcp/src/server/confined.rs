//! A server in the lease's sandbox.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::thread;

use ambitgate::api::Backend;
use ambitgate::{Error, Result};
use ambitgate_core::text::Printable;

use super::stdio::{Process, Stdio};
use super::{Link, Listener};
use ambitgate_run::{Confined, Denied, End, Job, Launcher, Outcome, Piped};

/// How many of the server's denials go to the log at its end. The journal has them all.
const MAX_LOGGED: usize = 10;

struct Sandboxed {
    process: Confined,
    ending: OnceLock<String>,
}

pub(crate) fn open(
    launcher: Launcher,
    backend: &Backend,
    job: Job,
    listener: Listener,
    log: impl Fn(&dyn Display) + Send + 'static,
) -> Result<Box<dyn Link>> {
    let Piped { input, output, process } = launcher.spawn_piped(backend, job)?;
    let sandboxed = Arc::new(Sandboxed { process, ending: OnceLock::new() });
    let watched = sandboxed.clone();
    thread::spawn(move || {
        let outcome = watched.process.wait(|notice| log(&Printable(notice)));
        let denied = outcome.iter().flat_map(|outcome| &outcome.denied);
        for Denied { action, denial, beyond_policy } in denied.take(MAX_LOGGED) {
            let first = if *beyond_policy { "; see `ambitgate policy allow`" } else { "" };
            log(&format_args!("the server was denied {action}: {denial}{first}"));
        }
        for path in outcome.iter().flat_map(|outcome| &outcome.new_repositories) {
            let path = Printable(path);
            log(&format_args!("the server made {path}; check it before you run git there"));
        }
        watched.ending.get_or_init(|| ending(outcome));
    });
    let stdio = Stdio::over(input, output, sandboxed, listener);
    Ok(Box::new(stdio.map_err(|error| Error::unavailable("server_not_started", error))?))
}

fn ending(outcome: Result<Outcome>) -> String {
    match outcome.map(|outcome| outcome.end) {
        Ok(End::Exited(status)) => format!("exited with status {status}"),
        Ok(End::Signalled(signal)) => format!("was killed by signal {signal}"),
        Ok(End::Killed) => "was killed".into(),
        Ok(End::Lease(status)) => format!("ended with its lease, which is {status}"),
        Ok(End::Refused) => "did not start: the lease does not grant its command".into(),
        Ok(End::NotFound) => "did not start: its command is not found in the sandbox".into(),
        Ok(End::NotStarted(why)) => format!("did not start: {why}"),
        Err(error) => format!("could not be confined: {error}"),
    }
}

impl Process for Sandboxed {
    fn ending(&self) -> Option<String> {
        self.ending.get().cloned()
    }

    fn terminate(&self) {
        self.process.terminate();
    }

    fn kill(&self) {
        self.process.kill();
        self.ending.wait();
    }
}
