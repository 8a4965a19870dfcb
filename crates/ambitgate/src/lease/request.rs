//! A check as callers spell it: raw text, and paths that may run through symbolic links.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolve::{name, program_name};
use super::{
    Access, Action, ActionKind, Decision, Grant, LeaseId, Origin, Prepared, Reason, Verdict,
    resolve,
};
use crate::api::{Caller, Operation, Outcome, Role};
use crate::approval::{self, Arguments};
use crate::{Digest, Engine, Error, Result};

/// Decide one action under a lease, and record that. Give exactly one of `host`, `command`,
/// `tool`, `read` and `write`. An allowed tool spends a step.
///
/// A call that needs an approval opens a request, which the answer names. Once a person has
/// answered, the next check of the same call gets that answer and uses it up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub lease_id: LeaseId,
    /// `HOST` or `HOST:PORT`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// With `host`: the address that it resolved to, which is judged too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// A program's name or path, with no arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// A path, which is absolute, under `~`, or relative to the workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write: Option<String>,
    /// Where the path leads on the caller's machine. Without it, the engine looks on its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolved: Option<String>,
    /// With `write`: the caller's disk shows that this is a protected file. It is denied unless
    /// the root policy lifts that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protected: bool,
    /// The call's arguments, for a person to see if it needs an approval. Only their digest is
    /// recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Arguments>,
    /// Their digest alone, for a call that nobody needs to see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments_sha256: Option<Digest>,
    /// The point of enforcement that has seen the attempt. It counts only from an admin.
    #[serde(default, skip_serializing_if = "Origin::is_asked")]
    pub origin: Origin,
}

impl Check {
    pub fn new(lease_id: LeaseId, kind: ActionKind, text: impl Into<String>) -> Self {
        let text = text.into();
        let only = |wanted| (kind == wanted).then(|| text.clone());
        Self {
            lease_id,
            host: only(ActionKind::Host),
            address: None,
            command: only(ActionKind::Command),
            tool: only(ActionKind::Tool),
            read: only(ActionKind::Read),
            write: only(ActionKind::Write),
            resolved: None,
            protected: false,
            arguments: None,
            arguments_sha256: None,
            origin: Origin::Asked,
        }
    }

    /// The check of an action whose path, if it has one, is resolved already.
    pub fn of(lease_id: LeaseId, action: &Action) -> Self {
        let check = |text: &dyn ToString| Self::new(lease_id, action.kind(), text.to_string());
        match action {
            Action::Host(target) => check(target),
            Action::Connect { target, address } => {
                Self { address: Some(*address), ..check(target) }
            }
            Action::Command(name) => check(name),
            Action::Tool(name) => check(name),
            Action::Program(path) | Action::Read(path) | Action::Write(path) => {
                Self { resolved: Some(path.clone()), ..check(path) }
            }
            Action::Malformed(_) => check(&""),
        }
    }

    /// Resolves the path, if there is one, on this machine and from `directory`.
    #[must_use]
    pub fn resolved_from(mut self, directory: &Path) -> Self {
        let is_program = self.command.as_ref().is_some_and(|command| command.contains('/'));
        let program = self.command.as_mut().filter(|_| is_program);
        let path = program.or(self.read.as_mut()).or(self.write.as_mut());
        let Some(path) = path.filter(|path| !path.is_empty() && self.resolved.is_none()) else {
            return self;
        };
        let named = if is_program { program_name(directory, path) } else { name(directory, path) };
        let resolved = named.as_ref().and_then(|named| resolve(named).ok());
        // An empty path is malformed, and so denied.
        let text = |path: Option<PathBuf>| path.unwrap_or_default().to_string_lossy().into_owned();
        (*path, self.resolved) = (text(named), Some(text(resolved)));
        self
    }

