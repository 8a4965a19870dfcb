//! PID 1 of a sandbox: it builds the view, starts the command and serves it until it ends.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use ambitgate_core::lease::{Action, Grant, Verdict};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, DumpableBehavior, Signal, WaitOptions};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::command::{Command, Stream, find_program};
use super::domains::Domain;
use super::keeper::Keeper;
use super::mediate::{Inherited, Mediator, Parts, Protected, Turns};
use super::paths::Found;
use super::sandbox::{Order, Ready};
use super::standstill::{self, Standstill};
use super::sys::{self, Listener};
use super::view::{Commands, GitSettings, Root, SUPERVISOR_SOCKET, View};
use super::{Channel, Kernel, Step, network, terminal};
use crate::{Ending, Error, Event, OutsideTargets, Plan};

/// The three streams, the lock and the supervisor's state.
const DESCRIPTORS_BEFORE_CGROUPS: usize = 5;

/// Init's whole life.
pub fn run(control: &Channel, keeper: &Keeper) -> u8 {
    let ending = match start(control, keeper) {
        Ok(Start::Running(mut init)) => {
            let ending = init.serve();
            sys::signal_everyone(Signal::KILL);
            while retry_on_intr(|| process::wait(WaitOptions::empty())).is_ok() {}
            init.mediator.finish();
            ending
        }
        Ok(Start::Over(ending)) => ending,
        Err(error) => {
            let _ = control.send(&Ready::Err(error), &[]);
            return 1;
        }
    };
    let _ = control.send(&Event::Ended(ending), &[]);
    0
}

enum Start<'a> {
    Running(Box<Init<'a>>),
    /// The sandbox was built, and has no program to run.
    Over(Ending),
}

struct Init<'a> {
    control: &'a Channel,
    listener: Arc<Listener>,
    children: OwnedFd,
    command: Command,
    mediator: Mediator<'a>,
    standstill: Standstill,
}

fn start<'a>(control: &'a Channel, keeper: &'a Keeper) -> Result<Start<'a>, Error> {
    process::set_parent_process_death_signal(Some(Signal::KILL)).step("follow the keeper")?;
    let root = Root::stage()?;

    // All of the above ran while the supervisor was issuing the lease.
    let ((mut plan, git, outside), mut streams) =
        control.receive::<(Plan, GitSettings, OutsideTargets)>().step("read the plan")?;
    let cgroups = streams.split_off(streams.len().min(DESCRIPTORS_BEFORE_CGROUPS));
    let stat = streams.pop().ok_or("too many open files").step("watch the supervisor")?;
    let standstill = Standstill::new(stat.into());
    let turns = Turns::new(streams.pop().ok_or("too many open files").step("take the lock")?);
    keeper.end_at(plan.expires_at).step("set the deadline")?;
    let kernel = Kernel::detect(plan.landlock_cap);
    kernel.require_landlock()?;
    let grant = Grant::new(plan.manifest.clone(), plan.policy.clone(), plan.place.clone());
    let mut commands = Commands::resolve(&grant, &plan, &git);
    let view = View::new(&grant, &plan, &commands)?;
    commands.note_absent_arguments(&plan, &view);
    let protected = Protected::new(&grant, &view, outside);
    let libraries = root.enter(&view, &plan, &git)?;
    let sockets = keeper.join_network()?;
    let supervisor = UnixListener::bind(SUPERVISOR_SOCKET).step("listen for the supervisor")?;

    let launch = &mut plan.launch;
    launch.environment.extend(view.environment().into_iter().chain(commands.environment()));
    // No link is followed, since those in `/proc` lead to init's own descriptors.
    let enter = |directory| Found::at(directory).and_then(|found| process::fchdir(found.handle));
    if !view.is_shown(&launch.directory) || enter(&launch.directory).is_err() {
        launch.directory.clone_from(&grant.place().workspace);
        process::chdir(&launch.directory).step("enter the workspace")?;
    }
    launch.environment.insert("PWD".into(), launch.directory.clone().into());
    let terminal = launch.terminal.then(|| terminal::replace(&mut streams)).transpose()?;
    let streams = streams.into_iter().map(Stream::new).collect::<Result<Vec<_>, _>>()?;

    let command_domain = Domain::of_command(&kernel, &view)?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).step("close init's memory")?;
    keep_only(CapabilitySet::SYS_PTRACE)?;
    Domain::of_init(&kernel, &view, &streams)?.enter()?;
    let children = sys::child_signals().step("watch for children")?;

    // The supervisor makes ready while the command is being confined.
    let sockets = sockets.descriptors().into_iter().chain([supervisor.as_fd()]);
    let attached: Vec<_> = sockets.chain(terminal.as_ref().map(AsFd::as_fd)).collect();
    let notices = [commands.notices(), view.notices()].concat();
    let ready = Ready::Ok((notices, plan.launch.environment.clone()));
    control.send(&ready, &attached).step("greet the supervisor")?;

    let Some(program) = find_program(&plan.launch) else {
        return Ok(Start::Over(missing(&grant, &plan, control)));
    };
    let inherited = Inherited::new(&streams);
    let (command, listener) =
        match Command::spawn(&program, &plan.launch, streams, cgroups, command_domain, &kernel) {
            Ok(spawned) => spawned,
            Err(error) => return Ok(Start::Over(Ending::NotConfined(error))),
        };

    let listener = Arc::new(listener);
    let parts = Parts { grant, view, protected, commands, keeper, libraries, inherited, turns };
    let mediator = Mediator::new(parts, listener.clone(), control, &plan);
    Ok(Start::Running(Box::new(Init {
        control,
        listener,
        children,
        command,
        mediator,
        standstill,
    })))
}

