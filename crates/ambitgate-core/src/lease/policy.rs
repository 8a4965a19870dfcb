//! The root policy, `policy.toml`: the parent of every root lease.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toml::de::{DeTable, DeValue, Deserializer};
use url::Url;

use super::meter::Price;
use super::narrow::distinct;
use super::refusal::{MAX_GLOB_BYTES, check_glob, check_host};
use super::rules::{MAX_RULES, Rule};
use super::{
    Allow, AllowPath, Budget, CommandName, Credential, CredentialName, Deny, DenyPath, Host,
    HostPattern, Manifest, Shape, ToolName,
};
use crate::text::{self, Printable, quote, shorten};
use crate::{Digest, Period};

/// The commented policy that `init` writes, and the source of every default.
pub const DEFAULT_POLICY: &str = include_str!("default_policy.toml");

/// The most that any lease can hold, and the limits that are no part of a lease.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub providers: Vec<Provider>,
    pub approvals: Vec<ToolName>,
    pub approval_timeout: Period,
    pub lifetime: Period,
    /// A policy that was recorded without it has the default.
    #[serde(default = "default_journal_quota")]
    pub journal_quota_mib: u64,
    pub allow: PolicyAllow,
    pub deny: PolicyDeny,
    pub budget: PolicyBudget,
    pub egress: Egress,
    pub sandbox: Sandbox,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub credentials: BTreeMap<CredentialName, Credential>,
    /// By the model's name in a request.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub prices: BTreeMap<String, Price>,
    #[serde(default, rename = "rule", skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    /// The digest that an MCP tool's definition must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<ToolName, Digest>,
}

