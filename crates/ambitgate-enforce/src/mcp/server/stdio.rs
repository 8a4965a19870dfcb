//! A server that is a child process.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write as _};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use ambitgate::{Error, Result};
use ambitgate_core::text::quote;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::{Heard, Link, Listener, Stalled};
use crate::mcp::lines::Lines;
use crate::mcp::message::{LARGEST_MESSAGE, Message};

/// The gateway's own credentials, which are none of the server's business.
const WITHHELD: [&str; 2] = ["AMBITGATE_TOKEN", "AMBITGATE_STORE"];
/// How long a server has to exit once its input is closed, and again after SIGTERM. The official
/// clients give the gateway two seconds for both.
const GRACE: Duration = Duration::from_millis(800);
const LARGEST_BACKLOG: usize = 4 * LARGEST_MESSAGE;

pub(super) struct Stdio {
    input: Mutex<Option<Input>>,
    child: Mutex<Child>,
}

impl Stdio {
    pub fn start(command: &[OsString], listener: Listener) -> Result<Self> {
        let (program, arguments) = command.split_first().ok_or_else(|| {
            Error::invalid("usage", "there is no command to start the MCP server with")
        })?;
        let spawn = || {
            let ((its_input, input), (output, its_output)) = (io::pipe()?, io::pipe()?);
            let mut command = Command::new(program);
            for variable in WITHHELD {
                command.env_remove(variable);
            }
            // A group of its own, as launchers such as npx leave the real server to a child.
            command.args(arguments).stdin(its_input).stdout(its_output).process_group(0);
            Ok::<_, io::Error>((Input::new(input)?, output, command.spawn()?))
        };
        let (input, output, child) = spawn().map_err(|error| {
            let program = quote(&program.to_string_lossy());
            Error::invalid("server_not_started", format!("cannot start {program}: {error}"))
        })?;
        let pid = Pid::from_child(&child);
        thread::spawn(move || listen(output, pid, &listener));
        Ok(Self { input: Mutex::new(Some(input)), child: Mutex::new(child) })
    }
}

impl Link for Stdio {
    fn send(&self, message: Message) -> Result<(), Stalled> {
        self.input.lock().as_mut().ok_or(Stalled)?.write(message.line().as_bytes())
    }

    fn close(&self) {
        if self.input.lock().take().is_none() {
            return;
        }
        let mut child = self.child.lock();
        let pid = Pid::from_child(&child);
        // The child is reaped last, so that no other process can have taken its group's id.
        for signal in [Signal::TERM, Signal::KILL] {
            how_it_ended(pid, GRACE);
            let _ = kill_process_group(pid, signal);
        }
        let _ = child.kill().and_then(|()| child.wait());
    }
}

fn listen(output: PipeReader, pid: Pid, listener: &Listener) {
    Lines::new(output)
        .for_each(|line| listener(line.map_or_else(Heard::Unreadable, Heard::Message)));
    let how = how_it_ended(pid, GRACE).unwrap_or_else(|| "closed its output".into());
    listener(Heard::Ended(format!("the server {how}")));
}

/// Waits up to `patience` for the child to exit, and leaves it to be reaped.
fn how_it_ended(pid: Pid, patience: Duration) -> Option<String> {
    let start = Instant::now();
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    while start.elapsed() < patience {
        if let Some(status) = waitid(WaitId::Pid(pid), options).ok()? {
            let killed = || Some(format!("was killed by signal {}", status.terminating_signal()?));
            return status
                .exit_status()
                .map(|it| format!("exited with status {it}"))
                .or_else(killed);
        }
        thread::sleep(Duration::from_millis(5));
    }
    None
}

/// The server's standard input. What fits in the pipe is written at once, and the rest by a thread.
struct Input {
    pipe: Arc<File>,
    backlog: mpsc::Sender<Vec<u8>>,
    backlog_bytes: Arc<AtomicUsize>,
}

impl Input {
    fn new(pipe: PipeWriter) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let pipe = Arc::new(File::from(OwnedFd::from(pipe)));
        let (backlog, waiting) = mpsc::channel::<Vec<u8>>();
        let input = Self { pipe: pipe.clone(), backlog, backlog_bytes: Arc::default() };
        let backlog_bytes = input.backlog_bytes.clone();
        thread::spawn(move || {
            for bytes in waiting {
                write_patiently(&pipe, &bytes)?;
                backlog_bytes.fetch_sub(bytes.len(), SeqCst);
            }
            io::Result::Ok(())
        });
        Ok(input)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Stalled> {
        let rest = match self.backlog_bytes.load(SeqCst) {
            0 => &bytes[(&*self.pipe).write(bytes).unwrap_or(0)..],
            1..LARGEST_BACKLOG => bytes,
            _ => return Err(Stalled),
        };
        if !rest.is_empty() {
            self.backlog_bytes.fetch_add(rest.len(), SeqCst);
            self.backlog.send(rest.to_vec()).map_err(|_| Stalled)?;
        }
        Ok(())
    }
}

fn write_patiently(mut pipe: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(pipe, PollFlags::OUT)], None))?;
        match pipe.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
