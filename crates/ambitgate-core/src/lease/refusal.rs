//! Why a lease is not issued: the contract's six rules, and what this issuer cannot honour.

use serde_json::Value;

use super::{Finding, Host, HostPattern, Manifest, glob_size};
use crate::text::quote;

/// The most bytes in all of a manifest's globs with their braces expanded.
pub(super) const MAX_GLOB_BYTES: usize = 2 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Refusal {
    NoPurpose,
    NoTools,
    PathEscapes,
    UnknownRuntime,
    NoDepth,
    NoFanOut,
    InvalidManifest,
    ParentUnknown,
    ParentEnded,
    ParentMismatch,
    UnsupportedVersion,
    AmbiguousHost,
    GlobTooLarge,
    NoLifetime,
    UnknownMember,
}

impl Refusal {
    /// The code that the contract's records carry.
    pub fn code(self) -> &'static str {
        self.words().0
    }

    pub fn explanation(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::NoPurpose => ("R1", "`intent.purpose` is blank"),
            Self::NoTools => ("R2", "`allow.tools` has no tool that the parent or root policy has"),
            Self::PathEscapes => ("R3", "a path to allow leaves the workspace"),
            Self::UnknownRuntime => {
                ("R4", "a `native` or `delegated-cli` agent must name its `runtime_agent`")
            }
            Self::NoDepth => ("R5", "the parent's `depth` allows no further generation"),
            Self::NoFanOut => ("R6", "the parent's `fan_out` allows no further live child"),
            Self::InvalidManifest => ("runtime_error:invalid_manifest", "the manifest is invalid"),
            Self::ParentUnknown => {
                ("runtime_error:parent_unknown", "the parent was not issued here")
            }
            Self::ParentEnded => ("runtime_error:parent_ended", "the parent is no longer live"),
            Self::ParentMismatch => (
                "vendor:ambitgate:parent_mismatch",
                "`parent_lease_id` names another lease than the parent that was asked for",
            ),
            Self::UnsupportedVersion => {
                ("vendor:ambitgate:unsupported_version", "`schema_version` is not 1.x")
            }
            Self::AmbiguousHost => {
                ("vendor:ambitgate:ambiguous_host", "a host is not in its one spelling")
            }
            Self::GlobTooLarge => ("vendor:ambitgate:glob_too_large", "a glob is too large"),
            Self::NoLifetime => ("vendor:ambitgate:no_lifetime", "`wall_clock_ms` leaves no time"),
            Self::UnknownMember => (
                "vendor:ambitgate:unknown_member",
                "a member is misspelt, or is a restriction that would not be enforced",
            ),
        }
    }

    /// The refusal that a fault in the manifest `document` amounts to.
    pub fn of(finding: &Finding, document: &Value) -> Self {
        let steps: Vec<_> = finding.path.split('/').skip(1).collect();
        let is_text = document.pointer(&finding.path).is_some_and(Value::is_string);
        let no_purpose = document.pointer("/intent/purpose").is_none_or(|purpose| purpose == "");
        match steps[..] {
            ["allow", "read_paths" | "write_paths", _] if is_text => Self::PathEscapes,
            ["intent"] | ["intent", "purpose"] if no_purpose => Self::NoPurpose,
            _ => Self::InvalidManifest,
        }
    }
}

impl Manifest {
    /// What the schema lets through but this issuer refuses, since it could not enforce it.
    pub fn unenforceable(&self) -> Vec<(Refusal, Finding)> {
        let mut found = Vec::new();
        let major = self.schema_version.split('.').next().and_then(|major| major.parse().ok());
        if major != Some(1_u32) {
            let finding = Finding::new("/schema_version", "only version 1.x can be issued");
            found.push((Refusal::UnsupportedVersion, finding));
        }
        for (list, hosts) in
            [("/allow/hosts", &self.allow.hosts), ("/deny/hosts", &self.deny.hosts)]
        {
            found.extend(hosts.iter().enumerate().filter_map(|(index, host)| {
                let message = check_host(host).err()?;
                Some((Refusal::AmbiguousHost, Finding::new(format!("{list}/{index}"), message)))
            }));
        }
        let lists = [
            ("/allow/read_paths", Vec::from_iter(self.allow.read_paths.iter().map(|g| g.as_str()))),
            ("/allow/write_paths", self.allow.write_paths.iter().map(|g| g.as_str()).collect()),
            ("/deny/paths", self.deny.paths.iter().map(|g| g.as_str()).collect()),
        ];
        let mut room = MAX_GLOB_BYTES;
        for (list, globs) in lists {
            found.extend(globs.into_iter().enumerate().find_map(|(index, glob)| {
                let message = check_glob(glob, &mut room).err()?;
                Some((Refusal::GlobTooLarge, Finding::new(format!("{list}/{index}"), message)))
            }));
        }
        found
    }
}

/// `2130706433`, `127.1` and `*.0.0.1` pass the identity rule, but no request is ever spelled so
/// once it is normalised: as a deny, such an entry would protect nothing.
pub(super) fn check_host(entry: &HostPattern) -> Result<(), String> {
    let example = entry.replacen('*', "a", 1);
    match example.parse::<Host>() {
        Ok(host) if host.as_str() == example => Ok(()),
        Ok(host) => Err(format!("{} is another spelling of `{host}`; write that", quote(entry))),
        Err(_) => Err(format!("{} is neither a name nor a dotted IPv4 address", quote(entry))),
    }
}

/// Takes what the glob needs from `room`.
pub(super) fn check_glob(glob: &str, room: &mut usize) -> Result<(), String> {
    *room = room.checked_sub(glob_size(glob)?).ok_or_else(|| {
        format!("the globs of a manifest have at most {MAX_GLOB_BYTES} bytes together")
    })?;
    Ok(())
}
