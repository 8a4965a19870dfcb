//! Codex silently skips a hook unless the user's `config.toml` has its digest, under a key that is
//! the hook's file and its place there.

use std::path::{Path, PathBuf};

use ambitgate::lease::resolve;
use ambitgate::{Digest, Error, Result, files};
use ambitgate_core::json;
use serde_json::json;
use toml_edit::{DocumentMut, Item, Table, TableLike, value};

use super::{MAX_BYTES, Settings, replace};
use crate::agent::{Agent, directory};
use crate::worktrees::Repository;

/// Codex's `config.toml`. Whatever is not about hooks is kept as it is written.
pub struct CodexTrust {
    path: PathBuf,
    saved: String,
    config: DocumentMut,
}

impl CodexTrust {
    pub fn open() -> Result<Self> {
        let home = Agent::Codex.home().ok_or_else(|| Error::invalid("usage", "HOME is not set"))?;
        let path = home.join("config.toml");
        let saved = if path.exists() { files::read_text(&path, MAX_BYTES)? } else { String::new() };
        let config = saved.parse().map_err(|error| invalid(&path, &error))?;
        Ok(Self { path, saved, config })
    }

    /// Fails if Codex would not read the hooks of `project`, or of the user where that is `None`.
    pub fn require_hooks(&self, project: Option<&Path>) -> Result<()> {
        let setting =
            |names: &[&str]| names.iter().try_fold(self.config.as_item(), |it, name| it.get(name));
        if setting(&["features", "hooks"]).and_then(Item::as_bool) == Some(false) {
            let error = invalid(&self.path, &"`features.hooks` would switch it off");
            return Err(error.help("remove that setting, then install again"));
        }
        let Some(project) = project else { return Ok(()) };
        let top = Repository::around(project).and_then(|it| it.git.parent().map(PathBuf::from));
        let level = |path: PathBuf| setting(&["projects", path.to_str()?, "trust_level"])?.as_str();
        if [project.into()].into_iter().chain(top).find_map(level) != Some("trusted") {
            let why = "Codex does not trust this project, and so would not run the hook";
            return Err(Error::invalid("settings_invalid", why)
                .help("start `codex` here once and trust the project, or give --scope user"));
        }
        Ok(())
    }

    /// Trusts our hook in `after`, and keeps the trust of the others that moved since `before`.
    pub fn follow(&mut self, before: &Settings, after: &Settings) -> Result<()> {
        if !before.has_hook() && !after.has_hook() {
            return Ok(());
        }
        // Codex resolves each folder but its default home.
        let is_default = directory("CODEX_HOME").is_none()
            && Agent::Codex.user_settings().as_ref() == Some(&after.path);
        let folder = after.path.parent().unwrap_or(&after.path);
        let resolved = resolve(folder).ok().filter(|_| !is_default).unwrap_or(folder.into());
        let file = resolved.join(after.path.file_name().unwrap_or_default());
        let key = |(group, hook)| format!("{}:pre_tool_use:{group}:{hook}", file.display());
        let state = table(self.config.as_table_mut(), "hooks").and_then(|it| table(it, "state"));
        let state = state.ok_or_else(|| invalid(&self.path, &"`hooks.state` is not a table"))?;

        let others = before.hooks(false).into_iter().zip(after.hooks(false));
        let moved = others.filter(|(from, to)| from != to);
        let moved = Vec::from_iter(moved.map(|(from, to)| (key(to), state.remove(&key(from)))));
        let mut ours = None;
        for place in before.hooks(true) {
            ours = state.remove(&key(place));
        }
        for (key, entry) in moved {
            entry.and_then(|entry| state.insert(&key, entry));
        }
        for place @ (group, hook) in after.hooks(true) {
            let mut hook = after.groups()[group]["hooks"][hook].clone();
            hook["async"] = false.into();
            let identity = json!({"event_name": "pre_tool_use", "matcher": "*", "hooks": [hook]});
            let digest = format!("sha256:{}", Digest::of(json::canonical(&identity)));
            let mut entry = ours.take().and_then(|it| it.into_table().ok()).unwrap_or_default();
            entry.remove("enabled");
            entry["trusted_hash"] = value(digest);
            state.insert(&key(place), entry.into());
        }
        Ok(())
    }

    pub fn is_changed(&self) -> bool {
        self.config.to_string() != self.saved
    }

    pub fn save(&self) -> Result<()> {
        if self.is_changed() { replace(&self.path, &self.config.to_string()) } else { Ok(()) }
    }
}

/// A table that is made here gets no heading of its own.
fn table<'a>(parent: &'a mut dyn TableLike, name: &str) -> Option<&'a mut dyn TableLike> {
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    parent.entry(name).or_insert(implicit.into()).as_table_like_mut()
}

fn invalid(path: &Path, why: &dyn std::fmt::Display) -> Error {
    Error::invalid("settings_invalid", why).about(files::shown(path))
}
