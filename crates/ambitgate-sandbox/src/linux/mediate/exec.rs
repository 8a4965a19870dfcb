//! `execve`: the command governor.
//!
//! Every mount is `noexec`. A file is mounted over itself without that flag only once the lease
//! has allowed it and the supervisor has recorded that. The kernel then performs the call, so a
//! path that is swapped after the check reaches only files that were allowed before.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ambitgate_core::lease::{Action, ActionKind, CommandName, Reason, Verdict};
use parking_lot::Mutex;
use rustix::fs::{Access, AtFlags, StatVfsMountFlags, accessat, fstatvfs};
use rustix::io::{Errno, Result};
use serde_json::{Value, json};

use super::call::{Address, Name, Vectors};
use super::caller::{Process, Tracee};
use super::identify::{Candidate, Identity, identify};
use super::locate::{Located, absolute, locate, locate_path, written};
use super::program::{Needs, needs};
use super::{Mediator, Reply};
use crate::linux::paths::{Found, is_executable, read_link};
use crate::linux::view::Area;
use crate::{Event, Exec, Invocation, Use};

/// The kernel's own limit on scripts that name scripts.
const MAX_INTERPRETERS: usize = 4;
/// Programs that wait for the supervisor at once. More calls wait in the kernel, unread.
const MAX_PENDING: usize = 96;
/// Of those, the ones that wait for a person. More are refused.
const MAX_APPROVALS: usize = 32;
/// Bytes of arguments. A person cannot be said to have read more.
const MAX_APPROVAL_BYTES: usize = 128 << 10;
/// Bytes of arguments that rules are matched against.
const MAX_ARGUMENT_BYTES: usize = 512 << 10;
/// Bytes of variables, of which a person sees only those that were changed.
const MAX_ENVIRONMENT: usize = 512 << 10;

#[derive(Debug, Default)]
pub struct Execs {
    state: Mutex<State>,
    /// The size of `pending`, which every call looks at.
    count: AtomicUsize,
}

#[derive(Debug, Default)]
struct State {
    pending: HashMap<u64, Pending>,
    /// Those that are allowed, and wait for a turn to be mounted.
    allowed: Vec<Pending>,
    approved: Vec<Approved>,
    /// Uses that were not approved. A search of the `PATH` goes on to the next directory, and must
    /// not ask the person again.
    rejected: Vec<(Approved, Invocation)>,
    /// Whether the supervisor has refused any.
    refused: bool,
}

/// A call that waits for the supervisor.
#[derive(Debug)]
struct Pending {
    caller: Tracee,
    /// The program, its interpreters and its loader, less those that are mounted for good.
    files: Vec<(PathBuf, Found)>,
    /// What is still to be recorded, last first. The last is being asked now.
    asks: Vec<Ask>,
}

#[derive(Debug)]
struct Ask {
    action: Action,
    to_approve: Option<Invocation>,
    argv: Option<Vec<OsString>>,
    /// Set if the decision also covers the command's own helpers.
    process: Option<Approved>,
}

/// A process that a person or a rule let run a command.
#[derive(Debug, Clone, PartialEq)]
struct Approved {
    process: u32,
    started: u64,
    command: Action,
}

