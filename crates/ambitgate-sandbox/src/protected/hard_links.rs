//! Second names of denied and protected files.
//!
//! A file does not know its other names, so they are looked for once, when a file that has any is
//! first used. No agent can add one, since linking a file is judged as writing it.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use ambitgate_core::lease::protected::{Change, Effect, FileKind};
use ambitgate_core::lease::{Access, Grant, Prefix};

use super::ProtectedFiles;
use super::walk::{is_in_store, walk};

/// How many entries of each denied folder outside the workspace are looked at.
const MAX_OUTSIDE: usize = 1024;

/// A device and an inode.
type FileId = (u64, u64);

#[derive(Debug, Default)]
pub struct HardLinks {
    denied: HashMap<FileId, PathBuf>,
    protected: HashMap<FileId, PathBuf>,
    has_looked_outside: bool,
    has_looked_inside: bool,
}

impl HardLinks {
    pub fn names(&self) -> impl Iterator<Item = &PathBuf> {
        self.denied.values().chain(self.protected.values())
    }
}

impl ProtectedFiles {
    /// Another name of the file at `path`, in the workspace, under which the access is forbidden.
    pub fn forbidden_twin(&mut self, grant: &Grant, access: Access, path: &Path) -> Option<&Path> {
        let relative = path.strip_prefix(&self.place.workspace).ok()?;
        let id = shared_id(&path.symlink_metadata().ok()?)?;
        if is_in_store(relative) {
            return None;
        }
        self.find_links_outside(grant);
        self.find_links_inside(grant);
        let protected = self.hard_links.protected.get(&id).filter(|_| access == Access::Write);
        self.hard_links.denied.get(&id).or(protected).map(PathBuf::as_path)
    }

    /// A denied file that is known to have a second name.
    pub fn denied_with_twin(&self) -> Option<&Path> {
        self.hard_links.denied.values().next().map(PathBuf::as_path)
    }

    /// Looks at the denied files of the user's home now, for a caller that is about to lose sight
    /// of them.
    pub fn find_links_outside(&mut self, grant: &Grant) {
        let looked = std::mem::replace(&mut self.hard_links.has_looked_outside, true);
        let Some(home) = self.place.user_home.as_ref().filter(|_| !looked) else { return };
        for prefix in grant.denied_in_home().prefixes() {
            let (Prefix::Exact(name) | Prefix::Tree(name) | Prefix::Partial(name)) = prefix;
            let top = home.join(name);
            let under = walk(&top).take(MAX_OUTSIDE).map(|entry| entry.path());
            let denied = under.chain([top]).filter(|it| grant.check_path_not_denied(it).is_err());
            self.hard_links.denied.extend(denied.filter_map(with_id));
        }
    }

    pub(super) fn find_links_inside(&mut self, grant: &Grant) {
        if std::mem::replace(&mut self.hard_links.has_looked_inside, true) {
            return;
        }
        let files = walk(&self.place.workspace);
        let files = files.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        for (id, path) in files.filter_map(|it| Some((shared_id(&it.metadata().ok()?)?, it.path())))
        {
            let change = Change { path: &path, kind: FileKind::File, removes: false };
            if grant.check_path_not_denied(&path).is_err() {
                self.hard_links.denied.insert(id, path);
            } else if self.effect(change) == Effect::Protected
                && grant.check_protected(&path).is_err()
            {
                self.hard_links.protected.insert(id, path);
            }
        }
    }
}

/// Whether the file at `path` has a second hard link.
pub fn has_twin(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| shared_id(&found).is_some())
}

fn with_id(path: PathBuf) -> Option<(FileId, PathBuf)> {
    Some((shared_id(&path.symlink_metadata().ok()?)?, path))
}

/// The identity of a regular file that has more than one name.
#[cfg(unix)]
fn shared_id(found: &Metadata) -> Option<FileId> {
    use std::os::unix::fs::MetadataExt as _;
    (found.is_file() && found.nlink() > 1).then(|| (found.dev(), found.ino()))
}

#[cfg(not(unix))]
fn shared_id(_: &Metadata) -> Option<FileId> {
    None
}
