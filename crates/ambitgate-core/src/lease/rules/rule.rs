//! One `[[rule]]`, as it is written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::path::PathPattern;
use super::when::Constraint;
use crate::lease::refusal::check_host;
use crate::lease::{Action, CommandName, Host, HostPattern, ToolName};
use crate::text::quote;

/// It has one of `host`, `tool` and `command`. A condition that is left out matches everything.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Rule {
    pub host: Option<HostPattern>,
    pub(super) methods: Option<Vec<String>>,
    pub(super) path: Option<PathPattern>,
    pub tool: Option<ToolName>,
    /// By a JSON Pointer into the call's arguments.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) when: BTreeMap<String, Constraint>,
    pub command: Option<CommandName>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) arguments: Vec<String>,
    /// A tool that the lease must also hold.
    pub needs: Option<ToolName>,
}

impl Rule {
    pub(super) fn is_for(&self, action: &Action) -> bool {
        match action {
            Action::Host(target) | Action::Connect { target, .. } => self.is_for_host(&target.host),
            Action::Tool(name) => self.tool.as_ref() == Some(name),
            Action::Command(name) => self.command.as_ref() == Some(name),
            Action::Program(path) => {
                self.command.as_ref().is_some_and(|name| path.rsplit('/').next() == Some(name))
            }
            Action::Read(_) | Action::Write(_) | Action::Malformed(_) => false,
        }
    }

    pub(super) fn is_for_host(&self, host: &Host) -> bool {
        self.host.as_ref().is_some_and(|pattern| pattern.covers(host))
    }

    /// What the types let through but cannot work.
    pub(in crate::lease) fn check(&self) -> Result<(), String> {
        let subjects = [self.host.is_some(), self.tool.is_some(), self.command.is_some()];
        if subjects.into_iter().filter(|is_given| *is_given).count() != 1 {
            return Err("a rule has exactly one of `host`, `tool` and `command`".into());
        }
        let misplaced = [
            ("methods", "host", self.methods.is_some() && self.host.is_none()),
            ("path", "host", self.path.is_some() && self.host.is_none()),
            ("when", "tool", !self.when.is_empty() && self.tool.is_none()),
            ("arguments", "command", !self.arguments.is_empty() && self.command.is_none()),
        ];
        if let Some((key, subject, _)) = misplaced.into_iter().find(|(.., is_so)| *is_so) {
            return Err(format!("`{key}` belongs in a rule for a `{subject}`"));
        }
        if self.host.as_deref() == Some("*") {
            return Err("a rule names its host, which cannot be `*`".into());
        }
        self.host.iter().try_for_each(check_host)?;
        if self.methods.as_ref().is_some_and(Vec::is_empty) {
            return Err("`methods` is empty; leave it out to match every method".into());
        }
        let is_method = |it: &&String| {
            !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
        };
        if let Some(method) = self.methods.iter().flatten().find(|it| !is_method(it)) {
            return Err(format!("{} is not one method, such as `GET`", quote(method)));
        }
        // Such a rule would match nothing, and so let by what it was written to catch.
        let is_joined = |word: &&String| word.is_empty() || word.contains([' ', '*']);
        if let Some(word) = self.arguments.first().filter(is_joined) {
            return Err(format!(
                "{} is not one word; `arguments` is a list such as [\"push\", \"--force\"], with \
                 no wildcards",
                quote(word)
            ));
        }
        self.path.iter().try_for_each(PathPattern::check)?;
        self.when.iter().try_for_each(|(pointer, constraint)| constraint.check(pointer))
    }
}
