//! The checks that ask for what a tool call needs.

use std::env;
use std::path::{Path, PathBuf};

use ambitgate::Digest;
use ambitgate::approval::Arguments;
use ambitgate::check::{Check, Subject};
use ambitgate::lease::{Access, Action, ActionKind, Reason, Verdict};
use ambitgate_core::json;
use serde_json::{Value, json};

use crate::call::ToolCall;
use crate::git;
use crate::lease::Lease;
use crate::need::{Need, Uncheckable, lexical};
use crate::needs::Needs;
use crate::own_files::is_temporary;
use crate::protect::Protection;

/// Paths here lead to other places for another process, so they are judged as they are spelled.
const PER_PROCESS: [&str; 5] = ["/proc", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

pub(super) struct Checks<'a> {
    call: &'a ToolCall,
    lease: &'a Lease<'a>,
    protection: Protection<'a>,
    pub list: Vec<Check>,
    /// How else to put each search that would open a forbidden file.
    pub hints: Vec<String>,
}

impl<'a> Checks<'a> {
    pub fn of(call: &'a ToolCall, lease: &'a Lease<'a>) -> Result<Self, Uncheckable> {
        let protection = Protection::new(lease, call.agent, call.settings.as_deref());
        let mut checks = Self { call, lease, protection, list: Vec::new(), hints: Vec::new() };
        let tool = lease.check(ActionKind::Tool, call.tool(&lease.grant.manifest().allow.tools)?);
        let mut tool = checks.with_input(tool, || call.tool_input.clone());
        if tool.arguments.is_none() {
            tool.arguments_sha256 = Some(Digest::of(json::canonical(&call.tool_input)));
        }
        checks.list.push(tool);
        match call.needs(lease.is_enforced || lease.grant.runs_any_code()) {
            Ok(needs) if lease.is_enforced && needs.is_line => checks.add_unseen(needs),
            Ok(needs) => checks.add(needs)?,
            Err(it) if lease.is_enforced && it.kind == ActionKind::Command => {}
            Err(uncheckable) => return Err(uncheckable),
        }
        Ok(checks)
    }

    fn add(&mut self, needs: Needs) -> Result<(), Uncheckable> {
        for need in needs.list {
            let check = match need {
                Need::Fetch { target, path } => {
                    let check = self.lease.check(ActionKind::Host, target);
                    Some(self.with_input(check, || json!({"method": "GET", "path": path})))
                }
                Need::Command { program, argv } => {
                    let check = self.program(&program, &needs.activated);
                    Some(self.with_input(check, || json!({"argv": argv})))
                }
                Need::Maybe { program, argv } => {
                    let check = self.lease.check(ActionKind::Command, program);
                    let check = self.with_input(check, || json!({"argv": argv}));
                    (check.arguments.is_some() && self.reason(&check).is_none()).then_some(check)
                }
                Need::Builtin(name) => self.builtin(name),
                Need::Read(path) => self.file(Access::Read, &path),
                Need::Write(path) => self.file(Access::Write, &path),
                Need::Mention(operand) => operand.paths().find_map(|path| self.mention(&path)),
                Need::Listing(operand) => {
                    operand.paths().filter(|it| it.is_dir()).find_map(|path| self.mention(&path))
                }
                Need::Change(verb, operand) => self.protection.change(&verb, &operand),
                Need::Pattern(path) => {
                    self.file(Access::Read, &path).filter(|it| self.reason(it).is_some())
                }
            };
            self.push(check);
        }
        for search in needs.searches {
            let lease = self.lease;
            if let Some((file, hint)) =
                search.first_forbidden(lease, |it| self.is_own(Access::Read, it, it))
            {
                self.list.push(self.on_file(Access::Read, &file));
                self.hints.push(hint);
            }
        }
        if !needs.git.is_empty() {
            let files = self.protection.hook_files();
            let changed =
                git::first_changed(&needs.git, &files, self.protection.changes_ignores())?;
            self.list.extend(changed.map(|file| self.protection.refusal(file)));
        }
        Ok(())
    }

    /// The kernel judges a line in a sandbox. It sees no builtin, and cannot use the agent's prompt.
    fn add_unseen(&mut self, needs: Needs) {
        for need in needs.list {
            let check = match need {
                Need::Builtin(name) => self.builtin(name),
                Need::Command { program, .. } if self.call.agent.can_ask() => {
                    let check = self.program(&program, &[]);
                    (self.verdict(&check) == Verdict::ApprovalRequired).then_some(check)
                }
                _ => None,
            };
            self.push(check);
        }
    }

