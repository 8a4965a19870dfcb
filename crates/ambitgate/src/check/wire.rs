//! A check as it is sent.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::request::{Check, Subject};
use crate::Digest;
use crate::approval::Arguments;
use crate::lease::{Action, ActionKind, LeaseId, Origin};

const ONE_ACTION: &str = "give exactly one of `host`, `command`, `tool`, `read` and `write`";

/// Decide one action under a lease, and record that. Give exactly one of `host`, `command`,
/// `tool`, `read` and `write`. An allowed tool spends a step.
///
/// A call that needs an approval opens a request, which the answer names. Once a person has
/// answered, the next check of the same call gets that answer and uses it up.
#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Check")]
pub(super) struct Body {
    lease_id: LeaseId,
    /// `HOST` or `HOST:PORT`.
    host: Option<String>,
    /// With `host`: the address that it resolved to, which is judged too.
    address: Option<IpAddr>,
    /// A program's name or path, with no arguments.
    command: Option<String>,
    tool: Option<String>,
    /// A path, which is absolute, under `~`, or relative to the workspace.
    read: Option<String>,
    write: Option<String>,
    /// Where the path leads on the caller's machine. Without it, the engine looks on its own.
    resolved: Option<String>,
    /// With `write`: the caller's disk shows that this is a protected file. It is denied unless
    /// the root policy lifts that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    protected: bool,
    /// The call's arguments, for the policy's rules and for a person to see. Only their digest is
    /// recorded. A command has `{"argv": [...]}`, and a host `{"method": ..., "path": ...}`.
    arguments: Option<Arguments>,
    /// Their digest alone, for a call that nobody needs to see.
    arguments_sha256: Option<Digest>,
    /// The point of enforcement that has seen the attempt. It counts only from an admin.
    #[serde(default, skip_serializing_if = "Origin::is_asked")]
    origin: Origin,
}

impl TryFrom<Body> for Check {
    type Error = &'static str;

    fn try_from(body: Body) -> Result<Self, Self::Error> {
        let Body { lease_id, resolved, protected, arguments, arguments_sha256, origin, .. } = body;
        let (kind, named) = match (body.host, body.command, body.tool, body.read, body.write) {
            (Some(host), None, None, None, None) => (ActionKind::Host, host),
            (None, Some(command), None, None, None) => (ActionKind::Command, command),
            (None, None, Some(tool), None, None) => (ActionKind::Tool, tool),
            (None, None, None, Some(path), None) => (ActionKind::Read, path),
            (None, None, None, None, Some(path)) => (ActionKind::Write, path),
            _ => return Err(ONE_ACTION),
        };
        let subject = match (Subject::new(kind, named), body.address) {
            (Subject::Action(Action::Host(target)), Some(address)) => {
                Subject::Action(Action::Connect { target, address })
            }
            (_, Some(_)) if kind != ActionKind::Host => return Err(ONE_ACTION),
            (Subject::Path { named, .. }, _) => Subject::Path { kind, named, resolved, protected },
            (subject, _) => subject,
        };
        Ok(Self { lease_id, subject, arguments, arguments_sha256, origin })
    }
}

impl From<Check> for Body {
    fn from(Check { lease_id, subject, arguments, arguments_sha256, origin }: Check) -> Self {
        let (kind, mut address) = (subject.kind(), None);
        let (text, resolved, protected) = match subject {
            Subject::Path { named, resolved, protected, .. } => (named, resolved, protected),
            Subject::Action(Action::Host(target)) => (target.to_string(), None, false),
            Subject::Action(Action::Connect { target, address: at }) => {
                address = Some(at);
                (target.to_string(), None, false)
            }
            Subject::Action(Action::Command(name)) => (name.to_string(), None, false),
            Subject::Action(Action::Tool(name)) => (name.to_string(), None, false),
            Subject::Action(Action::Program(path) | Action::Read(path) | Action::Write(path)) => {
                (path.clone(), Some(path), false)
            }
            Subject::Action(Action::Malformed(_)) => (String::new(), None, false),
        };
        use ActionKind::{Command, Host, Read, Tool, Write};
        let [host, command, tool, read, write] =
            [Host, Command, Tool, Read, Write].map(|each| (each == kind).then(|| text.clone()));
        Self {
            lease_id,
            host,
            address,
            command,
            tool,
            read,
            write,
            resolved,
            protected,
            arguments,
            arguments_sha256,
            origin,
        }
    }
}
