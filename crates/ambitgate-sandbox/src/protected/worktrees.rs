//! Removing linked worktrees. One in the workspace can go, and one out of sight must stay.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::git_config::text_of;
use super::walk::entries;

/// What taking an entry away does to git's record of a linked worktree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removal<'a> {
    /// It is part of git's record of a worktree that is gone.
    Prunes,
    /// It is part of the record of a worktree that git cannot see, and so would prune.
    Orphans,
    /// It is part of this record of a worktree outside the workspace, which the run may have made.
    Elsewhere(&'a Path),
    Unrelated,
}

#[derive(Debug)]
pub struct Worktrees {
    workspace: PathBuf,
    /// `.git/worktrees` of the workspace's repository.
    records: PathBuf,
    /// The records of worktrees that are gone.
    stale: HashSet<PathBuf>,
    /// The records of worktrees that exist outside the workspace.
    outside: HashSet<PathBuf>,
}

impl Worktrees {
    /// Looks outside the workspace, at the worktrees of the git directory `git`.
    pub fn new(workspace: &Path, git: &Path) -> Self {
        let (stale, outside) = Default::default();
        let mut worktrees =
            Self { workspace: workspace.into(), records: git.join("worktrees"), stale, outside };
        for record in entries(&worktrees.records).map(|entry| entry.path()) {
            match link_of(&record) {
                Some(link) if is_absent(&link) => drop(worktrees.stale.insert(record)),
                Some(link) if !link.starts_with(workspace) => {
                    worktrees.outside.insert(record);
                }
                _ => {}
            }
        }
        worktrees
    }

    pub fn removal<'a>(&mut self, path: &'a Path) -> Removal<'a> {
        let is_record = |it: &&Path| {
            it.parent().is_some_and(|up| up.ends_with(".git/worktrees") || up == self.records)
        };
        for record in path.ancestors().filter(is_record) {
            let is_lock = path.extension().is_some_and(|it| it == "lock");
            if self.outside.contains(record) && !is_lock {
                return Removal::Orphans;
            }
            let is_gone = |link: PathBuf| link.starts_with(&self.workspace) && is_absent(&link);
            if self.stale.contains(record) || link_of(record).is_some_and(is_gone) {
                // The file that says so is among those that go.
                self.stale.insert(record.into());
                return Removal::Prunes;
            }
            if !is_lock && link_of(record).is_some_and(|link| !link.starts_with(&self.workspace)) {
                return Removal::Elsewhere(record);
            }
        }
        Removal::Unrelated
    }

    /// The top of the linked worktree in the workspace that `path` is in, if there is one.
    pub fn around<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_below = |top: &&Path| top.starts_with(&self.workspace) && *top != self.workspace;
        let mut tops = path.ancestors().skip(1).take_while(is_below);
        tops.find(|top| !is_absent(&top.join(".git"))).filter(|top| is_linked(&top.join(".git")))
    }
}

/// The `.git` file of the worktree that `record` describes.
fn link_of(record: &Path) -> Option<PathBuf> {
    let named = text_of(&record.join("gitdir"));
    let is_record = !named.trim_end().is_empty() && record.join("commondir").is_file();
    is_record.then(|| tidy(&record.join(named.trim_end())))
}

/// Whether a `.git` is that of a linked worktree, rather than a repository's or a submodule's.
fn is_linked(link: &Path) -> bool {
    let text = text_of(link);
    let record = text.strip_prefix("gitdir:").map(|path| tidy(&link.with_file_name(path.trim())));
    record.and_then(|record| link_of(&record)).is_some_and(|back| back == link)
}

/// Git can write these paths relative to each other, and resolves their links first.
fn tidy(path: &Path) -> PathBuf {
    path.iter().fold(PathBuf::new(), |mut tidied, name| {
        if name != ".." || !tidied.pop() {
            tidied.push(name);
        }
        tidied
    })
}

fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}
