//! Git's linked worktrees, in which agents work apart on the same project.

use std::fs;
use std::path::{Path, PathBuf};

use ambitgate::lease::resolve;

pub(crate) struct Repository {
    /// The top of the working tree.
    top: PathBuf,
    /// The git directory that all its worktrees share.
    pub git: PathBuf,
}

impl Repository {
    pub fn around(directory: &Path) -> Option<Self> {
        let (top, found) =
            directory.ancestors().find_map(|it| Some((it, it.join(".git").metadata().ok()?)))?;
        let mut git = top.join(".git");
        if found.is_file() {
            git = named_in(&git)?;
            git = named_in(&git.join("commondir")).unwrap_or(git);
        }
        Some(Self { top: top.into(), git })
    }
}

/// The workspace's counterpart in each worktree that is inside it, or that `cwd` is in. Any other
/// is where somebody else works.
pub(crate) fn copies_of(workspace: &Path, cwd: &Path) -> Vec<PathBuf> {
    let Some(Repository { top, git }) = Repository::around(workspace) else { return Vec::new() };
    let below = workspace.strip_prefix(&top).unwrap_or(workspace);
    let entries = fs::read_dir(git.join("worktrees")).into_iter().flatten().flatten();
    let copies = entries.filter_map(|entry| {
        let link = named_in(&entry.path().join("gitdir"))?;
        let other = link.parent().filter(|it| *it != top)?;
        let is_used = other.starts_with(workspace) || resolve(cwd).ok()?.starts_with(other);
        (is_used && named_in(&link)? == resolve(&entry.path()).ok()?).then(|| other.join(below))
    });
    copies.collect()
}

/// The path in one of git's one-line files.
fn named_in(file: &Path) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    let named = text.strip_prefix("gitdir: ").unwrap_or(&text).trim_end_matches(['\n', '\r']);
    resolve(&file.parent()?.join(named)).ok()
}
