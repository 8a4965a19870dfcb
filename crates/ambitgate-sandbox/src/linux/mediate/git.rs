//! Git at work: saving its settings, and being stopped by a denial.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use ambitgate_core::lease::Action;
use ambitgate_core::lease::protected::CHECKED_CONFIG;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, renameat, unlinkat};
use rustix::io::{Errno, Result};

use super::Mediator;
use super::caller::Tracee;
use super::locate::Located;
use super::metadata::plain_mode;
use crate::linux::paths::{Found, open_exactly, open_parent};
use crate::protected::is_harmless_change;
use crate::{Event, GitStop, Use};

/// Far above the settings of a repository with thousands of branches.
const MAX_CONFIG_BYTES: u64 = 4 << 20;

impl Mediator<'_> {
    /// Performs the rename by which git saves its settings, if the change is harmless.
    ///
    /// The caller may still hold the new file open, so what was judged is written to another.
    pub(super) fn save_git_settings(
        &self,
        caller: Tracee,
        lock: &Located,
        config: &Located,
    ) -> Result<bool> {
        let is_settings = ["config", "config.worktree"].iter().any(|it| config.path.ends_with(it));
        if !is_settings
            || lock.path != config.path.with_added_extension("lock")
            || !self.rules.is_only_protected(&config.path)
        {
            return Ok(false);
        }
        let new = lock.existing()?;
        self.rules.remove(&lock.path, new.kind())?;
        self.rules.read(&lock.path, &new.stat)?;
        let before = config.found.as_ref().map_or(Some(Vec::new()), contents);
        let judged = before.zip(contents(new));
        let Some((before, after)) = judged.filter(|(old, new)| is_harmless_change(old, new)) else {
            return Ok(false);
        };
        // `git init` cannot change this file's mode, and would save that the disk has no modes.
        let after = if subcommand(caller).is_some_and(|it| it == "init") { before } else { after };
        let (directory, name) = open_parent(&config.path)?;
        let _ = unlinkat(&directory, CHECKED_CONFIG, AtFlags::empty());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let copy = open_exactly(&config.path.with_file_name(CHECKED_CONFIG), flags, Mode::empty())?;
        let mut copy = File::from(copy);
        let mode = plain_mode(config.found.as_ref().unwrap_or(new).stat.st_mode);
        let written = copy.write_all(&after).and_then(|()| copy.sync_data());
        written.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        rustix::fs::fchmod(&copy, mode)?;
        renameat(&directory, CHECKED_CONFIG, &directory, name)?;
        unlinkat(&directory, lock.path.file_name().unwrap_or_default(), AtFlags::empty())?;
        self.rules.used(&config.path, Use::Written);
        Ok(true)
    }

    /// Says what a denial did to git, if it was git that met it.
    pub(super) fn report_git_stop(&self, caller: Tracee, denied: Action) {
        let stop = |subcommand: String| {
            let is_in_git = |path: &str| Path::new(path).iter().any(|name| name == ".git");
            Some(match (denied, subcommand.as_str()) {
                (_, "init") => return None,
                (Action::Write(path), _) if path.ends_with(".git/config") => {
                    (GitStop::Settings, path)
                }
                (Action::Read(path) | Action::Write(path), _) if is_in_git(&path) => return None,
                (Action::Read(path), "add" | "update-index" | "commit") => (GitStop::Add, path),
                (Action::Write(path), "checkout" | "switch" | "restore") => (GitStop::Switch, path),
                (Action::Write(path), "reset") => (GitStop::Reset, path),
                (Action::Write(path), "rebase") => (GitStop::Rebase, path),
                (Action::Write(path), "cherry-pick" | "merge" | "revert" | "stash") => {
                    (GitStop::Merge, path)
                }
                _ => return None,
            })
        };
        if let Some((stop, path)) = subcommand(caller).and_then(stop) {
            self.rules.reporter.send(&Event::GitStopped(stop, path));
        }
    }
}

fn contents(found: &Found) -> Option<Vec<u8>> {
    let file = (found.kind() == FileType::RegularFile).then(|| File::open(found.link()).ok())??;
    let mut bytes = Vec::new();
    let length = file.take(MAX_CONFIG_BYTES).read_to_end(&mut bytes).ok()?;
    ((length as u64) < MAX_CONFIG_BYTES).then_some(bytes)
}

/// What the caller was asked to do, if it is git.
fn subcommand(caller: Tracee) -> Option<String> {
    caller.program().filter(|program| program.ends_with("git"))?;
    let line = fs::read(format!("/proc/{}/cmdline", caller.thread)).ok()?;
    let mut words = line.split(|byte| *byte == 0).skip(1);
    loop {
        match words.next()? {
            b"-C" | b"-c" | b"--git-dir" | b"--work-tree" => drop(words.next()),
            [b'-', ..] => {}
            word => return String::from_utf8(word.into()).ok(),
        }
    }
}