    /// The action that this names under `grant`.
    ///
    /// A deny holds for both ends of a symbolic link, so the end that is denied is the one judged.
    pub fn action(self, grant: Option<&Grant>) -> Result<Action> {
        let workspace = grant.map_or(Path::new("/"), |grant| &grant.place().workspace);
        let Self { host, address, command, tool, read, write, resolved, .. } =
            self.resolved_from(workspace);
        let denied = |action: &Action, code| {
            grant.is_some_and(|grant| {
                grant.decide(action).denial().is_some_and(|it| it.code == code)
            })
        };
        let resolved = resolved.unwrap_or_default();
        let path = |access, named: String| {
            let [named, behind] = [&named, &resolved].map(|it| Action::path(access, it.as_ref()));
            // Where a link outside the workspace leads is not a holder's to learn.
            let is_outside = |action| denied(action, Reason::PathOutsideWorkspace);
            let is_telling =
                denied(&named, Reason::PathDenied) || is_outside(&named) && is_outside(&behind);
            if is_telling { named } else { behind }
        };
        Ok(match (host, address, command, tool, read, write) {
            (Some(host), address, None, None, None, None) => match (Action::host(&host), address) {
                (Action::Host(target), Some(address)) => Action::Connect { target, address },
                (action, _) => action,
            },
            (None, None, Some(command), None, None, None) => {
                let behind = Some(Action::command(&resolved));
                let behind = behind.filter(|behind| denied(behind, Reason::CommandDenied));
                behind.unwrap_or_else(|| Action::command(&command))
            }
            (None, None, None, Some(tool), None, None) => Action::tool(&tool),
            (None, None, None, None, Some(named), None) => path(Access::Read, named),
            (None, None, None, None, None, Some(named)) => path(Access::Write, named),
            _ => {
                let reason = "give exactly one of `host`, `command`, `tool`, `read` and `write`";
                return Err(Error::invalid("request_invalid", reason));
            }
        })
    }

    pub(crate) fn prepare(self, engine: &Engine, caller: &Caller) -> Result<Prepared> {
        let (lease_id, origin, protected) = (self.lease_id, self.origin, self.protected);
        let arguments_sha256 =
            self.arguments.as_ref().map(Arguments::sha256).or(self.arguments_sha256);
        if self.arguments_sha256.is_some_and(|stated| Some(stated) != arguments_sha256) {
            let reason = "`arguments_sha256` is not the digest of `arguments`";
            return Err(Error::invalid("request_invalid", reason));
        }
        let action = self.action(engine.terms(lease_id)?.as_ref().map(|terms| &*terms.grant))?;
        engine.prepare(caller, origin, lease_id, action, arguments_sha256, protected)
    }
}

impl Operation for Check {
    const NAME: &'static str = "lease/check";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = Decision;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Decision> {
        let arguments = self.arguments.clone();
        let prepared = self.prepare(engine, caller)?;
        if prepared.needs_approval() {
            return approval::decide(engine, prepared, arguments);
        }
        Ok(engine.journal().write(move |tx| prepared.record(tx, None))?.into_inner())
    }

    fn outcome(decision: &Decision) -> Outcome {
        decision.outcome()
    }
}

/// Decide the parts of one call together, such as a tool and each command in its line. If any is
/// denied, only the denials are recorded and returned, and nothing is spent; likewise if any
/// needs an approval.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckAll {
    /// From 1 to 1,000.
    pub checks: Vec<Check>,
}

impl CheckAll {
    pub const MOST: usize = 1000;
}

impl Operation for CheckAll {
    const NAME: &'static str = "lease/check-all";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = Vec<Decision>;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Vec<Decision>> {
        let tools = self.checks.iter().filter(|check| check.tool.is_some()).count();
        if !(1..=Self::MOST).contains(&self.checks.len()) || tools > 1 {
            let reason = format!("give 1 to {} checks, with at most one tool", Self::MOST);
            return Err(Error::invalid("request_invalid", reason));
        }
        let all = self.checks.into_iter().map(|check| check.prepare(engine, caller));
        let all: Vec<_> = all.collect::<Result<_>>()?;
        let decided = engine.write_for(caller, all.first().map(|one| one.lease_id), move |tx| {
            let gravities = all.iter().map(|one| one.verdict(tx).map(|verdict| gravity(&verdict)));
            let gravities: Vec<_> = gravities.collect::<Result<_>>()?;
            let gravest = gravities.iter().max().copied();
            let telling = all.into_iter().zip(gravities).filter(|(_, it)| Some(*it) == gravest);
            telling.map(|(one, _)| one.append(tx, None)).collect::<Result<Vec<_>>>()
        });
        Ok(decided?.into_inner())
    }

    fn outcome(decisions: &Vec<Decision>) -> Outcome {
        decisions.first().map_or(Outcome::No, Decision::outcome)
    }
}

fn gravity(verdict: &Verdict) -> u8 {
    match verdict {
        Verdict::Allow => 0,
        Verdict::ApprovalRequired => 1,
        Verdict::Deny(_) => 2,
    }
}
