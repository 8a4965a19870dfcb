//! The root policy's credentials: secrets that a lease uses through the proxy and never sees.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::meter::Meter;
use super::refusal::check_host;
use super::{Grant, Host, HostPattern, Place, Policy, ToolName};
use crate::text::quote;

const TOOL_PREFIX: &str = "credential:";
const MAX_NAME_LENGTH: usize = 64;

/// The `github` of `[credentials.github]`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{}", self.as_str())]
pub struct CredentialName(ToolName);

impl CredentialName {
    pub fn as_str(&self) -> &str {
        &self.0[TOOL_PREFIX.len()..]
    }

    /// The tool by which a lease holds the credential.
    pub fn tool(&self) -> &ToolName {
        &self.0
    }

    /// What the agent has in place of the secret. It need not be secret itself: the proxy knows
    /// whose request it is. It never changes, so an agent may store it between runs.
    pub fn stand_in(&self) -> String {
        format!("ambitgate-stand-in-for-{self}-0000000000000000")
    }
}

impl FromStr for CredentialName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = (1..=MAX_NAME_LENGTH).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let tool = format!("{TOOL_PREFIX}{text}").parse().ok().filter(|_| is_plain);
        tool.map(Self).ok_or_else(|| {
            let rule = format!("up to {MAX_NAME_LENGTH} ASCII letters, digits, `-` and `_`");
            format!("{} is not a credential's name, which has {rule}", quote(text))
        })
    }
}

crate::serde_as_text!(CredentialName);

/// Where a secret comes from and where it may go. It is recorded, so it never holds the secret.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Credential {
    /// The variable with the stand-in. Without `file` or `command`, the secret comes from it too.
    pub env: String,
    /// An absolute path, or one under `~`.
    pub file: Option<String>,
    pub command: Option<SecretCommand>,
    pub hosts: Vec<HostPattern>,
    /// The user name that git sends with the secret.
    pub username: Option<String>,
    pub meter: Option<Meter>,
}

/// A command that prints a secret.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a shell's line, or a list of a program and its arguments")]
pub enum SecretCommand {
    Line(String),
    Arguments(Vec<String>),
}

impl SecretCommand {
    pub fn arguments(&self) -> Vec<&str> {
        match self {
            Self::Line(line) => vec!["/bin/sh", "-c", line],
            Self::Arguments(arguments) => arguments.iter().map(String::as_str).collect(),
        }
    }
}

impl Credential {
    pub fn is_for(&self, host: &Host) -> bool {
        self.hosts.iter().any(|pattern| pattern.covers(host))
    }

    /// Its `file`, with `~` spelled out.
    pub fn path(&self, place: &Place) -> Option<PathBuf> {
        let file = self.file.as_ref()?;
        Some(match (file.strip_prefix("~/"), &place.user_home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => file.into(),
        })
    }

    /// What the types let through but cannot work. `env` is not quoted, as it may be a secret that
    /// was pasted there.
    pub(super) fn check(&self) -> Result<(), String> {
        let is_variable = self.env.starts_with(|c: char| !c.is_ascii_digit())
            && self.env.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let is_relative = |file: &String| !file.starts_with("~/") && Path::new(file).is_relative();
        let is_blank = |command: &SecretCommand| match command {
            SecretCommand::Line(line) => line.trim().is_empty(),
            SecretCommand::Arguments(arguments) => arguments.is_empty(),
        };
        let fault = if !is_variable {
            "`env` is the name of a variable, such as `GH_TOKEN`, and never its value"
        } else if self.file.is_some() && self.command.is_some() {
            "give `file` or `command`, not both"
        } else if self.file.as_ref().is_some_and(is_relative) {
            "`file` must start with `/` or `~/`"
        } else if self.command.as_ref().is_some_and(is_blank) {
            "`command` is empty"
        } else if self.hosts.is_empty() || self.hosts.iter().any(|host| host.as_str() == "*") {
            "`hosts` must name the hosts that may be sent the secret, and cannot be `*`"
        } else if self.username.as_ref().is_some_and(|name| name.contains(':')) {
            "`username` cannot hold a `:`"
        } else {
            return self.hosts.iter().try_for_each(check_host);
        };
        Err(fault.into())
    }
}

impl HostPattern {
    /// Whether this name, or this `*.` and one more label, is `host`.
    pub fn covers(&self, host: &Host) -> bool {
        match self.strip_prefix("*.") {
            Some(suffix) => host.as_str().split_once('.').is_some_and(|(_, rest)| rest == suffix),
            None => self.as_str() == host.as_str(),
        }
    }
}

impl Policy {
    /// The hosts whose requests the proxy reads, for a lease that holds everything.
    pub fn inspected_hosts(&self) -> Vec<HostPattern> {
        self.hosts_with(self.credentials.values())
    }

    /// The hosts of `credentials`, and those that have rules.
    fn hosts_with<'a>(
        &'a self,
        credentials: impl Iterator<Item = &'a Credential>,
    ) -> Vec<HostPattern> {
        let hosts = credentials.flat_map(|credential| &credential.hosts);
        super::narrow::distinct(hosts.chain(self.rule_hosts()))
    }
}

impl Grant {
    /// The policy's credentials that this lease holds.
    pub fn credentials(&self) -> impl Iterator<Item = (&CredentialName, &Credential)> {
        self.policy().credentials.iter().filter(|(name, _)| self.grants_tool(name.tool()))
    }

    /// The hosts whose requests the proxy reads for this lease. All others get a tunnel.
    pub fn inspected_hosts(&self) -> Vec<HostPattern> {
        self.policy().hosts_with(self.credentials().map(|(_, credential)| credential))
    }
}