/// A command that is not granted may be out of sight too, and then the denial says more.
fn missing(grant: &Grant, plan: &Plan, control: &Channel) -> Ending {
    let name = plan.launch.arguments.first().map(|name| name.to_string_lossy());
    let action = Action::command(&name.unwrap_or_default());
    match grant.decide(&action) {
        Verdict::Deny(denial) => {
            let _ = control.send(&Event::Denied(action, denial), &[]);
            Ending::Refused
        }
        _ => Ending::NotFound,
    }
}

/// Gives up every other capability. With no new privileges, not even root regains one by `execve`.
pub fn keep_only(kept: CapabilitySet) -> Result<(), Error> {
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    rustix::thread::set_no_new_privs(true)
        .and_then(|()| rustix::thread::set_capabilities(None, sets))
        .step("drop capabilities")
}

impl Init<'_> {
    fn serve(&mut self) -> Ending {
        let interval = Timespec::try_from(standstill::INTERVAL).ok();
        loop {
            self.standstill.hold_if_due();
            let calls = if self.mediator.is_busy() { PollFlags::empty() } else { PollFlags::IN };
            let mut ready = [
                PollFd::new(&*self.listener, calls),
                PollFd::new(self.control, PollFlags::IN),
                PollFd::new(&self.children, PollFlags::IN),
            ];
            if retry_on_intr(|| poll(&mut ready, interval.as_ref())).is_err() {
                return Ending::Killed;
            }
            let [call, order, child] = ready.map(|fd| fd.revents());
            // The kernel does not say when a waiting thread dies, so that is looked for.
            self.mediator.drop_abandoned();
            if call.contains(PollFlags::IN)
                && let Ok(notification) = self.listener.receive()
            {
                self.mediator.handle(notification);
            }
            if !order.is_empty() {
                match self.control.receive() {
                    Ok((order, attached)) => self.obey(&order, attached),
                    Err(_) => return Ending::Killed,
                }
            }
            if !child.is_empty()
                && let Some(ending) = self.reap()
            {
                return ending;
            }
        }
    }

    fn obey(&mut self, order: &Order, attached: Vec<OwnedFd>) {
        match *order {
            Order::Answer { exec, allowed } => self.mediator.settle(exec, allowed),
            Order::SendSockets => {
                attached
                    .into_iter()
                    .for_each(|to| network::send_sockets(&Channel::end_of_pair(to)));
            }
            Order::Signal(number) => match Signal::from_named_raw(number) {
                Some(signal @ (Signal::STOP | Signal::CONT)) => sys::signal_everyone(signal),
                Some(signal) => {
                    // An interactive shell may have moved to a group of its own.
                    let group = process::getpgid(Some(self.command.pid)).ok();
                    let _ = match group.filter(|group| !group.is_init()) {
                        Some(group) => process::kill_process_group(group, signal),
                        None => process::kill_process(self.command.pid, signal),
                    };
                }
                None => {}
            },
        }
    }

    /// Collects every child that has ended, orphans included, and says if the command is one.
    fn reap(&mut self) -> Option<Ending> {
        let _ = rustix::io::read(&self.children, &mut [0; 1024]);
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        while let Ok(Some((pid, status))) = process::wait(options) {
            if pid != self.command.pid {
                continue;
            }
            if let Some(signal) = status.terminating_signal() {
                return Some(Ending::Signalled(signal as u8));
            }
            if let Some(code) = status.exit_status() {
                let failure = self.command.failure(self.mediator.denied_a_program());
                return Some(failure.unwrap_or(Ending::Exited(code as u8)));
            }
            let _ = self.control.send(&Event::Stopped, &[]);
        }
        None
    }
}
