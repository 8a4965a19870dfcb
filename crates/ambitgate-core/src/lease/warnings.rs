//! Entries that are valid, but do not do what they seem to.

use foldhash::HashSet;

use super::matcher::HostSet;
use super::{Credential, Finding, Grant, Manifest};
use crate::suggest::nearest;
use crate::text::quote;

/// Of each kind. Each searches the lists for what was meant.
const MAX_WARNINGS: usize = 20;

/// The `approvals` that are none of the `listed` tools and commands. They cannot be refused, since
/// one may name a subcommand or a program in the workspace.
pub(super) fn unmatched_approvals<'a>(
    approvals: impl Iterator<Item = &'a str>,
    listed: impl Iterator<Item = &'a str> + Clone,
) -> impl Iterator<Item = Finding> {
    let known = std::cell::LazyCell::new({
        let listed = listed.clone();
        move || HashSet::from_iter(listed)
    });
    let unmatched = approvals.enumerate().filter(move |(_, name)| !known.contains(name));
    unmatched.take(MAX_WARNINGS).map(move |(index, name)| {
        let (meant, name) = (meant(name, listed.clone()), quote(name));
        let message = format!(
            "{name} in approvals is not in allow.tools or allow.commands, so it holds back none \
             of them{meant}"
        );
        Finding::new(format!("/approvals/{index}"), message)
    })
}

fn meant<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> String {
    nearest(given, known).map(|it| format!("; did you mean {}?", quote(it))).unwrap_or_default()
}

impl Manifest {
    fn unmatched_approvals(&self) -> impl Iterator<Item = String> {
        let commands = self.allow.commands.iter().chain(&self.deny.commands).map(|it| it.as_str());
        let listed = self.allow.tools.iter().map(|it| it.as_str()).chain(commands);
        unmatched_approvals(self.approvals.iter().map(|it| it.as_str()), listed)
            .map(|it| it.message)
    }

    /// What to tell whoever asked with this manifest and got `grant`. Each is safe for a terminal.
    pub fn warnings(&self, grant: &Grant) -> Vec<String> {
        let policy = grant.policy();
        let mut warnings = Vec::from_iter(self.unmatched_approvals());
        if !policy.approvals.is_empty() {
            let root = policy.as_parent();
            warnings.extend(root.unmatched_approvals().map(|it| format!("the root policy: {it}")));
        }
        let asked = self.allow.tools.iter().filter(|tool| is_like_credential(tool));
        warnings.extend(asked.filter_map(|tool| unusable(tool, grant)).take(MAX_WARNINGS));
        warnings
    }
}

/// The plural is how the policy spells its table.
fn is_like_credential(tool: &str) -> bool {
    ["credential:", "credentials:"].iter().any(|it| tool.starts_with(it))
}

/// Why the lease can do nothing with the credential that `tool` asks for.
fn unusable(tool: &str, grant: &Grant) -> Option<String> {
    let credentials = &grant.policy().credentials;
    let why = match credentials.iter().find(|(name, _)| name.tool().as_str() == tool) {
        None => {
            let meant = meant(tool, credentials.keys().map(|name| name.tool().as_str()));
            format!("the root policy has no such credential{meant}")
        }
        Some(_) if !grant.grants_tool(tool) => "the parent lease does not hold it".into(),
        Some((_, credential)) if reaches(grant.manifest(), credential) => return None,
        Some((_, credential)) => {
            let hosts = Vec::from_iter(credential.hosts.iter().map(|host| quote(host)));
            format!("the lease is granted none of its hosts, {}", hosts.join(", "))
        }
    };
    Some(format!("{} cannot be used: {why}", quote(tool)))
}

/// Either list may have the wildcard that covers an entry of the other.
fn reaches(granted: &Manifest, credential: &Credential) -> bool {
    let (granted, own) = (&granted.allow.hosts, &credential.hosts);
    [(granted, own), (own, granted)].into_iter().any(|(wider, narrower)| {
        let wider = HostSet::new(wider);
        narrower.iter().any(|host| wider.contains(host))
    })
}