impl Mediator<'_> {
    pub fn denied_a_program(&self) -> bool {
        self.rules.reporter.has_denied(ActionKind::Command) || self.execs.state.lock().refused
    }

    /// Lets go of each call whose process has died while it waited for a person, and starts those
    /// that waited for a turn. Returns whether any still does.
    pub(super) fn watch_execs(&self) -> bool {
        let is_abandoned = |id: &u64, pending: &mut Pending| {
            pending.awaits_approval() && !self.listener.is_waiting(*id)
        };
        let (abandoned, allowed) = self.execs.change(|state| {
            (
                Vec::from_iter(state.pending.extract_if(is_abandoned)),
                std::mem::take(&mut state.allowed),
            )
        });
        for (id, _) in abandoned {
            self.rules.reporter.send(&Event::Abandoned(id));
        }
        for pending in allowed {
            self.reply(pending.caller, self.proceed(pending));
        }
        !self.execs.state.lock().allowed.is_empty()
    }

    /// Takes the supervisor's answer to an [`Event::Exec`].
    pub fn settle(&self, id: u64, allowed: bool) {
        let Some(mut pending) = self.execs.change(|state| state.pending.remove(&id)) else {
            return;
        };
        if !allowed {
            self.execs.state.lock().note_refusal(pending.asks.pop());
            return self.reply(pending.caller, Err(Errno::ACCESS));
        }
        if let Some(Ask { process: Some(approved), .. }) = pending.asks.pop() {
            let known = &mut self.execs.state.lock().approved;
            known.retain(Approved::is_alive);
            known.push(approved);
        }
        self.reply(pending.caller, self.proceed(pending));
    }

    pub(super) fn exec(&self, caller: Tracee, name: Name, vectors: Vectors) -> Result<Reply> {
        let mut invoked = written(caller, name)?;
        let mut located = match &invoked {
            Some(path) => locate_path(caller, path, name.follow)?,
            None => locate(caller, Name { path: None, ..name })?,
        };
        let mut pending = Pending { caller, files: Vec::new(), asks: Vec::new() };
        loop {
            let (path, found) = runnable(located)?;
            let is_interpreter = !pending.files.is_empty();
            let invoked_as = invoked.as_deref().unwrap_or(&path);
            let file = Candidate { invoked_as, path: &path, found: &found, is_interpreter };
            let action = match identify(&file, &self.commands, &self.rules) {
                Identity::Free => None,
                Identity::Action(action) => Some(action),
                Identity::PartOf(command) => self.uncovered(caller, command, vectors),
                Identity::Refused(action, denial) => {
                    return Err(self.rules.reporter.deny(action, denial));
                }
            };
            if let Some(action) = action {
                pending.asks.insert(0, self.ask(caller, action, vectors, is_interpreter)?);
            }
            self.rules.used(&path, Use::Read);
            let needs = needs(&found);
            pending.files.push((path, found));
            match needs {
                Needs::Interpreter(_) if pending.files.len() > MAX_INTERPRETERS => {
                    return Err(Errno::LOOP);
                }
                Needs::Interpreter(path) => {
                    let path = absolute(caller, libc::AT_FDCWD, path)?;
                    located = locate_path(caller, &path, true)?;
                    invoked = Some(path);
                }
                Needs::Loader(path) => {
                    pending.files.push(self.loader(caller, path)?);
                    break;
                }
                Needs::Nothing => break,
            }
        }
        pending.files.retain(|(path, found)| {
            self.rules.view.area(path) != Area::Programs || is_noexec(found) != Ok(false)
        });
        self.proceed(pending)
    }

    /// Shells and compilers look for programs with `access`, to which a `noexec` mount says no.
    pub(super) fn access(&self, caller: Tracee, name: Name, mode: u32) -> Result<Reply> {
        match locate(caller, name)? {
            Located { found: None, .. } => Err(Errno::NOENT),
            Located { path, found: Some(found), detached: false, .. }
                if is_executable(&found.stat) =>
            {
                let (inside, mode) =
                    (path.strip_prefix("/").unwrap_or(&path), Access::from_bits_retain(mode));
                accessat(&self.libraries, inside, mode, AtFlags::empty()).map(|()| Reply::Done)
            }
            _ => Ok(Reply::Pass),
        }
    }

    /// Asks the supervisor about the next action or, when none is left, lets the call go on.
    fn proceed(&self, pending: Pending) -> Result<Reply> {
        if let Some(ask @ Ask { action, to_approve, argv, .. }) = pending.asks.last() {
            if self.execs.state.lock().has_rejected(ask) {
                return Err(Errno::ACCESS);
            }
            let (action, to_approve, argv) = (action.clone(), to_approve.clone(), argv.clone());
            let exec = Exec { id: pending.caller.call, action, to_approve, argv };
            // The answer may come to another thread at once.
            if !self.execs.change(|state| state.admit(pending)) {
                return Err(self.rules.reporter.deny(exec.action, Reason::CannotBeChecked.into()));
            }
            self.rules.reporter.send(&Event::Exec(exec));
            return Ok(Reply::Later);
        }
        if pending.files.is_empty() {
            return Ok(Reply::Pass);
        }
        let Some(_turn) = self.turns.take_own_within(Duration::from_millis(1)) else {
            self.execs.state.lock().allowed.push(pending);
            self.workers.ring();
            return Ok(Reply::Later);
        };
        for (path, found) in pending.files {
            // Another call may have had it mounted, or replaced it, while this one waited.
            let current = Found::at(&path)?;
            if current.id() != found.id() {
                return Err(Errno::TXTBSY);
            }
            if is_noexec(&current)? {
                self.keeper.make_executable(current.handle.as_fd()).map_err(|_| Errno::ACCESS)?;
                if self.rules.view.area(&path) != Area::Programs {
                    self.mounted.lock().insert(path);
                }
            }
        }
        Ok(Reply::Pass)
    }

    /// The command that a helper is part of, if this use of it needs a decision of its own.
    fn uncovered(&self, caller: Tracee, command: CommandName, vectors: Vectors) -> Option<Action> {
        let grant = &self.rules.grant;
        let needs_approval = grant.needs_approval(&command);
        let action = Action::Command(command);
        let is_own = || self.execs.descends_from(caller, &action);
        let rules_object = grant.policy().has_rules(&action) && {
            let argv = read_strings(caller, vectors.arguments, MAX_ARGUMENT_BYTES);
            let matched =
                grant.policy().match_call(&action, argv.ok().as_deref().map(input).as_ref());
            match grant.apply_rules(&action, Verdict::Allow, matched.as_ref()) {
                Verdict::Allow => false,
                // No list of rules names all that `git fetch` starts.
                Verdict::Deny(denial) if denial.code == Reason::NoRuleMatches => !is_own(),
                _ => true,
            }
        };
        (rules_object || needs_approval && !is_own()).then_some(action)
    }

    fn ask(
        &self,
        caller: Tracee,
        action: Action,
        vectors: Vectors,
        is_interpreter: bool,
    ) -> Result<Ask> {
        let has_rules = self.rules.grant.policy().has_rules(&action);
        let mut verdict = match self.rules.grant.decide(&action) {
            Verdict::Deny(denial) => return Err(self.rules.reporter.deny(action, denial)),
            Verdict::Allow if !has_rules => {
                return Ok(Ask { action, to_approve: None, argv: None, process: None });
            }
            verdict => verdict,
        };
        let process = caller.process_id()?;
        let started = Process::of(process)?.started;
        let process = Some(Approved { process, started, command: action.clone() });
        let Ok(mut arguments) = read_strings(caller, vectors.arguments, MAX_ARGUMENT_BYTES) else {
            return Err(self.rules.reporter.deny(action, Reason::CannotBeChecked.into()));
        };
        if has_rules {
            // The kernel makes the script its interpreter's first argument.
            arguments.splice(..0, is_interpreter.then(|| "#!".into()));
            verdict = self.rules.grant.decide_call(&action, &input(&arguments));
        }
        // A denial by a rule goes to the supervisor too, whose record names the rule.
        if verdict != Verdict::ApprovalRequired {
            return Ok(Ask { action, to_approve: None, argv: Some(arguments), process });
        }
        let bytes: usize = arguments.iter().map(|argument| argument.len() + 1).sum();
        let directory = read_link(&caller.link_to(libc::AT_FDCWD))?.unwrap_or_default().into();
        match read_strings(caller, vectors.environment, MAX_ENVIRONMENT) {
            Ok(environment) if bytes <= MAX_APPROVAL_BYTES => {
                let to_approve = Some(Invocation { arguments, environment, directory });
                Ok(Ask { action, to_approve, argv: None, process })
            }
            _ => Err(self.rules.reporter.deny(action, Reason::CannotBeChecked.into())),
        }
    }

    /// A program names its own loader, so only the system's is made executable for it.
    fn loader(&self, caller: Tracee, path: PathBuf) -> Result<(PathBuf, Found)> {
        let (path, found) =
            runnable(locate_path(caller, &absolute(caller, libc::AT_FDCWD, path)?, true)?)?;
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let is_loader = name.starts_with(b"ld-") && name.windows(3).any(|part| part == b".so");
        if (is_loader || name == b"libc.so") && self.rules.view.area(&path) == Area::Programs {
            return Ok((path, found));
        }
        Err(Errno::ACCESS)
    }
}

