//! Where protected names lead, if they are symbolic links or git is told to look elsewhere.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ambitgate_core::lease::protected::{Change, Disk, IN_GIT, SETTINGS};
use ambitgate_core::lease::{Place, Trace};
use serde::{Deserialize, Serialize};

use super::git_config::{GitConfig, settings, text_of};
use super::walk::{entries, walk};

const MAX_REMEMBERED: usize = 50_000;

/// The hooks that git runs in a working tree.
#[rustfmt::skip]
const HOOK_NAMES: [&str; 18] = [
    "applypatch-msg", "commit-msg", "post-applypatch", "post-checkout", "post-commit",
    "post-index-change", "post-merge", "post-rewrite", "pre-applypatch", "pre-auto-gc",
    "pre-commit", "pre-merge-commit", "pre-push", "pre-rebase", "prepare-commit-msg",
    "push-to-checkout", "reference-transaction", "sendemail-validate",
];

#[derive(Debug)]
pub struct Targets {
    workspace: PathBuf,
    home: Option<PathBuf>,
    /// The user's own `core.hooksPath`, which holds in every repository.
    hooks: Vec<PathBuf>,
    /// What the user's configuration leads to, and the root, its submodules and the repositories
    /// around it.
    from_outside: Vec<PathBuf>,
    /// For each directory that was written under, what a repository there leads to.
    from_nested: HashMap<OsString, Vec<PathBuf>>,
    /// What any repository in the workspace leads to. Only a file named like a hook is worth the
    /// walk that finds them.
    from_anywhere: Option<Vec<PathBuf>>,
}

/// What is known of `Targets` from the start, in a form that can be sent. It has none of the text
/// of git's settings, which may hold credentials.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct OutsideTargets {
    hooks: Vec<OsString>,
    paths: Vec<OsString>,
}

impl OutsideTargets {
    pub fn read(place: &Place) -> Self {
        let Targets { hooks, from_outside, .. } = Targets::new(place);
        let [hooks, paths] =
            [hooks, from_outside].map(|it| it.into_iter().map(Into::into).collect());
        Self { hooks, paths }
    }
}

impl Targets {
    pub fn new(place: &Place) -> Self {
        let mut targets = Self::knowing(place, OutsideTargets::default());
        targets.look_outside();
        targets
    }

    pub fn knowing(place: &Place, OutsideTargets { hooks, paths }: OutsideTargets) -> Self {
        let (workspace, home) = (place.workspace.clone(), place.user_home.clone());
        let [hooks, from_outside] =
            [hooks, paths].map(|it| it.into_iter().map(Into::into).collect());
        let (from_nested, from_anywhere) = Default::default();
        Self { workspace, home, hooks, from_outside, from_nested, from_anywhere }
    }

    pub fn cover(&mut self, change: Change, disk: &impl Disk) -> bool {
        let is_covered = |target: &PathBuf| change.covers(target);
        if self.from_outside.iter().any(is_covered) {
            return true;
        }
        let Ok(relative) = change.path.strip_prefix(&self.workspace) else { return false };
        let mut top = self.workspace.clone();
        for name in relative.parent().into_iter().flatten().take_while(|name| *name != ".git") {
            top.push(name);
            if !self.from_nested.contains_key(top.as_os_str()) {
                self.look_at(&top, disk);
            }
            // A bare repository can be taken apart, and another made in its place.
            let is_discarded = || {
                disk.has(&top.join(".git")) != Some(true)
                    && (change.removes || disk.is_new(&top) || !disk.is_git_directory(&top))
            };
            let targets = self.from_nested.get(top.as_os_str());
            if targets.into_iter().flatten().any(is_covered) && !is_discarded() {
                return true;
            }
        }
        if relative.file_name().is_some_and(|name| HOOK_NAMES.iter().any(|hook| name == *hook)) {
            self.look_everywhere(disk);
        }
        self.from_anywhere.iter().flatten().any(is_covered)
    }

    pub fn all(&mut self, disk: &impl Disk) -> impl Iterator<Item = &PathBuf> {
        self.look_everywhere(disk);
        self.from_outside.iter().chain(self.from_anywhere.iter().flatten())
    }

    fn look_everywhere(&mut self, disk: &impl Disk) {
        if self.from_anywhere.is_none() {
            let gits = walk(&self.workspace).filter(|entry| entry.file_name() == ".git");
            let gits = gits.map(|entry| entry.path()).filter(|git| !disk.is_new(git));
            let targets = gits.filter_map(|git| Some(self.of_repository(git.parent()?)));
            self.from_anywhere = Some(targets.flatten().collect());
        }
    }

