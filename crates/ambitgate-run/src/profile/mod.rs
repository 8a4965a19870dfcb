//! Profiles: what an agent or a toolchain needs in a run, as data.
//!
//! A profile has no authority. Its entries go into a manifest, which the root policy bounds.

mod arguments;
mod catalogue;
mod credentials;
mod file;
mod service;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use ambitgate::lease::{
    Action, Allow, Deny, Entry, Grant, List, Manifest, Place, Policy, Reason, Verdict,
};
use ambitgate::{Error, Result, files};
use ambitgate_sandbox::{CACHE, HOME};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

pub use self::catalogue::{Catalogue, Listed};
pub use self::credentials::Withheld;
use self::file::{HomePath, Profile};
use crate::environment::Variable;

/// Profiles that are used together, with the services that this user's tools use.
#[derive(Debug, Default)]
pub struct Profiles {
    all: Vec<Resolved>,
    workspace: PathBuf,
}

#[derive(Debug)]
struct Resolved {
    name: String,
    profile: Profile,
    /// What was found for each service.
    answers: BTreeMap<String, String>,
}

/// What profiles put in a run's private home.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct HomeLayout {
    pub(crate) copies: BTreeMap<HomePath, String>,
    pub(crate) initial: BTreeMap<HomePath, String>,
    pub(crate) files: BTreeMap<HomePath, String>,
    // The rest reaches outside the sandbox, so a request from inside one cannot carry it.
    #[serde(skip)]
    pub(crate) keep_cache: bool,
    /// Directories that are kept for each workspace.
    #[serde(skip)]
    pub(crate) cached: Vec<HomePath>,
    /// Each directory with the profile that keeps it.
    #[serde(skip)]
    pub(crate) keep: BTreeMap<HomePath, String>,
    #[serde(skip)]
    pub(crate) settings: Vec<HomePath>,
}

impl Profiles {
    /// Reads the profiles, and asks the user's tools for their services, all at once.
    pub fn resolve(catalogue: &Catalogue, names: &[String], workspace: &Path) -> Result<Self> {
        let profiles = catalogue.with_included(names)?;
        let workspace = &workspace.canonicalize().map_err(|error| {
            Error::invalid("workspace_invalid", error).about(files::shown(workspace))
        })?;
        let answers: Vec<BTreeMap<String, String>> = thread::scope(|scope| {
            let asked = Vec::from_iter(profiles.iter().map(|(_, profile)| {
                let services = profile.url.iter();
                Vec::from_iter(services.map(|(key, it)| (key, scope.spawn(|| it.find(workspace)))))
            }));
            let found = asked.into_iter().map(|asked| {
                let found =
                    asked.into_iter().filter_map(|(key, it)| Some((key.clone(), it.join().ok()??)));
                found.collect()
            });
            found.collect()
        });
        let resolved = |((name, profile), answers)| Resolved { name, profile, answers };
        let all = profiles.into_iter().zip(answers).map(resolved).collect();
        Ok(Self { all, workspace: workspace.clone() })
    }

    /// Adds what the profiles ask for to a manifest.
    ///
    /// Beside `**`, the manifest's own paths would mean nothing. So any path of its own takes the
    /// place of that entry for writing, and a read path takes its place for reading.
    pub fn add_to(&self, manifest: &mut Value) {
        let has = |list| manifest["allow"][list].as_array().is_some_and(|paths| !paths.is_empty());
        let (mut allow, deny) = self.entries();
        allow.read_paths.retain(|path| path.as_str() != "**" || !has("read_paths"));
        let has_paths = has("read_paths") || has("write_paths");
        allow.write_paths.retain(|path| path.as_str() != "**" || !has_paths);
        add_entries(manifest, &allow, &deny);
    }

    /// What the policy lacks of all that the profiles ask for, and its denies that are in the way.
    pub fn beyond(&self, policy: &Arc<Policy>) -> Vec<Entry> {
        let parent = policy.as_parent();
        let place = Place { workspace: "/".into(), ..Place::default() };
        let grant = Grant::new(parent.clone(), policy.clone(), place);
        let denial = |action| match grant.decide(&action) {
            Verdict::Deny(denial) => Some(denial),
            _ => None,
        };
        let mut entries = Vec::new();
        for url in self.all.iter().flat_map(Resolved::urls) {
            let Some((host, port)) = url.host_str().zip(url.port_or_known_default()) else {
                continue;
            };
            let Some(denial) = denial(Action::host(&format!("{host}:{port}"))) else { continue };
            let is_plain = url.port().is_none() && denial.code != Reason::PortNotAllowed;
            entries.push(match is_plain {
                true => Entry { list: List::Hosts, value: host.into() },
                false => Entry { list: List::Providers, value: url.origin().ascii_serialization() },
            });
            entries.extend(denial.denied_by);
        }
        for Resolved { profile, .. } in &self.all {
            let file::Allow { tools, commands, hosts, .. } = &profile.allow;
            let asked = (commands.iter().map(|it| (List::Commands, &**it, Action::command(it))))
                .chain(tools.iter().map(|it| (List::Tools, &**it, Action::Tool(it.clone()))));
            for (list, value, action) in asked {
                let Some(denial) = denial(action) else { continue };
                entries.push(Entry { list, value: value.into() });
                entries.extend(denial.denied_by);
            }
            let mut declared = Manifest { allow: Allow::default(), ..parent.clone() };
            declared.allow.tools.clone_from(&parent.allow.tools);
            declared.allow.hosts.clone_from(hosts);
            let Ok(granted) = ambitgate_core::lease::narrow(&declared, &parent) else { continue };
            for host in hosts {
                let denied_by = denial(Action::host(host)).and_then(|denial| denial.denied_by);
                let is_lacking = !granted.allow.hosts.contains(host);
                entries.extend(
                    is_lacking.then(|| Entry { list: List::Hosts, value: host.to_string() }),
                );
                entries.extend(denied_by);
            }
        }
        entries
    }

