//! The keys that profiles pass on, which the proxy holds instead wherever the policy lets it.

use std::collections::BTreeSet;
use std::env;

use ambitgate::lease::{Credential, CredentialName, Host, Policy, ToolName};

use super::{Profiles, Resolved};

impl Profiles {
    /// The tools of the credentials whose variable a profile passes, for a service that it uses.
    /// One with no secret is left out, so that an agent can still sign in by itself.
    pub fn credentials(&self, policy: &Policy) -> Vec<ToolName> {
        self.usable(policy).map(|(name, _)| name.tool().clone()).collect()
    }

    /// The providers' keys that go into the sandbox as they are. One for a model on this machine
    /// is only a formality.
    pub fn exposed_keys(&self, policy: &Policy) -> BTreeSet<String> {
        let is_passed = |name: &String| {
            let is_remote = |it: &Resolved| it.hosts().any(|host| !host.is_local());
            is_set(name) && self.all.iter().any(|it| it.passes(name) && is_remote(it))
        };
        let is_held = |name: &String| self.usable(policy).any(|(_, held)| held.env == *name);
        let known = Policy::default().credentials.into_values().map(|credential| credential.env);
        known.filter(|name| is_passed(name) && !is_held(name)).collect()
    }

    fn usable<'p>(
        &self,
        policy: &'p Policy,
    ) -> impl Iterator<Item = (&'p CredentialName, &'p Credential)> {
        policy.credentials.iter().filter(|(_, credential)| {
            let Credential { env, file, command, .. } = credential;
            let uses =
                |it: &Resolved| it.passes(env) && it.hosts().any(|it| credential.is_for(&it));
            (file.is_some() || command.is_some() || is_set(env)) && self.all.iter().any(uses)
        })
    }
}

impl Resolved {
    fn hosts(&self) -> impl Iterator<Item = Host> {
        self.urls.values().filter_map(|url| url.host_str()?.parse().ok())
    }
}

fn is_set(name: &str) -> bool {
    env::var(name).is_ok_and(|value| !value.trim().is_empty())
}