impl Execs {
    /// Whether to leave further calls with the kernel until the supervisor catches up.
    pub fn is_busy(&self) -> bool {
        self.count.load(Ordering::Relaxed) >= MAX_PENDING
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        self.count.store(state.pending.len(), Ordering::Relaxed);
        outcome
    }

    /// Whether the caller is, or was started by, a process that was approved to run `command`.
    fn descends_from(&self, caller: Tracee, command: &Action) -> bool {
        let mut next = caller.process_id().ok();
        while let Some((id, process)) = next.and_then(|id| Some((id, Process::of(id).ok()?))) {
            let is_it = |approved: &Approved| {
                (approved.process, approved.started, &approved.command)
                    == (id, process.started, command)
            };
            if self.state.lock().approved.iter().any(is_it) {
                return true;
            }
            next = Some(process.parent).filter(|parent| *parent > 1);
        }
        false
    }
}

impl State {
    fn note_refusal(&mut self, ask: Option<Ask>) {
        self.refused = true;
        if let Some(Ask { process: Some(process), to_approve: Some(invocation), .. }) = ask {
            self.rejected.retain(|(other, _)| *other != process && other.is_alive());
            self.rejected.push((process, invocation));
        }
    }

    fn has_rejected(&self, ask: &Ask) -> bool {
        let asked = ask.process.as_ref().zip(ask.to_approve.as_ref());
        self.rejected.iter().any(|(process, invocation)| asked == Some((process, invocation)))
    }

