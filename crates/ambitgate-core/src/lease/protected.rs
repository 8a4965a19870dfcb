//! Files that would run code later, outside any lease. The sandbox and the hook both ask here.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Relative to the top of a project or of the user's home. Each covers what is under it.
#[rustfmt::skip]
pub const SETTINGS: &[&str] = &[
    ".claude.json", ".claude/agents", ".claude/commands", ".claude/hooks", ".claude/plugins",
    ".claude/settings.json", ".claude/settings.local.json", ".claude/skills", ".mcp.json",
    ".codex",
    ".copilot/config.json", ".copilot/hooks", ".copilot/mcp-config.json", ".copilot/settings.json",
    ".github/agents", ".github/copilot/settings.json", ".github/copilot/settings.local.json",
    ".github/extensions", ".github/hooks", ".github/lsp.json", ".github/mcp.json",
    ".cursor/hooks", ".cursor/hooks.json", ".cursor/mcp.json",
    ".gemini/commands", ".gemini/extensions", ".gemini/hooks", ".gemini/settings.json",
    ".config/opencode", ".opencode/agent", ".opencode/agents", ".opencode/command",
    ".opencode/commands", ".opencode/node_modules", ".opencode/opencode.json",
    ".opencode/opencode.jsonc", ".opencode/package.json", ".opencode/plugin", ".opencode/plugins",
    ".opencode/tool", ".opencode/tools", "opencode.json", "opencode.jsonc",
    ".vscode/launch.json", ".vscode/mcp.json", ".vscode/settings.json", ".vscode/tasks.json",
    ".envrc", ".gitconfig", ".husky", ".pre-commit-config.yaml",
    ".bash_aliases", ".bash_login", ".bash_logout", ".bash_profile", ".bashrc", ".profile",
    ".zlogin", ".zlogout", ".zprofile", ".zshenv", ".zshrc",
];

/// The names in a git directory that make git run something, or look elsewhere for what to run.
pub const IN_GIT: &[&str] =
    &["commondir", "config", CHECKED_CONFIG, "config.worktree", "gitdir", "hooks"];

/// Where a sandbox puts the settings that it has judged, until they take the place of `config`.
pub const CHECKED_CONFIG: &str = "config.checked";

/// The names by which git takes any directory for a git directory.
const GIT_MARKERS: &[&str] = &["HEAD", "commondir", "objects", "refs"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    File,
    Directory,
    Link,
}

/// Making, changing or removing one entry of a directory.
#[derive(Debug, Clone, Copy)]
pub struct Change<'a> {
    /// Absolute, with no symbolic link above its last name.
    pub path: &'a Path,
    pub kind: FileKind,
    pub removes: bool,
}

/// What a [`Change`] comes to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    Harmless,
    Protected,
    /// It helps to make this git directory, whose hooks and settings are then the agent's.
    Begins(PathBuf),
}

/// What the rule needs to know of the file system.
pub trait Disk {
    /// Whether anything has this name, or `None` if that cannot be told.
    fn has(&self, path: &Path) -> Option<bool>;

    /// Whether the agent began this git directory itself.
    fn is_new(&self, git: &Path) -> bool;

    /// By its names alone, since what they hold or lead to can change.
    fn is_git_directory(&self, directory: &Path) -> bool {
        let has = |name| self.has(&directory.join(name)) == Some(true);
        has("HEAD") && (has("commondir") || has("objects") && has("refs"))
    }
}

