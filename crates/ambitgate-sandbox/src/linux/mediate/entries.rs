//! Making, removing and renaming the entries of directories.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, RenameFlags};
use rustix::io::{Errno, Result};

use super::Mediator;
use super::call::{Address, Name};
use super::caller::Tracee;
use super::locate::{Tail, locate, locate_entry};
use super::metadata::plain_mode;
use super::rules::is_hard_linked;
use crate::Use;
use crate::linux::paths::{entries, is_within, open_parent};

impl Mediator<'_> {
    pub(super) fn make_directory(&self, caller: Tracee, name: Name, mode: u32) -> Result<()> {
        let _turn = self.take_turn(caller, &[name], false)?;
        let located = locate_entry(caller, name)?;
        let path = located.vacant()?;
        let (parent, name) = open_parent(path)?;
        self.rules.make_directory(path)?;
        self.umask.follow(caller)?;
        fs::mkdirat(parent, name, Mode::from(mode))?;
        self.rules.used(path, Use::MadeDirectory);
        Ok(())
    }

    pub(super) fn make_node(&self, caller: Tracee, name: Name, mode: u32) -> Result<()> {
        let kind = match FileType::from_raw_mode(mode) {
            FileType::Fifo => FileType::Fifo,
            FileType::RegularFile | FileType::Unknown => FileType::RegularFile,
            _ => return Err(Errno::PERM),
        };
        self.make(caller, name, kind, |parent, name| {
            self.umask.follow(caller)?;
            fs::mknodat(parent, name, kind, plain_mode(mode), 0)
        })
    }

    /// A link may point anywhere, since each use of it is judged by where it leads.
    pub(super) fn symlink(&self, caller: Tracee, target: Address, name: Name) -> Result<()> {
        let target = caller.path(target)?;
        self.make(caller, name, FileType::Symlink, |parent, name| {
            fs::symlinkat(target, parent, name)
        })
    }

    pub(super) fn link(&self, caller: Tracee, from: Name, to: Name) -> Result<()> {
        let _turn = self.take_turn(caller, &[from, to], true)?;
        let (from, to) = (locate(caller, from)?, locate_entry(caller, to)?);
        let (kind, target) = (from.existing()?.kind(), to.vacant()?);
        if kind.is_dir() {
            return Err(Errno::PERM);
        }
        if from.detached || to.tail != Tail::Name {
            return Err(Errno::NOENT);
        }
        let ((old_parent, old), (new_parent, new)) =
            (open_parent(&from.path)?, open_parent(target)?);
        self.rules.carry(&from.path, target, kind)?;
        // The file keeps its first name, and can then be changed through the second.
        self.rules.write(&from.path, &from.existing()?.stat)?;
        self.release(&from.path);
        self.turns.moving(|| fs::linkat(old_parent, old, new_parent, new, AtFlags::empty()))?;
        self.rules.renamed(&from.path, target);
        Ok(())
    }

    pub(super) fn rename(&self, caller: Tracee, from: Name, to: Name, flags: u32) -> Result<()> {
        let flags = RenameFlags::from_bits_retain(flags);
        if !(RenameFlags::EXCHANGE | RenameFlags::NOREPLACE).contains(flags) {
            return Err(Errno::INVAL);
        }
        let _turn = self.take_turn(caller, &[from, to], true)?;
        let (from, to) = (locate_entry(caller, from)?, locate_entry(caller, to)?);
        let kind = from.existing()?.kind();
        if from.tail == Tail::Dots || to.tail == Tail::Dots {
            return Err(Errno::BUSY);
        }
        if to.tail == Tail::Slash && !kind.is_dir() {
            return Err(Errno::NOTDIR);
        }
        if flags.contains(RenameFlags::NOREPLACE) {
            to.vacant()?;
        }
        let ((old_parent, old), (new_parent, new)) =
            (open_parent(&from.path)?, open_parent(&to.path)?);
        if flags.is_empty() && self.save_git_settings(caller, &from, &to)? {
            return Ok(());
        }
        self.rules.carry(&from.path, &to.path, kind)?;
        if flags.contains(RenameFlags::EXCHANGE) {
            self.rules.carry(&to.path, &from.path, to.existing()?.kind())?;
        }
        self.release(&from.path);
        self.release(&to.path);
        self.turns.moving(|| fs::renameat_with(old_parent, old, new_parent, new, flags))?;
        self.rules.renamed(&from.path, &to.path);
        Ok(())
    }

    pub(super) fn remove(&self, caller: Tracee, name: Name, flags: u32) -> Result<()> {
        let flags = AtFlags::from_bits_retain(flags);
        // Taking one of several names away hides what else a file is called, so it counts as a move.
        if !self.remove_as(caller, name, flags, false)? {
            self.remove_as(caller, name, flags, true)?;
        }
        Ok(())
    }

    /// False if nothing was done, since the removal is a move and `is_move` is not set.
    fn remove_as(&self, caller: Tracee, name: Name, flags: AtFlags, is_move: bool) -> Result<bool> {
        let _turn = self.take_turn(caller, &[name], is_move)?;
        let located = locate_entry(caller, name)?;
        let (path, found) = (&located.path, located.existing()?);
        let kind = found.kind();
        if is_hard_linked(&found.stat) && !is_move {
            return Ok(false);
        }
        match (flags.contains(AtFlags::REMOVEDIR), kind.is_dir()) {
            (true, false) => return Err(Errno::NOTDIR),
            (false, true) => return Err(Errno::ISDIR),
            _ if located.tail == Tail::Dots => return Err(Errno::INVAL),
            _ if self.rules.view.is_fixed(path) => return Err(Errno::BUSY),
            // Git tries to remove every directory above a file that it has removed.
            _ if kind.is_dir() && entries(path).next().is_some() => return Err(Errno::NOTEMPTY),
            _ => {}
        }
        self.rules.delete(path, kind)?;
        if !kind.is_dir() {
            self.release(path);
        }
        let (parent, name) = open_parent(path)?;
        let unlink = || fs::unlinkat(parent, name, flags);
        if is_move { self.turns.moving(unlink) } else { unlink() }?;
        self.rules.used(path, Use::Written);
        Ok(true)
    }

    fn make(
        &self,
        caller: Tracee,
        name: Name,
        kind: FileType,
        make: impl FnOnce(OwnedFd, &OsStr) -> Result<()>,
    ) -> Result<()> {
        let _turn = self.take_turn(caller, &[name], false)?;
        let located = locate_entry(caller, name)?;
        let path = located.vacant()?;
        if located.tail != Tail::Name {
            return Err(Errno::NOENT);
        }
        let (parent, name) = open_parent(path)?;
        self.rules.make(path, kind)?;
        make(parent, name)?;
        self.rules.used(path, Use::Written);
        Ok(())
    }

    /// A program that has run is a mount point, which can be neither moved nor removed.
    fn release(&self, path: &Path) {
        for program in self.mounted.lock().extract_if(|program| is_within(program, path)) {
            // If it stays, the call that follows fails and says so.
            let _ = self.keeper.release(&program);
        }
    }
}
