//! May this resolved path be read, written or moved? In the workspace, the lease's matcher says.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ambitgate_core::lease::protected::{Change, Disk, Effect};
use ambitgate_core::lease::{Access, Action, Below, Denial, Grant, Prefix, Reason};
use parking_lot::Mutex;
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use super::case::FoldedDenies;
use super::protected::{Protected, removing, writing};
use super::report::Reporter;
use crate::linux::Channel;
use crate::linux::view::{Area, View};
use crate::protected::{Removal, is_in_store};
use crate::{Plan, Use};

/// A device, an inode and a time of birth, since inodes are used again.
type Birth = (u64, u64, Option<SystemTime>);

/// Each check that fails for the lease's sake also reports the denial.
pub struct Rules<'a> {
    pub grant: Grant,
    pub view: View,
    pub reporter: Reporter<'a>,
    pub(super) protected: Mutex<Protected>,
    pub(super) folded: FoldedDenies,
    /// The directories that write entries begin with, such as `a/b` for `a/b/*.ts`.
    write_prefixes: Vec<PathBuf>,
    /// In a nested run, the files that it made and cannot read.
    made_unreadable: Option<Mutex<HashSet<Birth>>>,
}

impl<'a> Rules<'a> {
    pub fn new(
        grant: Grant,
        view: View,
        protected: Protected,
        control: &'a Channel,
        plan: &Plan,
    ) -> Self {
        let workspace = &grant.place().workspace;
        let directory = |prefix| match prefix {
            Prefix::Exact(file) => workspace.join(Path::new(&file).parent().unwrap_or("".as_ref())),
            Prefix::Tree(directory) | Prefix::Partial(directory) => workspace.join(directory),
        };
        let write_prefixes = grant.allowed(Access::Write).prefixes().into_iter().map(directory);
        Self {
            write_prefixes: write_prefixes.collect(),
            made_unreadable: plan.is_nested.then(Mutex::default),
            folded: FoldedDenies::new(&grant),
            grant,
            view,
            protected: protected.into(),
            reporter: Reporter::new(control, plan.report_use),
        }
    }

    /// Reading a file, or listing a directory.
    pub fn read(&self, path: &Path, found: &Stat) -> Result<(), Errno> {
        let kind = FileType::from_raw_mode(found.st_mode);
        let judged = match self.view.area(path) {
            Area::Private | Area::Devices | Area::Processes => return Ok(()),
            Area::Workspace | Area::Repository => {
                self.readable(&self.as_leased(path), kind).and_then(|()| {
                    if is_hard_linked(found) {
                        self.by_other_names(Access::Read, path)
                    } else {
                        Ok(())
                    }
                })
            }
            Area::Programs => self.not_hidden(path),
            Area::Public if is_public(path, found) => self.not_hidden(path),
            Area::Public => return Err(Errno::ACCESS),
        };
        judged.map_err(|denial| self.deny(Access::Read, path, denial))
    }

    /// Whether a file could be read at this writable path. Nothing is reported.
    pub fn may_read(&self, path: &Path) -> bool {
        self.view.area(path) == Area::Private
            || self.readable(&self.as_leased(path), FileType::RegularFile).is_ok()
    }

    /// Making an entry of this kind.
    pub fn make(&self, path: &Path, kind: FileType) -> Result<(), Errno> {
        self.change(writing(path, kind))
    }

    /// Changing the file that is at `path`.
    pub fn write(&self, path: &Path, found: &Stat) -> Result<(), Errno> {
        self.make(path, FileType::from_raw_mode(found.st_mode))?;
        let judged =
            if is_hard_linked(found) { self.by_other_names(Access::Write, path) } else { Ok(()) };
        judged.map_err(|denial| self.deny(Access::Write, path, denial))
    }

    pub fn remove(&self, path: &Path, kind: FileType) -> Result<(), Errno> {
        self.change(removing(path, kind))
    }

    /// Removing an entry for good, rather than as half of a move.
    pub fn delete(&self, path: &Path, kind: FileType) -> Result<(), Errno> {
        if !matches!(self.view.area(path), Area::Workspace | Area::Repository) {
            return self.remove(path, kind);
        }
        let (leased, removal) =
            (self.as_leased(path), self.protected.lock().worktrees.removal(path));
        let effect = |change: Change| self.protected.lock().files.effect(change);
        let is_dismantling = || {
            let top = self.protected.lock().worktrees.around(path);
            // Its top must hold nothing that is protected from further out, as `.claude` does.
            top.is_some_and(|top| effect(removing(top, FileType::Symlink)) == Effect::Harmless)
        };
        let judged = match removal {
            Removal::Prunes => self.granted(&leased),
            Removal::Orphans => self.granted(&leased).and(self.grant.check_protected(&leased)),
            // A record that the run has made is not protected.
            Removal::Elsewhere(record)
                if effect(removing(&record.join("gitdir"), FileType::RegularFile))
                    == Effect::Protected =>
            {
                self.granted(&leased).and(self.grant.check_protected(&leased))
            }
            _ if effect(removing(&leased, kind)) == Effect::Harmless || is_dismantling() => {
                self.granted(&leased)
            }
            _ => return self.remove(path, kind),
        };
        judged.map_err(|denial| self.deny(Access::Write, path, denial))
    }

