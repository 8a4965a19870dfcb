//! The command's environment: an allow-list, what the user adds, and the way to the proxy.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::str::FromStr;

use ambitgate::lease::{Grant, LeaseId};

use ambitgate_proxy as proxy;

/// Holds the lease's id in a command's environment.
const LEASE_VARIABLE: &str = "AMBITGATE_LEASE";

/// Variables that describe the terminal, the locale or the tools, and hold no secret.
const ALLOWED: &[&str] = &[
    "CI",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "COLORTERM",
    "COLUMNS",
    "EMAIL",
    "FORCE_COLOR",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME",
    "JAVA_HOME",
    "LANG",
    "LANGUAGE",
    "LINES",
    "LOGNAME",
    "NO_COLOR",
    "RUSTUP_TOOLCHAIN",
    "SHELL",
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TRACEPARENT",
    "TZ",
    "USER",
    "VIRTUAL_ENV",
];

/// These are passed on too, and what they name is visible inside.
pub(super) const CERTIFICATES: [&str; 7] = [
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

const DIRECTORIES: [&str; 6] =
    ["GIT_CONFIG_SYSTEM", "HOME", "PATH", "PWD", "TMPDIR", "XDG_CACHE_HOME"];

/// A shell changes these at every step.
#[cfg(target_os = "linux")]
const SET_BY_SHELL: [&[u8]; 4] = [b"OLDPWD", b"PWD", b"SHLVL", b"_"];

pub(super) type Environment = BTreeMap<String, OsString>;

/// `NAME`, which passes a variable on if it is set, or `NAME=VALUE`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Variable {
    name: String,
    value: Option<String>,
}

impl Variable {
    pub(crate) fn new(name: &str, value: Option<&str>) -> Result<Self, &'static str> {
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c == '=') {
            return Err("write NAME, or NAME=VALUE");
        }
        if proxy::VARIABLES.contains(&name) || DIRECTORIES.contains(&name) || name == LEASE_VARIABLE
        {
            return Err("ambitgate sets this variable itself");
        }
        Ok(Self { name: name.into(), value: value.map(String::from) })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for Variable {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            Some((name, value)) => Self::new(name, Some(value)),
            None => Self::new(text, None),
        }
    }
}

/// How a command's variables differ from those that the run started with, in the order of their names.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Changes {
    /// Each `NAME=VALUE` that is new or changed.
    pub set: Vec<OsString>,
    /// The same for a shell's own variables. They can steer a command too, as in `cd -`.
    pub by_shell: Vec<OsString>,
    pub unset: Vec<OsString>,
}

#[cfg(target_os = "linux")]
impl Changes {
    /// `PWD` counts as unchanged while it names the command's directory.
    pub fn of(invocation: &ambitgate_sandbox::Invocation, baseline: &Environment) -> Self {
        let mut expected = baseline.clone();
        expected.insert("PWD".into(), invocation.directory.clone());
        // Programs differ in which of two entries they take, so every one is kept, in its order.
        let mut entries: BTreeMap<&[u8], Vec<OsString>> = BTreeMap::new();
        for entry in &invocation.environment {
            let name = entry.as_encoded_bytes().split(|byte| *byte == b'=').next();
            entries.entry(name.unwrap_or_default()).or_default().push(entry.clone());
        }
        let mut changes = Self::default();
        for (name, value) in &expected {
            let unchanged = OsString::from_iter([name.as_ref(), "=".as_ref(), value.as_os_str()]);
            match entries.get(name.as_bytes()) {
                Some(given) if *given == [unchanged] => drop(entries.remove(name.as_bytes())),
                Some(_) => {}
                None => changes.unset.push(name.into()),
            }
        }
        for (name, given) in entries {
            match SET_BY_SHELL.contains(&name) {
                true => changes.by_shell.extend(given),
                false => changes.set.extend(given),
            }
        }
        changes
    }
}

/// The lease of the run that this process is inside, if there is one.
pub fn enclosing_lease() -> Option<LeaseId> {
    std::env::var(LEASE_VARIABLE).ok()?.parse().ok()
}

/// The part of this process's environment that the command gets.
pub(super) fn inherited(added: &[Variable]) -> Environment {
    let named =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let is_listed = |name: &str| ALLOWED.contains(&name) || CERTIFICATES.contains(&name);
    let allowed = named.filter(|(name, _)| is_listed(name) || name.starts_with("LC_"));
    let added = added.iter().filter_map(|Variable { name, value }| {
        Some((name.clone(), value.clone().map(OsString::from).or_else(|| std::env::var_os(name))?))
    });
    allowed.chain(added).collect()
}

/// Names the lease, and points the command at the proxy at `url`.
pub(super) fn add_proxy(
    environment: &mut Environment,
    url: &str,
    lease_id: LeaseId,
    grant: &Grant,
) {
    environment.extend(proxy::VARIABLES.map(|name| (name.into(), url.into())));
    environment.insert(LEASE_VARIABLE.into(), lease_id.to_string().into());
    // A loopback name means the command's own servers, unless the lease grants the machine's.
    let is_granted =
        |name: &str| grant.manifest().allow.hosts.iter().any(|host| host.as_str() == name);
    bypass_proxy(environment, &Vec::from_iter(LOOPBACK.into_iter().filter(|it| !is_granted(it))));
}

/// A sandbox tells its own servers from the machine's by port, which these variables cannot.
#[cfg(target_os = "linux")]
pub(super) fn keep_loopback_direct(environment: &mut Environment) {
    bypass_proxy(environment, &LOOPBACK);
}

fn bypass_proxy(environment: &mut Environment, hosts: &[&str]) {
    for name in ["no_proxy", "NO_PROXY"] {
        environment.entry(name.into()).or_insert_with(|| hosts.join(",").into());
    }
}

/// The JVM reads none of the usual variables. It announces this one on standard error at every
/// start, so it is set only in a run that needs it for the proxy's certificate anyway.
#[cfg(target_os = "linux")]
pub(super) fn add_java_proxy(environment: &mut Environment, proxy: std::net::SocketAddrV4) {
    let direct = environment.get("no_proxy").and_then(|list| list.to_str()).unwrap_or_default();
    let direct = direct.replace(',', "|").replace(char::is_whitespace, "");
    let (host, port) = (proxy.ip(), proxy.port());
    let options = environment.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    for scheme in ["http", "https"] {
        options.push(format!(" -D{scheme}.proxyHost={host} -D{scheme}.proxyPort={port}"));
    }
    options.push(format!(" -Dhttp.nonProxyHosts={direct}"));
}
