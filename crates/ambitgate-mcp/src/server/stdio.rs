//! A server that is a process, as a plain child or in a sandbox.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use ambitgate::{Error, Result};
use ambitgate_core::text::quote;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::input::Input;
use super::{Link, Listener, Received, Stalled};
use crate::lines::Lines;
use crate::message::Message;

/// The gateway's own credentials, which are none of the server's business.
const WITHHELD: [&str; 2] = ["AMBITGATE_TOKEN", "AMBITGATE_STORE"];
/// How long a server has to exit once its input is closed, and again after SIGTERM. The official
/// clients give the gateway two seconds for both.
const GRACE: Duration = Duration::from_millis(800);

pub(super) struct Stdio {
    input: Mutex<Option<Input>>,
    process: Arc<dyn Process>,
}

/// A server, with all that it has started.
pub(super) trait Process: Send + Sync {
    /// How it ended, in words that follow "the server". `None` while it runs.
    fn ending(&self) -> Option<String>;
    fn terminate(&self);
    /// Returns once it is gone.
    fn kill(&self);
}

impl Stdio {
    pub fn start(command: &[OsString], withheld: &[&str], listener: Listener) -> Result<Self> {
        let (program, arguments) = command.split_first().ok_or_else(|| {
            Error::invalid("usage", "there is no command to start the MCP server with")
        })?;
        let start = || {
            let ((its_input, input), (output, its_output)) = (io::pipe()?, io::pipe()?);
            let mut command = Command::new(program);
            for variable in WITHHELD.iter().chain(withheld) {
                command.env_remove(variable);
            }
            command.args(arguments).stdin(its_input).stdout(its_output).process_group(0);
            let child = command.spawn()?;
            let group = Group { id: Pid::from_child(&child), leader: Mutex::new(child) };
            Self::over(input, output, Arc::new(group), listener)
        };
        start().map_err(|error| {
            let program = quote(&program.to_string_lossy());
            Error::invalid("server_not_started", format!("cannot start {program}: {error}"))
        })
    }

    pub fn over(
        input: PipeWriter,
        output: PipeReader,
        process: Arc<dyn Process>,
        listener: Listener,
    ) -> io::Result<Self> {
        let stdio = Self { input: Mutex::new(Some(Input::new(input)?)), process: process.clone() };
        thread::spawn(move || {
            for line in Lines::new(output) {
                listener(line.map_or_else(Received::Unreadable, Received::Message));
            }
            let how = await_ending(&*process).unwrap_or_else(|| "closed its output".into());
            listener(Received::Ended(format!("the server {how}")));
        });
        Ok(stdio)
    }
}

impl Link for Stdio {
    fn send(&self, message: Message) -> Result<(), Stalled> {
        self.input.lock().as_mut().ok_or(Stalled)?.write(message.line().as_bytes())
    }

    fn close(&self) {
        if self.input.lock().take().is_some() {
            await_ending(&*self.process);
            self.process.terminate();
            await_ending(&*self.process);
            self.process.kill();
        }
    }
}

fn await_ending(process: &dyn Process) -> Option<String> {
    let start = Instant::now();
    while process.ending().is_none() && start.elapsed() < GRACE {
        thread::sleep(Duration::from_millis(5));
    }
    process.ending()
}

/// A child in a process group of its own, as launchers such as npx leave the work to their child.
struct Group {
    id: Pid,
    /// It is reaped last, so that no other process can have taken the group's id.
    leader: Mutex<Child>,
}

impl Process for Group {
    fn ending(&self) -> Option<String> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(self.id), options).ok()??;
        let killed = || Some(format!("was killed by signal {}", status.terminating_signal()?));
        status.exit_status().map(|status| format!("exited with status {status}")).or_else(killed)
    }

    fn terminate(&self) {
        let _ = kill_process_group(self.id, Signal::TERM);
    }

    fn kill(&self) {
        let _ = kill_process_group(self.id, Signal::KILL);
        let mut leader = self.leader.lock();
        let _ = leader.kill().and_then(|()| leader.wait());
    }
}
