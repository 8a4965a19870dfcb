//! A run in the Linux sandbox.
//!
//! The side that the user sees and the side that supervises talk over a channel. They are threads
//! of one process, or, for a run from inside a sandbox, the inner `ambitgate` and the outer one.

mod doctor;
mod foreground;
mod plan;
mod publish;
mod serve;
mod supervise;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{io, thread};

use ambitgate::api::Backend;
use ambitgate::lease::LeaseId;
use ambitgate::{Error, Result};
use ambitgate_client::supervisor;
use ambitgate_sandbox::{
    Cgroups, Channel, Launch, Relay, Sandbox, Signal, Signals, narrow_terminals,
};
use rustix::stdio::{stderr, stdin, stdout};
use serde::{Deserialize, Serialize};

pub use self::doctor::{diagnose, read_mode};
use super::environment::{self, Environment};
use super::{HomeLayout, Job, Outcome, Piped, Resources, failed, local};

/// Starts one confined command.
pub struct Launcher {
    /// `None` inside a sandbox, where nothing can mount and the supervisor outside is asked.
    sandbox: Option<Sandbox>,
}

/// A command in its sandbox. Dropping it ends the command.
pub struct Confined(Channel);

/// What a supervisor is asked to run. The three standard streams come with it.
#[derive(Debug, Serialize, Deserialize)]
struct Request {
    lease_id: LeaseId,
    launch: Launch,
    state: Option<String>,
    #[serde(default)]
    home: HomeLayout,
    #[serde(default)]
    resources: Resources,
    completes: bool,
    learns: bool,
    /// For a run from inside, what the outer one started with. The agent chose the inner one's.
    #[serde(skip)]
    baseline: Option<Environment>,
}

/// What a supervisor tells the side that the user sees, which sends only signal numbers back.
#[derive(Debug, Serialize, Deserialize)]
enum Update {
    /// The far end of the command's terminal is attached.
    Terminal,
    Notice(String),
    /// The command has stopped, as for Ctrl-Z.
    Stopped,
    /// A `STOP` is on its way to every process inside.
    Frozen,
    /// The command is gone, though the run goes on for a while.
    Emptied,
    Finished(Box<Result<Outcome>>),
}

impl Launcher {
    /// Call it before the lease is issued, as the sandbox's set-up then runs at the same time.
    pub fn new() -> Result<Self> {
        let sandbox = supervisor::socket().is_none().then(Sandbox::prepare);
        Ok(Self { sandbox: sandbox.transpose().map_err(unavailable)? })
    }

    /// Runs the command on this process's streams and terminal, and passes signals on to it.
    ///
    /// It takes over those signals for good, so it is for a process that exists to do this.
    pub fn run(self, backend: &Backend, job: Job, tell: impl FnMut(&str)) -> Result<Outcome> {
        let signals = Signals::catch().map_err(failed)?;
        let output = if job.keeps_stdout { stderr() } else { stdout() };
        let terminal = !job.keeps_stdout && Relay::is_wanted();
        let process = self.start(backend, job, [stdin(), output, stderr()], terminal)?;
        foreground::attend(&process, &signals, tell)
    }

    /// Starts the command between two pipes, with this process's standard error.
    pub fn spawn_piped(self, backend: &Backend, job: Job) -> Result<Piped> {
        let (their_input, input) = io::pipe().map_err(failed)?;
        let (output, their_output) = io::pipe().map_err(failed)?;
        let streams = [their_input.as_fd(), their_output.as_fd(), stderr()];
        Ok(Piped { process: self.start(backend, job, streams, false)?, input, output })
    }

    fn start(
        self,
        backend: &Backend,
        job: Job,
        streams: [BorrowedFd; 3],
        terminal: bool,
    ) -> Result<Confined> {
        let Job {
            lease_id, arguments, variables, state, home, resources, completes, learns, ..
        } = job;
        let directory = std::env::current_dir().ok().filter(|path| path.to_str().is_some());
        let environment = environment::inherited(&variables);
        let launch =
            Launch { arguments, environment, directory: directory.unwrap_or_default(), terminal };
        let request =
            Request { lease_id, launch, state, home, resources, completes, learns, baseline: None };
        let streams = match terminal {
            true => streams.iter().map(BorrowedFd::try_clone_to_owned).collect(),
            false => narrow_terminals(streams),
        };
        let streams: Vec<OwnedFd> = streams.map_err(failed)?;
        let Some(sandbox) = self.sandbox else {
            // The supervisor starts a sandbox beside this one.
            let channel = Channel::from(supervisor::connect()?);
            let streams = Vec::from_iter(streams.iter().map(AsFd::as_fd));
            channel
                .send(&Opening::Run(Box::new(request)), &streams)
                .map_err(supervisor::unreachable)?;
            return Ok(Confined(channel));
        };

        let engine = local(backend)?.clone();
        let (ours, theirs) = Channel::pair().map_err(failed)?;
        let supervise = move || {
            supervise::run(&engine, sandbox, request, streams, &theirs, &Cgroups::default())
        };
        thread::Builder::new().name("supervisor".into()).spawn(supervise).map_err(failed)?;
        Ok(Confined(ours))
    }
}

impl Confined {
    /// Waits until every process in the sandbox has ended. One thread may call it, once.
    pub fn wait(&self, mut tell: impl FnMut(&str)) -> Result<Outcome> {
        loop {
            match self.receive()? {
                (Update::Notice(notice), _) => tell(&notice),
                (Update::Finished(outcome), _) => return *outcome,
                _ => {}
            }
        }
    }

    /// Asks the command to end, with `SIGTERM`.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// Ends every process in the sandbox.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    /// It fails only if the run is over, which the next update tells.
    fn signal(&self, signal: Signal) {
        let _ = self.0.send(&signal.as_raw(), &[]);
    }

    fn receive(&self) -> Result<(Update, Vec<OwnedFd>)> {
        self.0.receive().map_err(|error| failed(error).about("lost the supervisor"))
    }
}

fn unavailable(error: ambitgate_sandbox::Error) -> Error {
    Error { help: error.remedy, ..Error::unavailable("sandbox_unavailable", error.message) }
}

/// The first and only request on a connection from inside.
#[derive(Debug, Serialize, Deserialize)]
enum Opening {
    /// Answered with the operation's output as text, or its error.
    Call {
        name: String,
        body: String,
    },
    Run(Box<Request>),
}