    /// Whether this file in a git directory could be read and written, but for its protection.
    pub fn is_only_protected(&self, path: &Path) -> bool {
        let leased = self.as_leased(path);
        let change = writing(&leased, FileType::RegularFile);
        matches!(self.view.area(path), Area::Workspace | Area::Repository)
            && path
                .parent()
                .is_some_and(|git| self.protected.lock().files.disk().is_git_directory(git))
            && self.may_read(path)
            && self.granted(&leased).is_ok()
            && self.protected.lock().files.effect(change) == Effect::Protected
            && self.grant.check_protected(&leased).is_err()
    }

    /// Making a directory unreadable, which hides what is in it from the walk of any other run.
    pub fn close(&self, directory: &Path) -> Result<(), Errno> {
        if self.view.area(directory) == Area::Workspace
            && self.protected.lock().files.must_see_into(&self.grant, directory)
        {
            let lifted = self.grant.check_protected(directory);
            return lifted.map_err(|denial| self.deny(Access::Write, directory, denial));
        }
        Ok(())
    }

    /// Whether a file may be made at this path in the workspace. No denial is reported.
    pub fn is_plainly_writable(&self, path: &Path) -> bool {
        self.view.area(path) == Area::Workspace
            && self.writable(writing(path, FileType::RegularFile)).is_ok()
    }

    /// A deny holds for a path as it is named, as well as for where it leads.
    pub fn through_link(&self, access: Access, named: &Path) -> Result<(), Errno> {
        self.grant.check_path_not_denied(named).map_err(|denial| self.deny(access, named, denial))
    }

    /// A lease that may write `a/b/**` may make `a` on the way there.
    pub fn make_directory(&self, path: &Path) -> Result<(), Errno> {
        let leads_to_grant = self.write_prefixes.iter().any(|prefix| prefix.starts_with(path));
        if leads_to_grant && self.grant.allowed_below(Access::Write, path) != Below::Nothing {
            let change = writing(path, FileType::Directory);
            let unprotected = self.protected.lock().check(change, &self.grant, &self.reporter);
            return unprotected.map_err(|denial| self.deny(Access::Write, path, denial));
        }
        self.make(path, FileType::Directory)
    }

    /// Giving a file a new name, by a rename or a hard link. A directory carries all that is in it.
    pub fn carry(&self, from: &Path, to: &Path, kind: FileType) -> Result<(), Errno> {
        if self.view.is_fixed(from) || self.view.is_fixed(to) {
            return Err(Errno::BUSY);
        }
        match (self.view.area(from), self.view.area(to)) {
            (Area::Private, Area::Private) => return Ok(()),
            (one, other) if one != other => return Err(Errno::XDEV),
            _ => {}
        }
        let mut pending = vec![(from.to_owned(), to.to_owned(), kind)];
        while let Some((from, to, kind)) = pending.pop() {
            self.remove(&from, kind)?;
            self.change(writing(&to, kind))?;
            if kind.is_dir() {
                // What arrives is judged by the names that are there already, so they must be seen.
                match rustix::fs::lstat(to.join("HEAD")) {
                    Ok(_) | Err(Errno::NOENT) => {}
                    Err(errno) => return Err(errno),
                }
                for entry in fs::read_dir(&from).map_err(|_| Errno::ACCESS)? {
                    let entry = entry.map_err(|_| Errno::ACCESS)?;
                    let kind = kind_of(entry.file_type().map_err(|_| Errno::ACCESS)?);
                    pending.push((entry.path(), to.join(entry.file_name()), kind));
                }
                continue;
            }
            if is_in_store(&to) {
                // There it would be judged by its own name alone.
                let twin = self.by_other_names(Access::Write, &from);
                twin.map_err(|denial| self.deny(Access::Write, &from, denial))?;
            }
            if self.may_read(&to) || self.may_disclose_to_parent(&from, kind) {
                // Otherwise a file that may only be written could be moved to where it is read.
                let source = self.readable(&self.as_leased(&from), kind);
                source.map_err(|denial| self.deny(Access::Read, &from, denial))?;
            }
        }
        Ok(())
    }

    /// Notes a new file, which its maker can move even if it cannot read it.
    pub fn made(&self, path: &Path) {
        if let Some(made) = self.made_unreadable.as_ref().filter(|_| !self.may_read(path)) {
            made.lock().extend(birth(path));
        }
    }

    /// The run that started this one may read where this one cannot.
    fn may_disclose_to_parent(&self, from: &Path, kind: FileType) -> bool {
        let is_foreign =
            |made: &Mutex<HashSet<Birth>>| birth(from).is_none_or(|it| !made.lock().contains(&it));
        kind.is_file() && self.made_unreadable.as_ref().is_some_and(is_foreign)
    }

    /// Notes something that was done, if the supervisor is learning.
    pub fn used(&self, path: &Path, how: Use) {
        if let Some(relative) = self.learned_name(path) {
            self.reporter.used(&relative, how);
        }
    }