fn default_journal_quota() -> u64 {
    512
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct PolicyAllow {
    pub tools: Vec<ToolName>,
    pub commands: Vec<CommandName>,
    pub hosts: Vec<HostPattern>,
    pub read_paths: Vec<AllowPath>,
    pub write_paths: Vec<AllowPath>,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct PolicyDeny {
    pub commands: Vec<CommandName>,
    pub paths: Vec<DenyPath>,
    /// Denied unless `templates` matches, which no entry of a lease can say. A recorded policy may
    /// lack both, and then has none.
    pub secrets: Option<Vec<AllowPath>>,
    pub templates: Option<Vec<AllowPath>>,
    pub hosts: Vec<HostPattern>,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct PolicyBudget {
    pub steps: Option<u64>,
    pub wall_clock_ms: Option<u64>,
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub depth: u64,
    pub fan_out: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Egress {
    pub ports: Vec<u16>,
    /// Names whose address the operator vouches for. They are never looked up.
    pub resolve: BTreeMap<HostPattern, IpAddr>,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Sandbox {
    /// Absolute paths, or paths under `~`.
    pub read_only: Vec<String>,
    pub executable: Vec<AllowPath>,
    /// Commands that can run any code. A recorded policy may lack it, and then has none.
    pub interpreters: Option<Vec<CommandName>>,
    /// Files that run code outside the sandbox later, and may be written all the same.
    pub unprotected: Vec<AllowPath>,
    /// The limits of a run that sets none of its own.
    pub memory: Option<super::MemorySize>,
    pub max_processes: Option<NonZeroU32>,
}

impl Policy {
    /// Reads a saved `policy.toml`. A key that is left out takes its default.
    pub fn parse(bytes: &[u8]) -> Result<Self, PolicyError> {
        let text = text::decode(bytes).map_err(|error| PolicyError::new("", None, error))?;
        let failed = |error: toml::de::Error| {
            let message = match (error.message(), error.span().and_then(|span| text.get(span))) {
                (message @ "duplicate key", Some(key)) => format!("{message} {}", quote(key)),
                (message, _) => message.into(),
            };
            PolicyError::new(&text, error.span(), message)
        };
        let mut table = DeTable::parse(&text).map_err(failed)?;
        let mut defaults = DeTable::parse(DEFAULT_POLICY).map_err(failed)?.into_inner();
        // A secret is put to use only by a file that says so.
        defaults.remove("credentials");
        fill(table.get_mut(), defaults);
        let policy = Self::deserialize(Deserializer::from(table.clone())).map_err(failed)?;
        for (at, rule) in policy.rules.iter().enumerate() {
            let too_many = || Err(format!("a policy has at most {MAX_RULES} rules"));
            if let Err(fault) = if at < MAX_RULES { rule.check() } else { too_many() } {
                let written = table.get_ref().get("rule").and_then(|all| all.get_ref().get(at));
                let span = written.map(|written| written.span());
                return Err(PolicyError::new(&text, span, format!("rule {}: {fault}", at + 1)));
            }
        }
        match policy.faults().into_iter().next() {
            Some((keys, fault)) => Err(PolicyError::new(&text, span(table.get_ref(), keys), fault)),
            None => Ok(policy),
        }
    }

    /// What the types let through but no lease could hold, each with its table and key.
    fn faults(&self) -> Vec<([&str; 2], String)> {
        let Self { allow, deny, egress, sandbox, .. } = self;
        let mut faults = Vec::new();
        let parent = self.as_parent();
        let invalid = Shape::Manifest.check(&json!({"budget": parent.budget}));
        for (name, limit) in parent.budget.limits() {
            let found = invalid.iter().find(|finding| finding.path == format!("/budget/{name}"));
            let endless = limit.is_some_and(|limit| !limit.is_finite());
            let message = found.map(|finding| finding.message.as_str());
            let message = if endless { Some("expected a finite number") } else { message };
            faults.extend(message.map(|message| (["budget", name], message.to_owned())));
        }
        for (table, hosts) in [("allow", &allow.hosts), ("deny", &deny.hosts)] {
            let found = hosts.iter().filter_map(|host| check_host(host).err());
            faults.extend(found.map(|message| ([table, "hosts"], message)));
        }
        let denied = deny.paths.iter().map(|glob| (["deny", "paths"], glob.as_str()));
        let allowed = [
            (["allow", "read_paths"], allow.read_paths.as_slice()),
            (["allow", "write_paths"], &allow.write_paths),
            (["deny", "secrets"], deny.secrets.as_deref().unwrap_or_default()),
            (["deny", "templates"], deny.templates.as_deref().unwrap_or_default()),
            (["sandbox", "executable"], &sandbox.executable),
            (["sandbox", "unprotected"], &sandbox.unprotected),
        ];
        let allowed = allowed
            .into_iter()
            .flat_map(|(keys, globs)| globs.iter().map(move |glob| (keys, glob.as_str())));
        let mut room = MAX_GLOB_BYTES;
        for (keys, glob) in denied.chain(allowed) {
            faults.extend(check_glob(glob, &mut room).err().map(|message| (keys, message)));
        }
        for name in egress.resolve.keys() {
            if !name.parse::<Host>().is_ok_and(|host| host.address().is_none()) {
                faults.push((["egress", "resolve"], format!("{} is not one name", quote(name))));
            }
        }
        if egress.ports.contains(&0) {
            faults.push((["egress", "ports"], "a port is from 1 to 65535".into()));
        }
        for path in &sandbox.read_only {
            if !(path.starts_with("~/") || path == "~" || Path::new(path).is_absolute()) {
                let message = format!("{} must start with `/` or `~/`", quote(path));
                faults.push((["sandbox", "read_only"], message));
            }
        }
        for (name, credential) in &self.credentials {
            faults.extend(credential.check().err().map(|it| (["credentials", name.as_str()], it)));
        }
        for (model, price) in &self.prices {
            faults.extend(price.check().err().map(|it| (["prices", model.as_str()], it)));
        }
        faults
    }

    /// The policy as a file, with every key and no comment.
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("a policy was read from TOML")
    }

    /// The manifest that a root lease is narrowed against.
    pub fn as_parent(&self) -> Manifest {
        let Self { allow, deny, budget, .. } = self.clone();
        let provided = self.providers.iter().map(|provider| &provider.entry);
        let credentials = self.credentials.keys().map(CredentialName::tool);
        let name = "root policy";
        let (Ok(name), Ok(purpose)) = (name.parse(), name.parse()) else { unreachable!() };
        Manifest {
            allow: Allow {
                tools: distinct(allow.tools.iter().chain(credentials)),
                read_paths: allow.read_paths,
                write_paths: allow.write_paths,
                hosts: distinct(provided.chain(&allow.hosts)),
                commands: allow.commands,
                ..Allow::default()
            },
            deny: Deny {
                commands: deny.commands,
                paths: deny.paths,
                hosts: deny.hosts,
                ..Deny::default()
            },
            budget: Budget {
                steps: budget.steps,
                wall_clock_ms: budget.wall_clock_ms,
                tokens: budget.tokens,
                cost_usd: budget.cost_usd,
                depth: Some(budget.depth),
                fan_out: Some(budget.fan_out),
                ..Budget::default()
            },
            approvals: self.approvals.clone(),
            ..Manifest::new(name, purpose)
        }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::parse(DEFAULT_POLICY.as_bytes()).expect("the default policy is valid")
    }
}

/// Adds each key of `defaults` that `table` lacks. Values keep their places in the user's text.
fn fill<'i>(table: &mut DeTable<'i>, defaults: DeTable<'i>) {
    for (key, default) in defaults {
        match table.get_mut(&key) {
            None => drop(table.insert(key, default)),
            Some(given) => {
                if let (DeValue::Table(given), DeValue::Table(default)) =
                    (given.get_mut(), default.into_inner())
                {
                    fill(given, default);
                }
            }
        }
    }
}

fn span(root: &DeTable, [table, key]: [&str; 2]) -> Option<Range<usize>> {
    Some(root.get(table)?.get_ref().as_table()?.get(key)?.span())
}

/// What is wrong with a policy, and where.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    pub message: String,
    /// Counted from 1; 0 if the fault has no place.
    pub line: usize,
    pub column: usize,
}

impl PolicyError {
    fn new(text: &str, span: Option<Range<usize>>, message: impl fmt::Display) -> Self {
        let before = span.and_then(|span| text.get(..span.start));
        let (line, column) = before.map_or((0, 0), |before| {
            let start = before.rfind('\n').map_or(0, |newline| newline + 1);
            (before.matches('\n').count() + 1, before[start..].chars().count() + 1)
        });
        Self { message: Printable(&shorten(&message.to_string(), 600)).to_string(), line, column }
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.line > 0 {
            write!(f, "line {}, column {}: ", self.line, self.column)?;
        }
        f.write_str(&self.message)
    }
}

/// A provider's URL, which allows its host, and its port on that host.
#[derive(Debug, Clone, PartialEq, Display)]
#[display("{origin}")]
pub struct Provider {
    /// Only the scheme, host and port: the policy is recorded, and the rest may be secret.
    origin: String,
    entry: HostPattern,
    port: u16,
}

impl Provider {
    pub fn host(&self) -> &HostPattern {
        &self.entry
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

impl FromStr for Provider {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            // The origin of an unknown scheme is `null`, which could not be read back.
            let url = Url::parse(text).ok().filter(|url| url.origin().is_tuple())?;
            let host: Host = url.host_str()?.parse().ok()?;
            let port = url.port_or_known_default()?;
            let origin = url.origin().ascii_serialization();
            Some(Self { origin, entry: host.as_str().parse().ok()?, port })
        };
        parse().ok_or_else(|| {
            format!(
                "{} is not a URL with a host name or an IPv4 address, such as \
                 `https://api.example.com`",
                quote(text)
            )
        })
    }
}

crate::serde_as_text!(Provider);