impl Change<'_> {
    /// Judges it by its name, in `top` and in each repository under that.
    pub fn effect(&self, top: &Path, disk: &impl Disk) -> Effect {
        let Ok(relative) = self.path.strip_prefix(top) else { return Effect::Harmless };
        if !relative.iter().any(could_matter) {
            return Effect::Harmless;
        }
        let names: Vec<&OsStr> = relative.iter().collect();
        let (mut folder, mut effect) = (top.to_owned(), Effect::Harmless);
        for (depth, name) in names.iter().enumerate() {
            let rest = &names[depth..];
            if name.eq_ignore_ascii_case(".git") {
                let git = folder.join(".git");
                if disk.is_new(&git) {
                    return effect;
                }
                match self.in_git(git, &rest[1..], disk) {
                    Effect::Harmless => {}
                    other => return other,
                }
            } else if could_matter(name) {
                let is_top = || depth == 0 || is_old(&folder.join(".git"), disk);
                let covers = |setting: &&str| covers(setting.split('/'), rest.iter(), self.kind);
                if SETTINGS.iter().any(covers) && is_top() {
                    return Effect::Protected;
                }
                match self.in_bare(&folder, name, disk) {
                    Effect::Harmless => {}
                    Effect::Protected => return Effect::Protected,
                    begins => effect = begins,
                }
            }
            folder.push(name);
        }
        effect
    }

    /// Whether it changes `protected`: it is under that, or stands in for a directory above it.
    pub fn covers(&self, protected: &Path) -> bool {
        covers(protected.iter(), self.path.iter(), self.kind)
    }

    fn in_git(&self, mut git: PathBuf, rest: &[&OsStr], disk: &impl Disk) -> Effect {
        let sensitive = match rest {
            [] => true,
            _ if self.kind == FileKind::Link => true,
            [first, worktree, inside @ ..] if is(first, &["worktrees"]) => {
                if disk.has(&git) != Some(false) {
                    git.extend([first, worktree]);
                }
                inside.first().is_none_or(|name| is(name, IN_GIT))
            }
            // A submodule's name can have slashes, and a branch can be called `config`.
            [first, inside @ ..] if is(first, &["modules"]) => {
                let mut own = inside.iter().skip(1).take_while(|name| !is(name, &["logs", "refs"]));
                own.any(|name| is(name, IN_GIT))
            }
            [first, ..] => is(first, IN_GIT),
        };
        match sensitive && !disk.is_new(&git) {
            true if is_old(&git, disk) => Effect::Protected,
            true => Effect::Begins(git),
            false => Effect::Harmless,
        }
    }

    /// A git directory under any other name, as a bare repository is. Caches and tests make and
    /// discard these, and one that is put together again begins anew, so removing is harmless.
    fn in_bare(&self, folder: &Path, name: &OsStr, disk: &impl Disk) -> Effect {
        let (is_setting, is_marker) = (is(name, IN_GIT), is(name, GIT_MARKERS));
        let is_in_git = folder.ends_with(".git")
            || folder.parent().is_some_and(|parent| parent.ends_with(".git/worktrees"));
        if !(is_setting || is_marker) || self.removes || is_in_git || disk.is_new(folder) {
            return Effect::Harmless;
        }
        if disk.is_git_directory(folder) {
            return if is_setting { Effect::Protected } else { Effect::Harmless };
        }
        let has_head = || is(name, &["HEAD"]) || disk.has(&folder.join("HEAD")) == Some(true);
        match is_marker && has_head() && disk.has(&folder.join(name)) == Some(false) {
            true => Effect::Begins(folder.into()),
            false => Effect::Harmless,
        }
    }
}

/// Any doubt counts as old, which protects.
fn is_old(git: &Path, disk: &impl Disk) -> bool {
    !disk.is_new(git) && disk.has(git) != Some(false)
}

/// Most paths have no such name, and cost nothing more.
fn could_matter(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
        || [IN_GIT, GIT_MARKERS, &["opencode.json", "opencode.jsonc"]].iter().any(|it| is(name, it))
}

/// Case is ignored, as some file systems ignore it.
fn is(name: &OsStr, known: &[&str]) -> bool {
    known.iter().any(|known| name.eq_ignore_ascii_case(known))
}

fn covers(
    mut protected: impl Iterator<Item = impl AsRef<OsStr>>,
    mut path: impl Iterator<Item = impl AsRef<OsStr>>,
    kind: FileKind,
) -> bool {
    loop {
        match (protected.next(), path.next()) {
            (None, _) => return true,
            (Some(_), None) => return kind != FileKind::Directory,
            (Some(one), Some(other)) if one.as_ref().eq_ignore_ascii_case(&other) => {}
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[derive(Default)]
    struct Names {
        present: HashSet<PathBuf>,
        new: HashSet<PathBuf>,
    }

    impl Disk for Names {
        fn has(&self, path: &Path) -> Option<bool> {
            Some(self.present.contains(path))
        }

        fn is_new(&self, git: &Path) -> bool {
            self.new.contains(git)
        }
    }

    fn effect(path: &Path, removes: bool, disk: &Names) -> Effect {
        Change { path, kind: FileKind::File, removes }.effect("/w".as_ref(), disk)
    }

    #[test]
    fn each_setting_is_protected_at_the_top_and_not_in_a_plain_folder() {
        for setting in SETTINGS {
            let at = |top: &str| effect(&Path::new(top).join(setting), false, &Names::default());
            assert_eq!([at("/w"), at("/w/a")], [Effect::Protected, Effect::Harmless], "{setting}");
        }
    }

    #[test]
    fn no_order_of_changes_leaves_an_unnamed_git_directory_with_the_agents_config() {
        let (folder, mut random) = (Path::new("/w/docs"), fastrand::Rng::with_seed(1));
        let names = [GIT_MARKERS, &["config"]].concat();
        let mut planted = 0;
        for _ in 0..2000 {
            let before = names.iter().filter(|_| random.bool()).map(|name| folder.join(name));
            let mut disk = Names { present: before.collect(), ..Names::default() };
            let mut has_own_config = false;
            for _ in 0..8 {
                let (name, removes) = (random.choice(&names).unwrap(), random.u8(..3) == 0);
                let path = folder.join(name);
                match effect(&path, removes, &disk) {
                    Effect::Protected => continue,
                    Effect::Begins(git) => drop(disk.new.insert(git)),
                    Effect::Harmless => {}
                }
                has_own_config |= *name == "config" && !removes;
                let _ =
                    if removes { disk.present.remove(&path) } else { disk.present.insert(path) };
                if has_own_config && disk.is_git_directory(folder) {
                    planted += 1;
                    assert!(disk.is_new(folder));
                }
            }
        }
        assert!(planted > 100);
    }
}