    fn look_outside(&mut self) {
        let home = self.home.as_deref();
        let named = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let settings = named("XDG_CONFIG_HOME").or_else(|| Some(home?.join(".config")));
        let files = [
            Some("/etc/gitconfig".into()),
            named("GIT_CONFIG_SYSTEM"),
            named("GIT_CONFIG_GLOBAL"),
            settings.map(|settings| settings.join("git/config")),
            home.map(|home| home.join(".gitconfig")),
        ];
        let GitConfig { mut files, hooks } = GitConfig::read(files.into_iter().flatten(), home);
        files.extend(hooks.iter().filter(|path| path.is_absolute()).cloned());
        self.hooks = hooks;
        files.extend(self.workspace.ancestors().skip(1).flat_map(|top| self.named_by_git(top)));
        self.from_outside = [resolved(files, &self.workspace), self.of_root()].concat();
    }

    /// A submodule's hooks may be anywhere in the workspace, so those are not left until later.
    fn of_root(&self) -> Vec<PathBuf> {
        let modules = settings(&text_of(&self.workspace.join(".gitmodules"))).into_iter();
        let modules = modules.filter(|(_, key, _)| key == "path");
        let tops = modules.map(|(.., path)| self.workspace.join(path));
        let tops = tops.filter(|top| top.join(".git").exists());
        tops.chain([self.workspace.clone()]).flat_map(|top| self.of_repository(&top)).collect()
    }

    fn look_at(&mut self, top: &Path, disk: &impl Disk) {
        let git = top.join(".git");
        let targets = match disk.has(&git) {
            Some(true) if !disk.is_new(&git) => self.of_repository(top),
            Some(false) if !disk.is_new(top) && disk.is_git_directory(top) => {
                resolved(self.named_in(top, top), top)
            }
            Some(_) => Vec::new(),
            // Nothing can be written there now, and a directory that is closed can be opened again.
            None => return,
        };
        if self.from_nested.len() >= MAX_REMEMBERED {
            self.from_nested.clear();
        }
        self.from_nested.insert(top.into(), targets);
    }

    fn of_repository(&self, top: &Path) -> Vec<PathBuf> {
        // Most of these folders are absent, and the hook comes here at every write.
        let folder = |name: &'static str| name.split('/').next().unwrap_or(name);
        let groups = SETTINGS.chunk_by(|one, next| folder(one) == folder(next));
        let present = groups.filter(|group| top.join(folder(group[0])).symlink_metadata().is_ok());
        let has_link = |path: &PathBuf| {
            path.ancestors().take_while(|part| *part != top).any(|part| part.is_symlink())
        };
        let linked = present.flatten().map(|name| top.join(name)).filter(has_link);
        resolved(linked.chain(self.named_by_git(top)), top)
    }

    /// The configuration and the hooks of the working tree at `top`, if there is one.
    fn named_by_git(&self, top: &Path) -> Vec<PathBuf> {
        let link = top.join(".git");
        if link.symlink_metadata().is_err() {
            return Vec::new();
        }
        let own = text_of(&link).strip_prefix("gitdir:").map(|path| top.join(path.trim()));
        self.named_in(&own.unwrap_or(link), top)
    }

    /// The configuration and the hooks of the git directory `own`, whose hooks run in `top`.
    fn named_in(&self, own: &Path, top: &Path) -> Vec<PathBuf> {
        let common = own.join(text_of(&own.join("commondir")).trim_end());
        let files = [common.join("config"), own.join("config.worktree")];
        let GitConfig { mut files, hooks } = GitConfig::read(files, self.home.as_deref());
        let hooks = hooks.iter().chain(&self.hooks).map(|path| top.join(path));
        for directory in hooks.chain([common.join("hooks")]) {
            let links =
                entries(&directory).filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()));
            files.extend(links.map(|link| link.path()));
            files.push(directory);
        }
        // In a directory called `.git` these are protected by their names.
        files.extend(IN_GIT.iter().map(|name| own.join(name)).filter(|_| !own.ends_with(".git")));
        files
    }
}

/// Where `paths` end, and each link on the way. One that would cover the whole of `top`, as an
/// empty setting does, is left out.
fn resolved(paths: impl IntoIterator<Item = PathBuf>, top: &Path) -> Vec<PathBuf> {
    // What is missing now could be made.
    let trace = |path: PathBuf| Trace::of(&path, |name| Ok(fs::read_link(name).ok())).ok();
    let mut found: Vec<_> =
        paths.into_iter().filter_map(trace).flat_map(Trace::into_paths).collect();
    found.sort();
    found.dedup();
    found.retain(|path| !top.starts_with(path));
    found
}
