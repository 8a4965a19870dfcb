//! Init's work for each trapped call: resolve the path, ask the lease, perform the call.
//!
//! Several threads do it at once. [`turns`] keeps any call from coming between a check and its act.

mod attributes;
mod call;
mod caller;
mod case;
mod dotenv;
mod entries;
mod exec;
mod git;
mod identify;
mod inherited;
mod libraries;
mod locate;
mod metadata;
mod mode;
mod names;
mod open;
mod program;
mod protected;
mod report;
mod rules;
mod sockets;
mod tcp;
mod turns;
mod waits;
mod workers;

use std::collections::HashSet;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::thread::Scope;
use std::time::Duration;

pub use call::trapped_calls;
use call::{Call, Name};
use caller::{Tracee, Umask};
pub use inherited::Inherited;
pub use names::NameFiles;
use parking_lot::{Mutex, RwLock};
pub use protected::Protected;
pub use rules::Rules;
use rustix::io::{Errno, Result};
use turns::Turn;
pub use turns::Turns;
pub use workers::Workers;

use super::Kernel;
use super::keeper::Keeper;
use super::sys::{Listener, Notification};
use super::view::{Commands, mounts};

/// What a mediator is made of.
pub struct Parts<'a> {
    pub rules: Rules<'a>,
    pub commands: Commands,
    pub keeper: &'a Keeper,
    /// The twin of the root in which files can be mapped as code.
    pub libraries: OwnedFd,
    pub inherited: Inherited,
    pub name_files: NameFiles,
    pub turns: Turns,
    pub workers: Workers,
}

pub struct Mediator<'a> {
    pub workers: Workers,
    listener: Listener,
    rules: Rules<'a>,
    commands: Commands,
    keeper: &'a Keeper,
    libraries: OwnedFd,
    inherited: Inherited,
    turns: Turns,
    waits: waits::Waits,
    umask: Umask,
    name_files: NameFiles,
    /// Whether Landlock itself keeps the command from outside Unix sockets.
    kernel_guards_sockets: bool,
    has_remote_mounts: LazyLock<bool>,
    /// Shared by the threads whose copy of a file lingers.
    lingering: RwLock<()>,
    execs: exec::Execs,
    committers: dotenv::Committers,
    /// The lease's own programs that are mounted over themselves so that they can run.
    mounted: Mutex<HashSet<PathBuf>>,
}

/// How a trapped call ends.
enum Reply {
    Done,
    Value(i64),
    File {
        file: OwnedFd,
        close_on_exec: bool,
        /// Whether init may close its own copy after the caller goes on, which is quicker. The
        /// other end of a FIFO or a terminal would notice.
        may_linger: bool,
    },
    /// The kernel performs it, under the command's own restrictions.
    Pass,
    /// It is judged, and the rest waits for another process.
    Wait(Box<dyn FnOnce() -> Result<Reply>>),
    /// The same for an `open`, which a signal ends and which can be tried again.
    Open(Box<dyn Fn() -> Result<Reply>>),
    /// Something else will answer.
    Later,
}

impl<'a> Mediator<'a> {
    pub fn new(parts: Parts<'a>, listener: Listener, kernel: &Kernel) -> Self {
        let Parts { rules, commands, keeper, libraries, inherited, name_files, turns, workers } =
            parts;
        Self {
            umask: Umask::inherited(),
            kernel_guards_sockets: kernel.restricts_unix_sockets(),
            has_remote_mounts: LazyLock::new(mounts::has_remote),
            lingering: RwLock::default(),
            waits: waits::Waits::default(),
            execs: exec::Execs::default(),
            committers: dotenv::Committers::default(),
            mounted: Mutex::default(),
            workers,
            listener,
            rules,
            commands,
            keeper,
            libraries,
            inherited,
            name_files,
            turns,
        }
    }

