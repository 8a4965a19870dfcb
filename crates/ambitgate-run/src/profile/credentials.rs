//! The keys that profiles name. The proxy holds one where the policy lets it, and none goes inside.

use std::cell::LazyCell;
use std::env;

use ambitgate::lease::{Credential, CredentialName, Entry, Host, List, Policy, ToolName};

use super::{Profiles, Resolved};
use crate::Variable;

/// The last words of names that a wildcard does not pass on.
const SECRET_WORDS: [&str; 6] = ["HEADERS", "KEY", "PASSPHRASE", "PASSWORD", "SECRET", "TOKEN"];
/// No credential can hold a shorter value, such as the word that a local model takes for a key.
const MIN_SECRET_LEN: usize = 8;

/// A variable that a profile names and that is kept out, with no credential to hold it.
#[derive(Debug)]
pub struct Withheld {
    pub variable: String,
    /// What the root policy needs, for the proxy to put it in.
    pub lacking: Option<Entry>,
}

impl Profiles {
    /// The tools of the credentials whose variable a profile passes, for a service that it uses.
    /// One with no secret is left out, so that an agent can still sign in by itself.
    pub fn credentials(&self, policy: &Policy) -> Vec<ToolName> {
        self.usable(policy).map(|(name, _)| name.tool().clone()).collect()
    }

    /// Less those that the user gives the command in `given`.
    pub fn withheld(&self, policy: &Policy, given: &[Variable]) -> Vec<Withheld> {
        let known = LazyCell::new(Policy::default);
        let is_withheld = |name: &String| {
            self.is_secret(name, &known)
                && given.iter().all(|it| it.name() != name)
                && self.usable(policy).all(|(_, held)| held.env != *name)
        };
        let withheld = self.passed_names().filter(is_withheld).map(|variable| {
            let passing = self.all.iter().filter(|it| it.passes(&variable));
            let host = passing.flat_map(Resolved::hosts).next();
            let name = credential_of(&variable, policy).or(credential_of(&variable, &known));
            let value = name.zip(host).map(|(it, host)| format!("{it}={host}"));
            let lacking = value.map(|value| Entry { list: List::Credentials, value });
            Withheld { variable, lacking }
        });
        withheld.collect()
    }

    /// A provider's key becomes a stand-in, since a client may not start without one.
    pub(super) fn passed(&self) -> impl Iterator<Item = Variable> {
        let known = LazyCell::new(Policy::default);
        self.passed_names().filter_map(move |name| {
            let value = match self.is_secret(&name, &known) {
                true => Some(credential_of(&name, &known)?.stand_in()),
                false => None,
            };
            Variable::new(&name, value.as_deref()).ok()
        })
    }

    fn passed_names(&self) -> impl Iterator<Item = String> {
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        names.filter(|name| self.all.iter().any(|resolved| resolved.passes(name)))
    }

    fn is_secret(&self, name: &str, known: &Policy) -> bool {
        let is_named = |it: &Resolved| it.profile.environment.pass.iter().any(|it| it == name);
        let sounds_secret = name.rsplit('_').next().is_some_and(|it| SECRET_WORDS.contains(&it));
        env::var_os(name).is_some_and(|value| value.len() >= MIN_SECRET_LEN)
            && (credential_of(name, known).is_some()
                || sounds_secret && !self.all.iter().any(is_named))
    }

    fn usable<'p>(
        &self,
        policy: &'p Policy,
    ) -> impl Iterator<Item = (&'p CredentialName, &'p Credential)> {
        policy.credentials.iter().filter(|(_, credential)| {
            let Credential { env, file, command, .. } = credential;
            let uses =
                |it: &Resolved| it.passes(env) && it.hosts().iter().any(|it| credential.is_for(it));
            (file.is_some() || command.is_some() || is_set(env)) && self.all.iter().any(uses)
        })
    }
}

impl Resolved {
    /// Those of its services, or with none found, those that the program uses by itself.
    fn hosts(&self) -> Vec<Host> {
        let found = Vec::from_iter(self.urls().filter_map(|it| it.host_str()?.parse().ok()));
        let listed = self.profile.allow.hosts.iter().filter_map(|it| it.as_str().parse().ok());
        if found.is_empty() { listed.collect() } else { found }
    }
}

fn credential_of<'p>(variable: &str, policy: &'p Policy) -> Option<&'p CredentialName> {
    policy.credentials.iter().find(|(_, it)| it.env == variable).map(|(name, _)| name)
}

fn is_set(name: &str) -> bool {
    env::var(name).is_ok_and(|value| !value.trim().is_empty())
}
