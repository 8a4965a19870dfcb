//! A profile's file.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use ambitgate::lease::{AllowPath, CommandName, DenyPath, HostPattern, ToolName};
use ambitgate_core::text::quote;
use serde::{Deserialize, Serialize};

use super::service::Service;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub description: String,
    #[serde(default)]
    pub include: Vec<String>,
    #[serde(default)]
    pub allow: Allow,
    #[serde(default)]
    pub deny: Deny,
    #[serde(default)]
    pub url: BTreeMap<String, Service>,
    #[serde(default)]
    pub environment: Environment,
    #[serde(default)]
    pub home: Home,
    /// By the program that gets them.
    #[serde(default)]
    pub arguments: BTreeMap<CommandName, Vec<String>>,
    /// The user's arguments that would undo those.
    #[serde(default)]
    pub refuse: BTreeMap<CommandName, Vec<String>>,
}

impl Profile {
    /// What the types let through, and a run would take as it stands or leave out.
    pub fn check(&self) -> Result<(), String> {
        let mut defaults =
            self.url.iter().filter_map(|(key, it)| Some((key, it.default.as_ref()?)));
        if let Some((key, _)) = defaults.find(|(_, url)| !url.has_host()) {
            return Err(format!("the default of {} needs a scheme, such as https://", quote(key)));
        }
        let set = self.environment.set.values().flat_map(|text| text.split("${").skip(1));
        let is_known =
            |name: &str| ["cache", "home"].contains(&name) || self.url.contains_key(name);
        if let Some((name, _)) = set.filter_map(|it| it.split_once('}')).find(|it| !is_known(it.0))
        {
            return Err(format!("{} is not `home`, `cache` or the name of a url", quote(name)));
        }
        let allowed = self.allow.read_paths.iter().chain(&self.allow.write_paths);
        let denied = self.deny.paths.iter().map(|it| it.as_str());
        allowed.map(|it| it.as_str()).chain(denied).try_for_each(refuse_home_variable)
    }
}

fn refuse_home_variable(path: &str) -> Result<(), String> {
    match ["$HOME", "${HOME}", "${home}"].iter().any(|it| path.starts_with(it)) {
        true => Err(format!("{} has a variable, which is not filled in; write `~`", quote(path))),
        false => Ok(()),
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    pub tools: Vec<ToolName>,
    pub commands: Vec<CommandName>,
    pub hosts: Vec<HostPattern>,
    pub read_paths: Vec<AllowPath>,
    pub write_paths: Vec<AllowPath>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Deny {
    pub commands: Vec<CommandName>,
    pub paths: Vec<DenyPath>,
    pub hosts: Vec<HostPattern>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Environment {
    /// A final `*` matches any rest.
    pub pass: Vec<String>,
    pub set: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Home {
    pub keep_cache: bool,
    pub cached: Vec<HomePath>,
    pub keep: Vec<HomePath>,
    pub settings: Vec<HomePath>,
    pub copies: Vec<HomePath>,
    pub initial: BTreeMap<HomePath, String>,
    pub files: BTreeMap<HomePath, String>,
}

/// A relative path that stays inside a home directory.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Deref,
)]
#[serde(try_from = "String")]
#[deref(forward)]
pub struct HomePath(String);

impl TryFrom<String> for HomePath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        refuse_home_variable(&text)?;
        let path = text.strip_prefix("~/").unwrap_or(&text).trim_end_matches('/');
        let is_name = |part| matches!(part, Component::Normal(_));
        match Path::new(path).components().all(is_name) && !["", "~"].contains(&path) {
            true => Ok(Self(path.into())),
            false => Err(format!("{} is not a path inside `~`", quote(&text))),
        }
    }
}
