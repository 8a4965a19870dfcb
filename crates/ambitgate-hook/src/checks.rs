//! The checks that ask for what a tool call needs.

use std::path::Path;

use ambitgate::Result;
use ambitgate::check::{Check, Subject};
use ambitgate::lease::{Action, ActionKind, Reason, Verdict};

use crate::git;
use crate::lease::Lease;
use crate::need::{Need, Uncheckable, lexical};
use crate::needs::Needs;
use crate::protect::Protection;

/// Paths here lead to other places for another process, so they are judged as they are spelled.
const PER_PROCESS: [&str; 5] = ["/proc", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

impl Needs {
    pub fn into_checks(
        self,
        lease: &Lease,
        settings: Option<&Path>,
    ) -> Result<Result<Vec<Check>, Uncheckable>> {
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
                Err(uncheckable) => return Ok(Err(uncheckable)),
            }
        }
        Ok(Ok(checks))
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
