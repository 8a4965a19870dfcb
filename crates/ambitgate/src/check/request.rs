//! What a check asks about.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::wire::Body;
use crate::Digest;
use crate::approval::Arguments;
use crate::lease::{Access, Action, ActionKind, Grant, LeaseId, Origin, Reason, paths};

/// Decide one action under a lease, and record that. Give exactly one of `host`, `command`,
/// `tool`, `read` and `write`. An allowed tool spends a step.
///
/// A call that needs an approval opens a request, which the answer names. Once a person has
/// answered, the next check of the same call gets that answer and uses it up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Body", into = "Body")]
pub struct Check {
    /// The lease that is to allow it.
    pub lease_id: LeaseId,
    /// What is to be done.
    pub subject: Subject,
    /// The call's arguments, for the policy's rules and for a person to see. Only their digest is recorded.
    pub arguments: Option<Arguments>,
    /// Their digest alone, for a call that nobody needs to see.
    pub arguments_sha256: Option<Digest>,
    /// The point of enforcement that has seen the attempt. It counts only from an admin.
    pub origin: Origin,
}

/// What a check asks about.
#[derive(Debug, Clone, PartialEq, derive_more::From)]
pub enum Subject {
    /// An action that is judged as it is.
    #[from]
    Action(Action),
    /// A file or a program, by a path that may run through symbolic links.
    Path {
        /// Read, write or command.
        kind: ActionKind,
        /// Absolute, under `~`, or relative to the workspace.
        named: String,
        /// Where it leads on the caller's machine. Without it, the engine looks on its own.
        resolved: Option<String>,
        /// Whether the caller's disk shows that it is a protected file.
        protected: bool,
    },
}

impl Check {
    /// The check of an action, with no arguments and no point of enforcement.
    pub fn of(lease_id: LeaseId, subject: impl Into<Subject>) -> Self {
        let (subject, origin) = (subject.into(), Origin::Asked);
        Self { lease_id, subject, arguments: None, arguments_sha256: None, origin }
    }

    /// The check of an action as a caller spells it.
    pub fn new(lease_id: LeaseId, kind: ActionKind, text: impl Into<String>) -> Self {
        Self::of(lease_id, Subject::new(kind, text.into()))
    }

    /// The same check, of an attempt that `origin` has seen.
    #[must_use]
    pub fn seen_by(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// Resolves the path, if there is one, on this machine and from `directory`.
    #[must_use]
    pub fn resolved_from(self, directory: &Path) -> Self {
        Self { subject: self.subject.resolved_from(directory), ..self }
    }
}

impl Subject {
    /// What `text` names, as a thing of this kind.
    pub fn new(kind: ActionKind, text: String) -> Self {
        match kind {
            ActionKind::Host => Action::host(&text).into(),
            ActionKind::Tool => Action::tool(&text).into(),
            ActionKind::Command if !text.contains('/') => Action::command(&text).into(),
            _ => Self::Path { kind, named: text, resolved: None, protected: false },
        }
    }

    /// Whether it is a host, a command, a tool, a read or a write.
    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Action(action) => action.kind(),
            Self::Path { kind, .. } => *kind,
        }
    }

    /// Resolves the path, if there is one, on this machine and from `directory`.
    #[must_use]
    pub fn resolved_from(self, directory: &Path) -> Self {
        let (kind, named, protected) = match self {
            Self::Path { kind, named, resolved: None, protected } if !named.is_empty() => {
                (kind, named, protected)
            }
            other => return other,
        };
        let name = if kind == ActionKind::Command { paths::program_name } else { paths::name };
        let named = name(directory, &named);
        let resolved = named.as_ref().and_then(|named| paths::resolve(named).ok());
        // An empty path is malformed, and so denied.
        let text = |path: Option<PathBuf>| path.unwrap_or_default().to_string_lossy().into_owned();
        Self::Path { kind, named: text(named), resolved: Some(text(resolved)), protected }
    }

    /// The action that this names under `grant`.
    ///
    /// A deny holds for both ends of a symbolic link, so the end that is denied is the one judged.
    pub fn action(self, grant: Option<&Grant>) -> Action {
        let workspace = grant.map_or(Path::new("/"), |grant| &grant.place().workspace);
        let (kind, named, resolved) = match self.resolved_from(workspace) {
            Self::Action(action) => return action,
            Self::Path { kind, named, resolved, .. } => (kind, named, resolved.unwrap_or_default()),
        };
        let denied = |action: &Action, code| {
            grant.is_some_and(|grant| {
                grant.decide(action).denial().is_some_and(|it| it.code == code)
            })
        };
        let access = match kind {
            ActionKind::Read => Access::Read,
            ActionKind::Write => Access::Write,
            _ => {
                let behind = Some(Action::command(&resolved));
                let behind = behind.filter(|behind| denied(behind, Reason::CommandDenied));
                return behind.unwrap_or_else(|| Action::command(&named));
            }
        };
        let [named, behind] = [&named, &resolved].map(|it| Action::path(access, it.as_ref()));
        // Where a link outside the workspace leads is not a holder's to learn.
        let is_outside = |action| denied(action, Reason::PathOutsideWorkspace);
        let is_decisive =
            denied(&named, Reason::PathDenied) || is_outside(&named) && is_outside(&behind);
        if is_decisive { named } else { behind }
    }
}
