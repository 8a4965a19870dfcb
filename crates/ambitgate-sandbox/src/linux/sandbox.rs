//! The supervisor's handle on a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::process::Child;
use std::sync::Arc;

use ambitgate::check::Permit;
use ambitgate_core::lease::{Access, ActionKind, Below, Grant};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::mediate::Turns;
use super::network::{self, Sockets};
use super::view::GitSettings;
use super::{Cgroups, Channel, Step, kernel, spawn};
use crate::{Ending, Error, Event, OutsideTargets, Plan, ReadMode};

/// One confined command and all that it starts. Dropping it ends them.
#[derive(Debug)]
pub struct Sandbox {
    control: Arc<Channel>,
    /// The keeper ends the sandbox when this closes, as it does if this process dies.
    lifeline: Channel,
    keeper: Child,
}

/// What a supervisor serves for a sandbox that is up.
#[derive(Debug)]
pub struct Started {
    pub sockets: Sockets,
    /// Where `ambitgate` commands inside reach their supervisor.
    pub supervisor: UnixListener,
    /// The far end of the command's terminal, if it has one.
    pub terminal: Option<OwnedFd>,
    /// Where the sandbox is narrower than the lease, or a granted command was not found.
    pub notices: Vec<String>,
    /// All that the command starts with.
    pub environment: BTreeMap<String, OsString>,
    pub read_mode: ReadMode,
}

/// What init says once: the notices, the command's environment and its mode, or why there is no sandbox.
pub(super) type Ready = Result<(Vec<String>, BTreeMap<String, OsString>, ReadMode), Error>;

/// What a supervisor tells a running init.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    Answer {
        exec: u64,
        allowed: bool,
    },
    Signal(i32),
    /// Asks for sockets in the sandbox's network, over the attached channel.
    SendSockets,
}

/// The supervisor's way to the servers inside.
#[derive(Debug, Clone)]
pub struct Loopback(Arc<Channel>);

impl Loopback {
    pub fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let (ours, theirs) = Channel::pair()?;
        self.0.send(&Order::SendSockets, &[theirs.as_fd()])?;
        drop(theirs);
        network::connect_inside(&ours, port)
    }
}

impl Sandbox {
    /// Begins, in other processes, the part of the set-up that needs no lease.
    ///
    /// Call it early: it returns at once, and the work overlaps with issuing the lease.
    pub fn prepare() -> Result<Self, Error> {
        let (control, inner_control) = Channel::pair().step("make a socket")?;
        let (lifeline, inner_lifeline) = Channel::pair().step("make a socket")?;
        let keeper = spawn::keeper(inner_control, inner_lifeline);
        Ok(Self { control: control.into(), lifeline, keeper: keeper.step("start a process")? })
    }

    /// Builds the sandbox. The command starts when its first [`Event::Exec`] is answered.
    pub fn start(
        &self,
        plan: &Plan,
        grant: &Grant,
        streams: [BorrowedFd; 3],
        cgroups: &Cgroups,
    ) -> Result<Started, Error> {
        // Git's settings may hold credentials, so only this process reads them.
        let git = GitSettings::read(grant, plan);
        let outside = match grant.allowed(Access::Write).root().below() {
            Below::Nothing => OutsideTargets::default(),
            _ => OutsideTargets::read(grant.place()),
        };
        let stat = File::open("/proc/self/stat").step("open the supervisor's state")?;
        let turns = Turns::file().step("make a lock")?;
        let entrances = cgroups.entrances().step("open a cgroup")?;
        let attached = streams.into_iter().chain([turns, stat.as_fd()]);
        let attached = Vec::from_iter(attached.chain(entrances.iter().map(AsFd::as_fd)));
        // If the set-up has already failed, its own words say more than a broken pipe.
        let sent = self.control.send(&(plan, &git, outside), &attached);
        if sent.is_err() {
            self.kill();
        }
        let (ready, attached) = match self.control.receive::<Ready>() {
            Ok(received) => received,
            Err(error) => return Err(sent.err().unwrap_or(error)).step("set up the sandbox"),
        };
        let (mut notices, environment, read_mode) = ready.map_err(kernel::blame_gvisor)?;
        notices.extend(git.notices);
        let mut attached = attached.into_iter();
        let mut listener = || attached.next().ok_or("too many open files").step("take a socket");
        let (sockets, supervisor) = (Sockets::take(&mut listener)?, listener()?.into());
        Ok(Started {
            sockets,
            supervisor,
            terminal: attached.next(),
            notices,
            environment,
            read_mode,
        })
    }

    pub fn loopback(&self) -> Loopback {
        Loopback(self.control.clone())
    }

    /// Waits for the next event.
    pub fn next_event(&self) -> Event {
        match self.control.receive() {
            Ok((event, _)) => event,
            Err(_) => {
                self.kill();
                // The keeper's end closes only when it has seen the last process go.
                let _ = self.lifeline.receive::<()>();
                Event::Ended(Ending::Killed)
            }
        }
    }

    /// Lets a waiting program start, which uses up the permit of its recorded check.
    ///
    /// ```
    /// # use {ambitgate::check::Permit, ambitgate_sandbox::Sandbox};
    /// fn start(sandbox: &Sandbox, permit: Permit) { sandbox.allow(1, permit) }
    /// ```
    ///
    /// A decision is not enough, since anyone can write one:
    ///
    /// ```compile_fail,E0308
    /// # use {ambitgate::check::LeaseDecision, ambitgate_sandbox::Sandbox};
    /// fn start(sandbox: &Sandbox, decision: LeaseDecision) { sandbox.allow(1, decision) }
    /// ```
    pub fn allow(&self, exec: u64, permit: Permit) {
        let allowed = permit.action().kind() == ActionKind::Command;
        self.order(&Order::Answer { exec, allowed });
    }

    /// Fails a waiting program's call.
    pub fn refuse(&self, exec: u64) {
        self.order(&Order::Answer { exec, allowed: false });
    }

    /// Signals the command's process group. `STOP` and `CONT` reach every process inside.
    pub fn signal(&self, signal: Signal) {
        self.order(&Order::Signal(signal.as_raw()));
    }

    /// Ends every process inside.
    pub fn kill(&self) {
        let _ = rustix::net::shutdown(self.lifeline.as_fd(), rustix::net::Shutdown::Write);
    }

    /// An order fails only when the sandbox has ended, which the next event tells.
    fn order(&self, order: &Order) {
        let _ = self.control.send(order, &[]);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.kill();
        self.control.close();
        let _ = self.keeper.wait();
    }
}