    fn push(&mut self, check: Option<Check>) {
        // A program that is run twice with other arguments is one check, unless a rule looks at them.
        let is_new =
            |it: &Check| it.subject.kind() != ActionKind::Command || !self.list.contains(it);
        let check = check.filter(is_new);
        self.list.extend(check);
    }

    /// `check`, with the call's input if a rule of the policy looks at that.
    fn with_input(&self, check: Check, input: impl FnOnce() -> Value) -> Check {
        let has_rules = self.lease.grant.policy().has_rules(&self.action(&check));
        let arguments = has_rules.then(|| Arguments::try_from(&input()).ok()).flatten();
        Check { arguments, ..check }
    }

    fn program(&self, program: &str, activated: &[PathBuf]) -> Check {
        if program.contains('/') {
            return self.on_path(ActionKind::Command, program.as_ref());
        }
        let (grant, check) = (&self.lease.grant, self.lease.check(ActionKind::Command, program));
        if self.reason(&check) != Some(Reason::CommandNotGranted) || !grant.runs_any_code() {
            return check;
        }
        // The name may be that of one of the project's own programs.
        let path = env::var_os("PATH").unwrap_or_default();
        let directories = activated.iter().cloned().chain(env::split_paths(&path));
        let found = directories.map(|it| it.join(program)).find(|it| it.is_file());
        let own = found.map(|file| self.on_path(ActionKind::Command, &self.call.cwd.join(file)));
        own.filter(|own| self.reason(own).is_none()).unwrap_or(check)
    }

    fn builtin(&self, name: String) -> Option<Check> {
        let counts = match self.lease.grant.decide(&Action::command(&name)) {
            Verdict::Allow => false,
            Verdict::ApprovalRequired => true,
            Verdict::Deny(denial) => denial.code == Reason::CommandDenied,
        };
        counts.then(|| self.lease.check(ActionKind::Command, name))
    }

    /// `None` for a file outside the workspace that the conversation may use all the same.
    fn file(&mut self, access: Access, path: &Path) -> Option<Check> {
        let check = self.on_file(access, path);
        let check = match access {
            Access::Read => self.protection.read(check),
            Access::Write => self.protection.write(check),
        };
        let is_own = match &check.subject {
            Subject::Path { named, resolved: Some(real), protected: false, .. } => {
                self.reason(&check) == Some(Reason::PathOutsideWorkspace)
                    && self.is_own(access, named.as_ref(), real.as_ref())
            }
            _ => false,
        };
        (!is_own).then_some(check)
    }

    fn is_own(&self, access: Access, named: &Path, real: &Path) -> bool {
        let (grant, place) = (&self.lease.grant, self.lease.grant.place());
        let is_free = |path: &Path| grant.check_path_not_denied(path).is_ok();
        // Outside the workspace, a sandbox shows only what the agent may have.
        let is_shown = self.lease.is_enforced && !PER_PROCESS.iter().any(|it| real.starts_with(it));
        is_free(named)
            && is_free(real)
            && !real.starts_with(&place.workspace)
            && (is_shown
                || self.call.owns(access, named, real, place)
                || grant.runs_any_code() && is_temporary(real, place))
    }

    fn mention(&mut self, path: &Path) -> Option<Check> {
        path.symlink_metadata().ok()?;
        let check = self.on_file(Access::Read, path);
        let check = self.protection.read(check);
        matches!(self.reason(&check)?, Reason::PathDenied | Reason::PathProtected).then_some(check)
    }

    fn on_file(&self, access: Access, path: &Path) -> Check {
        let kind = if access == Access::Read { ActionKind::Read } else { ActionKind::Write };
        let mut check = self.on_path(kind, path);
        if let Subject::Path { named, resolved: Some(real), .. } = &mut check.subject {
            for path in [named, real] {
                *path = self.lease.decisive(access, path.as_ref()).to_string_lossy().into();
            }
        }
        check
    }

    /// Links are followed here, since the engine may be on another machine.
    fn on_path(&self, kind: ActionKind, path: &Path) -> Check {
        let (named, spelled) = (path.to_string_lossy().into(), lexical(path));
        let is_per_process = PER_PROCESS.iter().any(|place| spelled.starts_with(place));
        let resolved = is_per_process.then(|| spelled.to_string_lossy().into());
        let subject = Subject::Path { kind, named, resolved, protected: false };
        Check::of(self.lease.id, subject.resolved_from(Path::new("/")))
    }

    pub fn action(&self, check: &Check) -> Action {
        check.subject.clone().action(Some(&self.lease.grant))
    }

    fn verdict(&self, check: &Check) -> Verdict {
        self.lease.grant.decide(&self.action(check))
    }

    /// Why the grant denies the check, if it does.
    fn reason(&self, check: &Check) -> Option<Reason> {
        self.verdict(check).denial().map(|denial| denial.code)
    }
}