    /// False if the call would wait for a person, and too many do.
    fn admit(&mut self, call: Pending) -> bool {
        let waiting = self.pending.values().filter(|it| it.awaits_approval());
        let has_room = !call.awaits_approval() || waiting.count() < MAX_APPROVALS;
        self.pending.extend(has_room.then_some((call.caller.call, call)));
        has_room
    }
}

impl Pending {
    fn awaits_approval(&self) -> bool {
        self.asks.iter().any(|ask| ask.to_approve.is_some())
    }
}

impl Approved {
    fn is_alive(&self) -> bool {
        Process::of(self.process).is_ok_and(|process| process.started == self.started)
    }
}

fn is_noexec(file: &Found) -> Result<bool> {
    Ok(fstatvfs(&file.handle)?.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// A command line as the rules take it.
fn input(argv: &[OsString]) -> Value {
    json!({"argv": Vec::from_iter(argv.iter().map(|word| word.to_str()))})
}

/// What the kernel would refuse to run is no matter for the lease.
fn runnable(located: Located) -> Result<(PathBuf, Found)> {
    let found = located.found.ok_or(Errno::NOENT)?;
    let is_program = is_executable(&found.stat);
    if is_program && !located.detached { Ok((located.path, found)) } else { Err(Errno::ACCESS) }
}

/// A list of strings, of at most `room` bytes. The kernel takes a null list for an empty one.
fn read_strings(caller: Tracee, mut at: Address, mut room: usize) -> Result<Vec<OsString>> {
    let mut strings = Vec::new();
    while at != 0 {
        let mut pointer = [0; 8];
        caller.read(at, &mut pointer)?;
        let string = match Address::from_ne_bytes(pointer) {
            0 => break,
            address => caller.string(address, room)?,
        };
        room = room.checked_sub(string.len() + 1).ok_or(Errno::TOOBIG)?;
        strings.push(string);
        at = at.wrapping_add(8);
    }
    Ok(strings)
}
