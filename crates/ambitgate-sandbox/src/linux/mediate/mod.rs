//! Init's work for each trapped call: resolve the path, ask the lease, perform the call.
//!
//! One thread does all of it, so no change from inside can come between a check and its act.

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
mod locate;
mod metadata;
mod names;
mod open;
mod program;
mod protected;
mod report;
mod rules;
mod sockets;
mod tcp;
mod turns;

use std::collections::HashSet;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use ambitgate_core::lease::Grant;
use call::Call;
pub use call::trapped_calls;
use caller::{Tracee, Umask};
pub use inherited::Inherited;
pub use protected::Protected;
use report::Reporter;
use rules::Rules;
use rustix::io::{Errno, Result};
pub use turns::Turns;

use super::keeper::Keeper;
use super::sys::{Listener, Notification};
use super::view::{Commands, View};
use super::{Channel, Kernel};
use crate::Plan;

/// Calls that may wait at once for another process, such as the opening of a FIFO.
const MAX_WAITING: usize = 256;

/// What a mediator is made of.
pub struct Parts<'a> {
    pub grant: Grant,
    pub view: View,
    pub protected: Protected,
    pub commands: Commands,
    pub keeper: &'a Keeper,
    /// The twin of the root in which files can be mapped as code.
    pub libraries: OwnedFd,
    pub inherited: Inherited,
    pub turns: Turns,
}

pub struct Mediator<'a> {
    listener: Arc<Listener>,
    rules: Rules<'a>,
    commands: Commands,
    keeper: &'a Keeper,
    libraries: OwnedFd,
    inherited: Inherited,
    turns: Turns,
    umask: Umask,
    name_files: names::NameFiles,
    /// Whether Landlock itself keeps the command from outside Unix sockets.
    kernel_guards_sockets: bool,
    execs: exec::Execs,
    committers: dotenv::Committers,
    /// The lease's own programs that are mounted over themselves so that they can run.
    mounted: HashSet<PathBuf>,
}

/// How a trapped call ends.
enum Reply {
    Done,
    Value(i64),
    File {
        file: OwnedFd,
        close_on_exec: bool,
    },
    /// The kernel performs it, under the command's own restrictions.
    Pass,
    /// Something else will answer.
    Later,
}

impl<'a> Mediator<'a> {
    pub fn new(
        parts: Parts<'a>,
        listener: Arc<Listener>,
        control: &'a Channel,
        plan: &Plan,
    ) -> Self {
        let Parts { grant, view, protected, commands, keeper, libraries, inherited, turns } = parts;
        let reporter = Reporter::new(control, plan.report_use);
        Self {
            rules: Rules::new(grant, view, protected, reporter, plan.is_nested),
            umask: Umask::inherited(),
            name_files: names::NameFiles::default(),
            kernel_guards_sockets: Kernel::detect(plan.landlock_cap).restricts_unix_sockets(),
            execs: exec::Execs::default(),
            committers: dotenv::Committers::default(),
            mounted: HashSet::new(),
            listener,
            commands,
            keeper,
            libraries,
            inherited,
            turns,
        }
    }

    pub fn handle(&mut self, notification: Notification) {
        let caller = Tracee { call: notification.id, thread: notification.thread };
        let outcome = match Call::decode(&notification) {
            Some(call) => self.perform(caller, call),
            None => Err(Errno::NOSYS),
        };
        if let Some(denied) = self.rules.reporter.take_latest() {
            self.report_git_stop(caller, denied);
        }
        reply(&self.listener, caller, outcome);
    }

    /// Sends what is still unsaid.
    pub fn finish(&mut self) {
        self.rules.reporter.flush();
    }

    fn perform(&mut self, caller: Tracee, call: Call) -> Result<Reply> {
        let _turn = self.turns.take(matches!(call, Call::Link { .. } | Call::Rename { .. }))?;
        match call {
            Call::Open { name, flags, mode } => return self.open(caller, name, flags, mode),
            Call::Exec { name, vectors } => return self.exec(caller, name, vectors),
            Call::GetAttribute { name, key, value, size } => {
                return self.get_attribute(caller, name, key, (value, size));
            }
            Call::Access { name, mode } => return self.access(caller, name, mode),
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
            Call::Change { name, change } => self.change(caller, name, change)?,
        }
        Ok(Reply::Done)
    }

    /// Finishes a call that may block on a thread of its own. All checks come before this.
    fn in_background(
        &self,
        caller: Tracee,
        finish: impl FnOnce() -> Result<Reply> + Send + 'static,
    ) -> Result<Reply> {
        if Arc::strong_count(&self.listener) > MAX_WAITING {
            return Err(Errno::AGAIN);
        }
        let listener = self.listener.clone();
        let thread = std::thread::Builder::new().stack_size(128 << 10);
        thread.spawn(move || reply(&listener, caller, finish())).map_err(|_| Errno::AGAIN)?;
        Ok(Reply::Later)
    }
}

fn reply(listener: &Listener, caller: Tracee, outcome: Result<Reply>) {
    match outcome {
        Ok(Reply::Done) => listener.answer(caller.call, Ok(())),
        Ok(Reply::File { file, close_on_exec }) => {
            listener.answer_with(caller.call, file.as_fd(), close_on_exec);
        }
        Ok(Reply::Value(value)) => listener.answer_value(caller.call, value),
        Ok(Reply::Pass) => listener.pass(caller.call),
        Ok(Reply::Later) => {}
        Err(errno) => listener.answer(caller.call, Err(errno)),
    }
}