    /// In order: a later one wins over an earlier one of the same name.
    pub fn variables(&self) -> Vec<Variable> {
        let set = self.all.iter().flat_map(|resolved| {
            let set = resolved.profile.environment.set.iter();
            set.filter_map(|(name, text)| Some(Variable::new(name, Some(&resolved.expand(text)?))))
        });
        self.passed().chain(set.flatten()).collect()
    }

    pub fn home(&self) -> Result<HomeLayout> {
        let mut layout = HomeLayout::default();
        for resolved in &self.all {
            let file::Home { keep_cache, cached, keep, settings, copies, initial, files } =
                &resolved.profile.home;
            layout.keep_cache |= keep_cache;
            layout.keep.extend(keep.iter().map(|path| (path.clone(), resolved.name.clone())));
            layout.cached.extend_from_slice(cached);
            layout.settings.extend_from_slice(settings);
            layout.initial.extend(initial.clone());
            for path in copies {
                let own = settings::read(path, &self.workspace)?;
                layout.copies.extend(own.map(|text| (path.clone(), text)));
            }
            for (path, text) in files {
                let Some(mut text) = resolved.expand(text) else { continue };
                if copies.contains(path) {
                    let own = layout.copies.entry(path.clone()).or_default();
                    *own = settings::merged_toml(path, own, &text)?;
                    continue;
                }
                if settings.contains(path) {
                    text = settings::merged(path, &text, &self.workspace)?;
                }
                layout.files.insert(path.clone(), text);
            }
        }
        Ok(layout)
    }

    fn entries(&self) -> (Allow, Deny) {
        let (mut allow, mut deny) = (Allow::default(), Deny::default());
        for resolved @ Resolved { profile, .. } in &self.all {
            allow.tools.extend_from_slice(&profile.allow.tools);
            allow.commands.extend_from_slice(&profile.allow.commands);
            allow.hosts.extend(resolved.urls().filter_map(|url| url.host_str()?.parse().ok()));
            allow.hosts.extend_from_slice(&profile.allow.hosts);
            allow.read_paths.extend_from_slice(&profile.allow.read_paths);
            allow.write_paths.extend_from_slice(&profile.allow.write_paths);
            deny.commands.extend_from_slice(&profile.deny.commands);
            deny.paths.extend_from_slice(&profile.deny.paths);
            deny.hosts.extend_from_slice(&profile.deny.hosts);
        }
        (allow, deny)
    }
}

impl Resolved {
    fn urls(&self) -> impl Iterator<Item = Url> {
        self.answers.values().filter_map(|answer| answer.parse().ok())
    }

    fn passes(&self, name: &str) -> bool {
        self.profile.environment.pass.iter().any(|pattern| fits(pattern, name))
    }

    /// Fills in each `${NAME}` that is known. `None` if the text names a URL that was not found.
    fn expand(&self, text: &str) -> Option<String> {
        let mut text = text.replace("${home}", HOME).replace("${cache}", CACHE);
        for key in self.profile.url.keys() {
            let placeholder = format!("${{{key}}}");
            if text.contains(&placeholder) {
                text = text.replace(&placeholder, self.answers.get(key)?);
            }
        }
        Some(text)
    }
}

/// A final `*` matches any rest.
fn fits(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start))
}

/// Adds entries to a manifest's lists. A list that is missing is left for the issuer to report.
pub fn add_entries(manifest: &mut Value, allow: &Allow, deny: &Deny) {
    for (table, added) in [("allow", json!(allow)), ("deny", json!(deny))] {
        for (name, entries) in added.as_object().into_iter().flatten() {
            let list = manifest.pointer_mut(&format!("/{table}/{name}"));
            let Some(list) = list.and_then(Value::as_array_mut) else { continue };
            for entry in entries.as_array().into_iter().flatten() {
                if !list.contains(entry) {
                    list.push(entry.clone());
                }
            }
        }
    }
}
