//! PID 1 of a sandbox: it builds the view, starts the command and serves it until it ends.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Scope};

use ambitgate_core::lease::{Action, Grant, Verdict};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::command::{Command, Stream, find_program};
use super::domains::Domain;
use super::keeper::Keeper;
use super::mediate::{Inherited, Mediator, NameFiles, Parts, Protected, Rules, Turns, Workers};
use super::outlets::{Copying, Outlets};
use super::paths::Found;
use super::sandbox::{Order, Ready};
use super::standstill::{self, Standstill};
use super::sys;
use super::view::{Commands, GitSettings, Root, SUPERVISOR_SOCKET, View};
use super::{Channel, Kernel, Step, filter, network, terminal};
use crate::{Ending, Error, Event, OutsideTargets, Plan, ReadMode};

/// The three streams, the lock and the supervisor's state.
const DESCRIPTORS_BEFORE_CGROUPS: usize = 5;
/// How long the end of a run waits for something that may never come.
const GRACE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Init's whole life.
pub fn run(control: &Channel, keeper: &Keeper) -> u8 {
    let end = |ending| {
        let _ = control.send(&Event::Ended(ending), &[]);
        0
    };
    match start(control, keeper) {
        // The workers never end, so the scope cannot.
        Ok(Start::Running(init, mut standstill)) => thread::scope(|scope| {
            let ending = init.serve(scope, &mut standstill);
            init.kill_all();
            let ending = init.pass_on_output(ending);
            init.mediator.finish();
            sys::exit(end(ending))
        }),
        Ok(Start::Over(ending)) => end(ending),
        Err(error) => {
            let _ = control.send(&Ready::Err(error), &[]);
            1
        }
    }
}

enum Start<'a> {
    Running(Box<Init<'a>>, Standstill),
    /// The sandbox was built, and has no program to run.
    Over(Ending),
}

struct Init<'a> {
    control: &'a Channel,
    keeper: &'a Keeper,
    children: OwnedFd,
    command: Command,
    mediator: Mediator<'a>,
    output: Copying,
    read_mode: ReadMode,
    was_asked_to_end: AtomicBool,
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
    let turns = streams.pop().ok_or(Errno::MFILE).and_then(Turns::new).step("take the lock")?;
    keeper.end_at(plan.expires_at).step("set the deadline")?;
    let kernel = Kernel::detect(plan.landlock_cap);
    kernel.require_landlock()?;
    let grant = Grant::new(plan.manifest.clone(), plan.policy.clone(), plan.place.clone());
    let mut commands = Commands::resolve(&grant, &plan, &git);
    let view = View::new(&grant, &plan, &commands)?;
    commands.note_absent_arguments(&plan, &view);
    let may_be_installed = commands.may_have_program(&plan);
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
    let mut streams = streams.into_iter().map(Stream::new).collect::<Result<Vec<_>, _>>()?;

    let (rules, name_files) =
        (Rules::new(grant, view, protected, control, &plan), NameFiles::default());
    let (grant, view) = (&rules.grant, &rules.view);
    let mut read_mode = rules.read_mode(&commands, &Inherited::new(&streams));
    if read_mode == ReadMode::Direct
        && let Err(error) = name_files.mount(grant, keeper)
    {
        let reason = format!("/etc/hosts or /etc/resolv.conf cannot be covered: {error}");
        read_mode = ReadMode::Directories { reason };
    }
    let outlets = match read_mode {
        ReadMode::Direct => Outlets::insert(&mut streams)?,
        _ => Outlets::default(),
    };
    let command_domain = Domain::of_command(&kernel, view)?.reading(&read_mode, view, &streams)?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).step("close init's memory")?;
    keep_only(CapabilitySet::SYS_PTRACE)?;
    Domain::of_init(&kernel, view, &streams)?.enter()?;
    let children = sys::child_signals().step("watch for children")?;
    let workers = Workers::new().step("watch for calls")?;

    // The supervisor makes ready while the command is being confined.
    let sockets = sockets.descriptors().into_iter().chain([supervisor.as_fd()]);
    let attached: Vec<_> = sockets.chain(terminal.as_ref().map(AsFd::as_fd)).collect();
    let notices = [commands.notices(), view.notices()].concat();
    let ready = Ready::Ok((notices, plan.launch.environment.clone(), read_mode.clone()));
    control.send(&ready, &attached).step("greet the supervisor")?;

    let Some(program) = find_program(&plan.launch) else {
        let ending = may_be_installed.then(|| missing(grant, &plan, control));
        return Ok(Start::Over(ending.unwrap_or(Ending::NotFound)));
    };
    let (inherited, filter) = (Inherited::new(&streams), filter::compile(&kernel, &read_mode));
    let spawned = Command::spawn(&program, &plan.launch, streams, cgroups, command_domain, &filter);
    // Threads come only after the fork.
    sys::expect_interrupts();
    let ((command, listener), output) = match spawned.and_then(|it| Ok((it, outlets.start()?))) {
        Ok(spawned) => spawned,
        Err(error) => return Ok(Start::Over(Ending::NotConfined(error))),
    };
    // Each call that waits holds descriptors here.
    let most = process::getrlimit(Resource::Nofile).maximum;
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let parts = Parts { rules, commands, keeper, libraries, inherited, name_files, turns, workers };
    let mediator = Mediator::new(parts, listener, &kernel);
    let was_asked_to_end = false.into();
    let init =
        Init { control, keeper, children, command, mediator, output, read_mode, was_asked_to_end };
    Ok(Start::Running(Box::new(init), standstill))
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

