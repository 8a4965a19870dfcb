//! The one matcher. The time of a check follows the length of the request, not of the lists.

mod glob;
mod globs;
mod hosts;
mod paths;
mod programs;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashSet;

pub(super) use glob::is_literal;
pub use glob::{Prefix, escape as escape_glob, expanded_size as glob_size};
pub use globs::{Below, Globs, Position};
pub(super) use hosts::HostSet;
pub use paths::Place;
pub(super) use programs::in_system_directory;

use self::hosts::Hosts;
use super::{
    Access, Action, CommandName, Denial, Entry, Host, List, Manifest, Policy, Reason, Target,
    ToolName, Verdict,
};

/// A granted manifest, ready to be asked. Each list is compiled when it is first needed.
///
/// It knows nothing of expiry, revocation or budgets, and records nothing.
#[derive(Debug)]
pub struct Grant {
    manifest: Manifest,
    policy: Arc<Policy>,
    place: Place,
    compiled: Compiled,
}

#[derive(Debug, Default)]
struct Compiled {
    hosts: OnceLock<Hosts>,
    tools: OnceLock<HashSet<ToolName>>,
    approvals: OnceLock<HashSet<ToolName>>,
    commands: OnceLock<HashSet<CommandName>>,
    denied_commands: OnceLock<HashSet<CommandName>>,
    readable: OnceLock<Globs>,
    writable: OnceLock<Globs>,
    executable: OnceLock<Globs>,
    denied_in_workspace: OnceLock<Globs>,
    denied_in_home: OnceLock<Globs>,
    credential_files: OnceLock<Vec<PathBuf>>,
    secrets: OnceLock<Globs>,
    templates: OnceLock<Globs>,
    unprotected: OnceLock<Globs>,
    runs_any_code: OnceLock<bool>,
    root: OnceLock<Box<Grant>>,
}

impl Grant {
    /// `policy` is the one that the root of the lease's tree was issued under.
    pub fn new(manifest: Manifest, policy: Arc<Policy>, place: Place) -> Self {
        Self { manifest, policy, place, compiled: Compiled::default() }
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn decide(&self, action: &Action) -> Verdict {
        match action {
            Action::Host(target) => self.check_host(target).into(),
            Action::Connect { target, address } => self.check_connection(target, *address).into(),
            Action::Command(name) => self.unless_approval(name, self.check_command(name)),
            Action::Program(path) => self.decide_program(Path::new(path)),
            Action::Tool(name) => self.unless_approval(name, self.check_tool(name)),
            Action::Read(path) => self.check_path(Access::Read, Path::new(path)).into(),
            Action::Write(path) => self.check_path(Access::Write, Path::new(path)).into(),
            Action::Malformed(_) => Verdict::Deny(Reason::MalformedRequest.into()),
        }
    }

    /// As [`decide`](Self::decide), where the caller's disk may have shown that a write would
    /// change a [protected](super::protected) file.
    pub fn decide_with(&self, action: &Action, is_protected: bool) -> Verdict {
        if let Action::Write(path) = action
            && is_protected
            && let Err(denial) = self.check_protected(Path::new(path))
        {
            return Verdict::Deny(denial);
        }
        self.decide(action)
    }

    /// Judges a host and its port by name, so that a denied name is never looked up.
    pub fn check_host(&self, target: &Target) -> Result<(), Denial> {
        self.hosts().check(target)
    }

    /// As [`check_host`](Self::check_host), then judges the address that it resolved to.
    pub fn check_connection(&self, target: &Target, address: IpAddr) -> Result<(), Denial> {
        self.check_host(target)?;
        self.hosts().check_address(&target.host, address.to_canonical())
    }

    /// The address to use without asking DNS: the host's own, or the one the policy vouches for.
    pub fn known_address(&self, host: &Host) -> Option<IpAddr> {
        self.hosts().known_address(host)
    }

    /// Whether the tool is granted, with or without an approval.
    pub fn grants_tool(&self, name: &str) -> bool {
        set(&self.compiled.tools, &self.manifest.allow.tools).contains(name)
    }

    /// Whether a tool or command of this name waits for a person.
    pub fn needs_approval(&self, name: &str) -> bool {
        set(&self.compiled.approvals, &self.manifest.approvals).contains(name)
    }

    /// The commands that are allowed and not denied, in the manifest's order.
    pub fn commands(&self) -> impl Iterator<Item = &CommandName> {
        self.manifest.allow.commands.iter().filter(|name| self.check_not_denied(name).is_ok())
    }

    /// Whether the denial is the root policy's own, so that no manifest alone can lift it.
    pub fn is_beyond_policy(&self, action: &Action, denial: &Denial) -> bool {
        let root = || {
            self.compiled.root.get_or_init(|| {
                Self::new(self.policy.as_parent(), self.policy.clone(), self.place.clone()).into()
            })
        };
        let Some(Entry { list, value }) = &denial.would_allow else {
            return denial.code == Reason::CommandDenied
                && root().decide(action).denial() == Some(denial);
        };
        match list {
            // A rule may need a tool for another kind of action.
            List::Tools => !root().grants_tool(value),
            List::Hosts => root().decide(&Action::host(value)).denial().is_some(),
            _ => root().decide(action).denial().is_some(),
        }
    }

    /// The denial in words. A manifest may have the entry that it names, and still not get it.
    pub fn explain(&self, action: &Action, denial: &Denial) -> String {
        let is_a_manifests =
            denial.would_allow.as_ref().is_some_and(|it| !it.list.is_policy_only());
        match is_a_manifests && self.is_beyond_policy(action, denial) {
            true => format!("{denial}, and the root policy must allow it first"),
            false => denial.to_string(),
        }
    }

    fn hosts(&self) -> &Hosts {
        self.compiled.hosts.get_or_init(|| Hosts::new(&self.manifest, &self.policy))
    }

    fn unless_approval(&self, name: &str, granted: Result<(), Denial>) -> Verdict {
        match granted {
            Ok(()) if self.needs_approval(name) => Verdict::ApprovalRequired,
            granted => granted.into(),
        }
    }

    fn check_tool(&self, name: &str) -> Result<(), Denial> {
        if !self.grants_tool(name) {
            return Err(Denial::lacking(Reason::ToolNotGranted, List::Tools, name));
        }
        Ok(())
    }

    fn check_command(&self, name: &str) -> Result<(), Denial> {
        self.check_not_denied(name)?;
        if !set(&self.compiled.commands, &self.manifest.allow.commands).contains(name) {
            return Err(Denial::lacking(Reason::CommandNotGranted, List::Commands, name));
        }
        Ok(())
    }

    fn check_not_denied(&self, name: &str) -> Result<(), Denial> {
        if set(&self.compiled.denied_commands, &self.manifest.deny.commands).contains(name) {
            return Err(Denial::by(Reason::CommandDenied, List::DenyCommands, name));
        }
        Ok(())
    }
}

fn set<'a, T: Clone + Eq + std::hash::Hash>(
    compiled: &'a OnceLock<HashSet<T>>,
    entries: &[T],
) -> &'a HashSet<T> {
    compiled.get_or_init(|| entries.iter().cloned().collect())
}