    pub fn renamed(&self, from: &Path, to: &Path) {
        if let Some(target) = self.learned_name(to) {
            self.used(from, Use::RenamedTo(target.to_string_lossy().into_owned()));
        }
    }

    fn learned_name(&self, path: &Path) -> Option<PathBuf> {
        let leased = self.reporter.wants_use().then(|| self.as_leased(path))?;
        leased.strip_prefix(&self.grant.place().workspace).ok().map(Path::to_owned)
    }

    fn change(&self, change: Change) -> Result<(), Errno> {
        match self.view.area(change.path) {
            Area::Private => Ok(()),
            Area::Workspace | Area::Repository => {
                self.writable(change).map_err(|it| self.deny(Access::Write, change.path, it))
            }
            Area::Programs | Area::Public | Area::Devices | Area::Processes => Err(Errno::ROFS),
        }
    }

    fn writable(&self, change: Change) -> Result<(), Denial> {
        let leased = self.as_leased(change.path);
        self.granted(&leased)?;
        self.protected.lock().check(Change { path: &leased, ..change }, &self.grant, &self.reporter)
    }

    fn granted(&self, leased: &Path) -> Result<(), Denial> {
        self.not_secret(leased)?;
        self.grant.check_path(Access::Write, leased)?;
        self.folded.check(leased)
    }

    /// A hard link to a denied or protected file is that file.
    fn by_other_names(&self, access: Access, path: &Path) -> Result<(), Denial> {
        let mut protected = self.protected.lock();
        let twin = protected.files.forbidden_twin(&self.grant, access, path);
        let Some(twin) = twin else { return Ok(()) };
        self.grant.check_path_not_denied(twin).and(Err(Reason::PathProtected.into()))
    }

    /// A directory can be listed if the lease may read it, or anything that could be under it.
    fn readable(&self, path: &Path, kind: FileType) -> Result<(), Denial> {
        self.not_secret(path)?;
        self.grant.check_path(Access::Read, path).or_else(|denial| {
            let leads_to_grant =
                kind.is_dir() && self.grant.allowed_below(Access::Read, path) != Below::Nothing;
            if leads_to_grant { Ok(()) } else { Err(denial) }
        })?;
        self.folded.check(path)
    }

    fn not_hidden(&self, path: &Path) -> Result<(), Denial> {
        self.grant.check_path_not_denied(path).and_then(|()| self.not_secret(path))
    }

    fn not_secret(&self, path: &Path) -> Result<(), Denial> {
        if self.view.is_secret(path) { Err(Reason::PathProtected.into()) } else { Ok(()) }
    }

    /// The path as the lease names it.
    pub fn as_leased<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        match self.view.innermost(path) {
            Some((root, Area::Repository)) => {
                let inside = path.strip_prefix(root).unwrap_or(path);
                let git = self.grant.place().workspace.join(".git");
                Cow::Owned(git.components().chain(inside.components()).collect())
            }
            _ => Cow::Borrowed(path),
        }
    }

    fn deny(&self, access: Access, path: &Path, denial: Denial) -> Errno {
        let action = Action::path(access, &self.as_leased(path));
        self.reporter.deny(action, denial)
    }
}

/// Whether any user could read the file. Root owns `/etc/shadow` inside just as it does outside.
fn is_public(path: &Path, found: &Stat) -> bool {
    let is_open = |directory: &Path| {
        directory.metadata().is_ok_and(|found| found.permissions().mode() & 0o001 != 0)
    };
    // The root and the system's directories right under it are open to all.
    let mut above = path.ancestors().skip(1).filter(|above| above.components().nth(2).is_some());
    found.st_mode & 0o004 != 0 && above.all(is_open)
}

/// Whether it is a regular file with a second hard link.
pub fn is_hard_linked(found: &Stat) -> bool {
    FileType::from_raw_mode(found.st_mode).is_file() && found.st_nlink > 1
}

fn birth(path: &Path) -> Option<Birth> {
    path.symlink_metadata().ok().map(|found| (found.dev(), found.ino(), found.created().ok()))
}

fn kind_of(kind: fs::FileType) -> FileType {
    match (kind.is_dir(), kind.is_symlink()) {
        (true, _) => FileType::Directory,
        (_, true) => FileType::Symlink,
        _ => FileType::RegularFile,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_public_only_if_anyone_can_reach_it_and_read_it() {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let folder = folder.path().canonicalize().unwrap();
        let file = folder.join("key");
        fs::write(&file, "").unwrap();
        let is_public_with = |folder_mode, file_mode| {
            fs::set_permissions(&folder, fs::Permissions::from_mode(folder_mode)).unwrap();
            fs::set_permissions(&file, fs::Permissions::from_mode(file_mode)).unwrap();
            is_public(&file, &rustix::fs::stat(&file).unwrap())
        };
        assert!(is_public_with(0o755, 0o644));
        assert!(!is_public_with(0o755, 0o640) && !is_public_with(0o710, 0o644));
    }
}