fn asks_to_end(signal: i32) -> bool {
    [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM].map(Signal::as_raw).contains(&signal)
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
    /// Init's first thread performs no call, so that nothing on a disk can keep it from a signal.
    fn serve<'s>(&'s self, scope: &'s Scope<'s, '_>, standstill: &mut Standstill) -> Ending {
        let workers = &self.mediator.workers;
        if !self.mediator.add_worker(scope) {
            return Ending::NotStarted("the sandbox cannot start a thread".into());
        }
        self.mediator.prepare();
        loop {
            if standstill.hold_if_due(workers) && self.read_mode == ReadMode::Direct {
                NameFiles::remount(self.keeper);
            }
            let soon = self.mediator.watch(scope).unwrap_or(standstill::INTERVAL);
            let wait = Timespec::try_from(soon.min(standstill::INTERVAL)).ok();
            let mut ready = [self.control.as_fd(), self.children.as_fd(), workers.bell()]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            if retry_on_intr(|| poll(&mut ready, wait.as_ref())).is_err() {
                return Ending::Killed;
            }
            let [order, child, _] = ready.map(|fd| fd.revents());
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

    /// A process that waits behind a worker on a hung mount cannot die before init does.
    fn kill_all(&self) {
        sys::signal_everyone(Signal::KILL);
        while let Ok(ended) = process::wait(WaitOptions::NOHANG) {
            if ended.is_none() {
                if poll(&mut [PollFd::new(&self.children, PollFlags::IN)], Some(&GRACE)) == Ok(0) {
                    return;
                }
                let _ = rustix::io::read(&self.children, &mut [0; 1024]);
            }
        }
    }

    /// Waits for the output's reader. A signal ends that, as it would have ended the writer.
    fn pass_on_output(&self, ending: Ending) -> Ending {
        let wait = self.was_asked_to_end.load(Relaxed).then_some(GRACE);
        self.output.finish();
        loop {
            let mut ready = [self.output.as_fd(), self.control.as_fd()]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let _ = retry_on_intr(|| poll(&mut ready, wait.as_ref()));
            if ready.map(|fd| fd.revents().is_empty()) != [true, false] {
                return ending;
            }
            match self.control.receive() {
                Ok((Order::Signal(number), _)) if asks_to_end(number) => {
                    return Ending::Signalled(number as u8);
                }
                Ok(_) => {}
                Err(_) => return Ending::Killed,
            }
        }
    }

    fn obey(&self, order: &Order, attached: Vec<OwnedFd>) {
        if matches!(*order, Order::Signal(number) if asks_to_end(number)) {
            self.was_asked_to_end.store(true, Relaxed);
        }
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
    fn reap(&self) -> Option<Ending> {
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