    /// Looks for what the kernel does not report: a stall, a dead caller, a signal for one that
    /// waits. Returns how soon to look again, unless that can be left until the next call.
    pub fn watch<'s>(&'s self, scope: &'s Scope<'s, '_>) -> Option<Duration> {
        let _ = rustix::io::read(self.workers.bell(), &mut [0; 8]);
        let mounts = self.watch_execs().then_some(Duration::from_millis(1));
        [self.watch_workers(scope), self.waits.watch(&self.listener), mounts]
            .into_iter()
            .flatten()
            .min()
    }

    /// Lets a change that is under way end, starts no other, and sends what is still unsaid.
    pub fn finish(&self) {
        std::mem::forget(self.turns.take_own_within(Duration::from_secs(1)));
        self.rules.reporter.flush();
    }

    fn handle(&self, caller: Tracee, notification: &Notification) -> Result<Reply> {
        let outcome = self.perform(caller, Call::decode(notification).ok_or(Errno::NOSYS)?);
        if let Some(denied) = self.rules.reporter.take_latest() {
            self.report_git_stop(caller, denied);
        }
        outcome
    }

    fn perform(&self, caller: Tracee, call: Call) -> Result<Reply> {
        // A lingering copy would keep a program busy, or a lock, or a watcher's event till later.
        if matches!(call, Call::Exec { .. } | Call::Lock | Call::Rename { .. }) {
            drop(self.lingering.write());
        }
        match call {
            Call::Lock => return Ok(Reply::Pass),
            Call::Open { name, flags, mode } => return self.open(caller, name, flags, mode),
            Call::Map { descriptor } => return self.map(caller, descriptor),
            Call::Exec { name, vectors } => return self.exec(caller, name, vectors),
            Call::GetAttribute { name, key, value, size } => {
                return self.get_attribute(caller, name, key, (value, size));
            }
            Call::Access { name, mode } => return self.access(caller, name, mode),
            Call::Change { name, change } => return self.change(caller, name, change),
            Call::Connect { socket, address, length } => {
                return self.connect(caller, socket, address, length);
            }
            Call::SocketPair { domain, kind, result } => {
                self.socket_pair(caller, domain, kind, result)?;
            }
            Call::Umask(mask) => {
                self.umask.note_change(mask);
                return Ok(Reply::Pass);
            }
            Call::MakeDirectory { name, mode } => self.make_directory(caller, name, mode)?,
            Call::MakeNode { name, mode } => self.make_node(caller, name, mode)?,
            Call::Symlink { target, name } => self.symlink(caller, target, name)?,
            Call::Link { from, to } => self.link(caller, from, to)?,
            Call::Rename { from, to, flags } => self.rename(caller, from, to, flags)?,
            Call::Remove { name, flags } => self.remove(caller, name, flags)?,
        }
        Ok(Reply::Done)
    }

    /// Takes the turn to change `names`. A mount that hangs must do so before, and hold up no other.
    fn take_turn(&self, caller: Tracee, names: &[Name], is_move: bool) -> Result<Turn<'_>> {
        for name in names.iter().filter(|_| *self.has_remote_mounts) {
            let _ = locate::locate(caller, Name { follow: true, ..*name });
        }
        self.turns.take(is_move)
    }

    fn reply(&self, caller: Tracee, outcome: Result<Reply>) {
        let (listener, call) = (&self.listener, caller.call);
        match outcome {
            Ok(Reply::Done) => listener.answer(call, Ok(())),
            // On a mount that hangs, closing must hold up this caller alone.
            Ok(Reply::File { file, close_on_exec, may_linger: true })
                if !*self.has_remote_mounts =>
            {
                let _lingering = self.lingering.read();
                listener.answer_with(call, file.as_fd(), close_on_exec);
                drop(file);
            }
            Ok(Reply::File { file, close_on_exec, .. }) => {
                let number = listener.give(call, file.as_fd(), close_on_exec);
                drop(file);
                self.reply(caller, number.map(|number| Reply::Value(number.into())));
            }
            Ok(Reply::Value(value)) => listener.answer_value(call, value),
            Ok(Reply::Pass) => listener.pass(call),
            Ok(Reply::Wait(_) | Reply::Open(_) | Reply::Later) => {}
            Err(errno) => listener.answer(call, Err(errno)),
        }
    }
}
