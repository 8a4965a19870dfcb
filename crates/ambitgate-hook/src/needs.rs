//! What a tool call needs of its lease, and the checks that ask for it.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use ambitgate::check::{Check, Subject};
use ambitgate::lease::{Access, Action, ActionKind, Reason, Verdict};
use ambitgate::{Digest, Result};

use super::Lease;
use super::git::{self, Query};
use super::protect::Protection;
use super::search::Search;
use super::shell::wildcards;

/// Paths here lead to other places for another process, so they are judged as they are spelled.
const PER_PROCESS: [&str; 5] = ["/proc", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

/// Every path is absolute, and may have links and `..` in it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Need {
    Host(String),
    /// A program by its name, or by its path.
    Command(String),
    /// A builtin that runs nothing. It counts only if the lease denies it or wants an approval.
    Builtin(String),
    Read(PathBuf),
    Write(PathBuf),
    /// A program's argument, read as a path. It counts only if that is a file that is denied.
    Mention(Operand),
    /// What a well-known program does to its argument. It counts only if that is protected.
    Change(Verb, Operand),
    /// A search pattern, read as a path. It is an argument, so it is recorded only if it is denied.
    Pattern(PathBuf),
}

/// An argument that names files.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Exact(PathBuf),
    Matches { directory: PathBuf, pattern: String },
}

impl Operand {
    pub fn paths(&self) -> Box<dyn Iterator<Item = PathBuf>> {
        match self {
            Self::Exact(path) => Box::new(std::iter::once(path.clone())),
            Self::Matches { directory, pattern } => {
                Box::new(wildcards::matches(directory, pattern))
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Verb {
    /// Makes or changes the file.
    Write,
    MakeDirectory,
    /// Changes what exists there, and under it.
    Edit,
    Remove,
    /// Removes what is under it and has one of these names, which are globs.
    RemoveNamed(Vec<String>),
    /// Copies, moves or links it to `target`, or into that if `enters` and it is a directory.
    Place {
        target: Operand,
        enters: bool,
        links: bool,
    },
}

impl Need {
    pub fn path(access: Access, path: PathBuf) -> Self {
        match access {
            Access::Read => Self::Read(path),
            Access::Write => Self::Write(path),
        }
    }
}

/// Why a call cannot be judged from its text, in words that tell a model how to put it instead.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Unknowable {
    pub kind: ActionKind,
    pub why: String,
}

impl Unknowable {
    pub fn new(kind: ActionKind, why: impl Into<String>) -> Self {
        Self { kind, why: why.into() }
    }
}

pub(super) struct Needs {
    tool: String,
    arguments_sha256: Digest,
    /// In the order of the call, without repeats.
    pub list: Vec<Need>,
    seen: HashSet<Need>,
    searches: Vec<Search>,
    /// In the order of the call.
    pub git: Vec<Query>,
}

impl Needs {
    pub fn new(tool: String, arguments_sha256: Digest) -> Self {
        let (list, seen, searches, git) = Default::default();
        Self { tool, arguments_sha256, list, seen, searches, git }
    }

    pub fn search(&mut self, search: Search) {
        self.searches.push(search);
    }

    pub fn into_checks(
        self,
        lease: &Lease,
        settings: Option<&Path>,
    ) -> Result<Result<Vec<Check>, Unknowable>> {
        let mut protection = Protection::new(lease, settings);
        let tool = lease.check(ActionKind::Tool, self.tool);
        let mut checks = vec![Check { arguments_sha256: Some(self.arguments_sha256), ..tool }];
        for need in self.list {
            checks.extend(match need {
                Need::Host(target) => Some(lease.check(ActionKind::Host, target)),
                Need::Command(name) if !name.contains('/') => {
                    Some(lease.check(ActionKind::Command, name))
                }
                Need::Command(path) => Some(on_path(lease, ActionKind::Command, path.as_ref())),
                Need::Builtin(name) => builtin(lease, name)?,
                Need::Read(path) => {
                    Some(protection.read(on_path(lease, ActionKind::Read, &path))?)
                }
                Need::Write(path) => {
                    Some(protection.write(on_path(lease, ActionKind::Write, &path))?)
                }
                Need::Mention(operand) => operand
                    .paths()
                    .find_map(|path| mention(lease, &mut protection, &path).transpose())
                    .transpose()?,
                Need::Change(verb, operand) => protection.change(&verb, &operand)?,
                Need::Pattern(path) => {
                    denied(lease, on_path(lease, ActionKind::Read, &path))?.map(|(check, _)| check)
                }
            });
        }
        for search in self.searches {
            let forbidden = search.first_forbidden(lease.grant()?);
            checks.extend(forbidden.map(|file| on_path(lease, ActionKind::Read, &file)));
        }
        if !self.git.is_empty() {
            let files = protection.hook_files()?;
            match git::first_changed(&self.git, &files, protection.changes_ignores()) {
                Ok(file) => checks.extend(file.map(|file| protection.refusal(file))),
                Err(unknowable) => return Ok(Err(unknowable)),
            }
        }
        Ok(Ok(checks))
    }
}

impl Extend<Need> for Needs {
    fn extend<I: IntoIterator<Item = Need>>(&mut self, needs: I) {
        self.list.extend(needs.into_iter().filter(|need| self.seen.insert(need.clone())));
    }
}

/// Links are followed here, since the engine may be on another machine.
fn on_path(lease: &Lease, kind: ActionKind, path: &Path) -> Check {
    let (named, spelled) = (path.to_string_lossy().into(), lexical(path));
    let is_per_process = PER_PROCESS.iter().any(|place| spelled.starts_with(place));
    let resolved = is_per_process.then(|| spelled.to_string_lossy().into());
    let subject = Subject::Path { kind, named, resolved, protected: false };
    Check::of(lease.id, subject.resolved_from(Path::new("/")))
}

fn builtin(lease: &Lease, name: String) -> Result<Option<Check>> {
    let counts = match lease.grant()?.decide(&Action::command(&name)) {
        Verdict::Allow => false,
        Verdict::ApprovalRequired => true,
        Verdict::Deny(denial) => denial.code == Reason::CommandDenied,
    };
    Ok(counts.then(|| lease.check(ActionKind::Command, name)))
}

fn mention(lease: &Lease, protection: &mut Protection, path: &Path) -> Result<Option<Check>> {
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let is_named = |code: &Reason| matches!(code, Reason::PathDenied | Reason::PathProtected);
    let check = protection.read(on_path(lease, ActionKind::Read, path))?;
    Ok(denied(lease, check)?.filter(|(_, code)| is_named(code)).map(|(check, _)| check))
}

/// The check if the grant denies it, and why it does.
fn denied(lease: &Lease, check: Check) -> Result<Option<(Check, Reason)>> {
    let grant = lease.grant()?;
    let verdict = grant.decide(&check.subject.clone().action(Some(grant)));
    Ok(verdict.denial().map(|denial| (check, denial.code)))
}

/// `path` with each `..` taking away the name before it, as a shell's `cd` reads it.
pub(super) fn lexical(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidied, component| {
        match component {
            Component::ParentDir => drop(tidied.pop()),
            _ => tidied.push(component),
        }
        tidied
    })
}
