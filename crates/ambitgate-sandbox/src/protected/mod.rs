//! The rule of protected files, applied to this machine's disk. The hook shares it, so it needs
//! nothing of Linux.

mod git_config;
mod git_settings;
mod hard_links;
mod targets;
mod walk;
#[cfg(target_os = "linux")]
mod worktrees;

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ambitgate_core::lease::protected::{Change, Disk, Effect};
use ambitgate_core::lease::{Grant, Place};

pub use self::git_settings::is_harmless_setting;
use self::hard_links::HardLinks;
pub use self::hard_links::has_twin;
pub use self::targets::OutsideTargets;
use self::targets::Targets;
#[cfg(target_os = "linux")]
pub use self::{
    git_settings::is_harmless_change,
    walk::is_in_store,
    worktrees::{Removal, Worktrees},
};

/// It reads nothing until it is asked, and remembers what it has read.
#[derive(Debug)]
pub struct ProtectedFiles {
    place: Place,
    disk: LocalDisk,
    targets: Option<Targets>,
    hard_links: HardLinks,
}

impl ProtectedFiles {
    pub fn new(place: &Place) -> Self {
        let (disk, hard_links) = Default::default();
        Self { place: place.clone(), disk, targets: None, hard_links }
    }

    /// For a caller that cannot see git's settings.
    pub fn knowing(place: &Place, outside: OutsideTargets) -> Self {
        Self { targets: Some(Targets::knowing(place, outside)), ..Self::new(place) }
    }

    /// Whether a directory holds something that tells which files elsewhere are denied or protected.
    pub fn must_see_into(&mut self, grant: &Grant, directory: &Path) -> bool {
        self.find_links_inside(grant);
        let targets = self.targets.get_or_insert_with(|| Targets::new(&self.place));
        let mut known = targets.all(&self.disk).chain(self.hard_links.names());
        known.any(|path| path.starts_with(directory))
    }

    /// The root policy's exceptions are not applied here.
    pub fn effect(&mut self, change: Change) -> Effect {
        let Place { workspace, user_home, protected, .. } = &self.place;
        let targets = self.targets.get_or_insert_with(|| Targets::new(&self.place));
        if protected.iter().any(|file| change.covers(file)) || targets.cover(change, &self.disk) {
            return Effect::Protected;
        }
        let home = user_home.as_ref().filter(|_| !change.path.starts_with(workspace));
        change.effect(home.unwrap_or(workspace), &self.disk)
    }

    /// Takes this git directory for the agent's own, in which nothing is protected.
    pub fn note_new(&mut self, git: PathBuf) {
        self.disk.new.insert(git);
    }

    /// Takes `path` to exist, as it will once an earlier part of the same call has run.
    pub fn note_planned(&mut self, path: &Path) {
        self.disk.planned.extend(path.ancestors().map(PathBuf::from));
    }

    pub fn disk(&self) -> &impl Disk {
        &self.disk
    }
}

#[derive(Debug, Default)]
struct LocalDisk {
    new: HashSet<PathBuf>,
    planned: HashSet<PathBuf>,
}

impl Disk for LocalDisk {
    fn has(&self, path: &Path) -> Option<bool> {
        match path.symlink_metadata() {
            Ok(_) => Some(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Some(self.planned.contains(path)),
            Err(_) => None,
        }
    }

    fn is_new(&self, git: &Path) -> bool {
        self.new.contains(git)
    }
}

/// Whether git could use what a command began at `path`. A closed folder can be opened again, so
/// one counts.
pub fn is_repository(path: &Path) -> bool {
    let (disk, head) = (LocalDisk::default(), path.join("HEAD"));
    let is_dot_git = path.file_name().is_some_and(|name| name == ".git");
    is_dot_git && disk.has(path) == Some(true)
        || disk.is_git_directory(path)
        || head.symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::PermissionDenied)
}
