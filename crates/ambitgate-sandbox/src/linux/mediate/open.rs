//! `open`: init opens the file, and hands the caller the descriptor.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use ambitgate_core::lease::{Access, Action, Denial, List, Reason};
use rustix::fs::{FileType, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, fstatfs, openat2};
use rustix::io::{Errno, Result};

use super::call::Name;
use super::caller::{Process, Tracee};
use super::inherited::Opening;
use super::locate::{Located, Tail, locate_path, tail, tidy, written};
use super::metadata::plain_mode;
use super::{Mediator, Reply};
use crate::Use;
use crate::linux::command::Direction;
use crate::linux::paths::{Found, open_exactly};
use crate::linux::view::{Area, Role};

/// `open` ignores any other bit, where `openat2` would fail.
const KNOWN_FLAGS: OFlags = OFlags::RWMODE
    .union(OFlags::APPEND)
    .union(OFlags::CLOEXEC)
    .union(OFlags::CREATE)
    .union(OFlags::DIRECT)
    .union(OFlags::DIRECTORY)
    .union(OFlags::DSYNC)
    .union(OFlags::EXCL)
    .union(OFlags::NOATIME)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::SYNC)
    .union(OFlags::TRUNC);

/// What an `open` asks for.
#[derive(Debug, Clone, Copy)]
struct Request {
    flags: OFlags,
    reads: bool,
    writes: bool,
    close_on_exec: bool,
}

impl Request {
    fn new(asked: OFlags) -> Self {
        let access = asked & OFlags::RWMODE;
        Self {
            // Init must never take a terminal for its own.
            flags: (asked & KNOWN_FLAGS) | OFlags::NOCTTY | OFlags::CLOEXEC,
            reads: access != OFlags::WRONLY,
            writes: access != OFlags::RDONLY || asked.contains(OFlags::TRUNC),
            close_on_exec: asked.contains(OFlags::CLOEXEC),
        }
    }

    fn write_only(self) -> Self {
        Self { flags: (self.flags - OFlags::RWMODE) | OFlags::WRONLY, reads: false, ..self }
    }

    fn reply(self, file: OwnedFd) -> Reply {
        Reply::File { file, close_on_exec: self.close_on_exec }
    }

    /// Opens the very file that was found, which may have no path.
    fn reopen(self, found: &Found) -> Result<Reply> {
        let flags = self.flags - OFlags::NOFOLLOW - OFlags::CREATE;
        rustix::fs::open(found.link(), flags, Mode::empty()).map(|file| self.reply(file))
    }
}

impl Mediator<'_> {
    pub(super) fn open(
        &mut self,
        caller: Tracee,
        name: Name,
        flags: u32,
        mode: u32,
    ) -> Result<Reply> {
        let asked = OFlags::from_bits_retain(flags);
        // A file without a name has none to judge. Programs fall back, as many file systems lack it.
        if asked.contains(OFlags::TMPFILE) {
            return Err(Errno::OPNOTSUPP);
        }
        let request = Request::new(asked);
        let path = written(caller, name)?.ok_or(Errno::NOENT)?;
        self.committers.note(caller, &path);
        let exclusive = asked.contains(OFlags::CREATE | OFlags::EXCL);
        let named = tidy(&path).filter(|_| tail(&path) == Tail::Name);
        if !request.writes
            && let Some(file) = self.name_files.open(&path, &self.rules.grant)
        {
            return file.map(|file| request.reply(file));
        }
        // Most files are made this way. The one call settles it, unless the path has a link in it.
        if let Some(path) =
            named.as_ref().filter(|path| exclusive && self.rules.is_plainly_writable(path))
        {
            match self.create(caller, path, request, mode) {
                Err(Errno::LOOP) => {}
                settled => return settled,
            }
        }
        let follow = tail(&path) != Tail::Name || !(exclusive || asked.contains(OFlags::NOFOLLOW));
        let located = locate_path(caller, &path, follow)?;
        if let Some(named) = named.filter(|named| located.found.is_some() && *named != located.path)
        {
            let access = if request.writes { Access::Write } else { Access::Read };
            if let Err(errno) = self.rules.through_link(access, &named) {
                return self.withhold(caller, &named, located.existing()?, request).ok_or(errno);
            }
        }
        match located.found {
            Some(_) if exclusive => Err(Errno::EXIST),
            Some(_) => self.open_existing(caller, located, request),
            None if !asked.contains(OFlags::CREATE) => Err(Errno::NOENT),
            None if located.tail != Tail::Name => Err(Errno::ISDIR),
            None => {
                self.rules.write(&located.path, FileType::RegularFile)?;
                self.create(caller, &located.path, request, mode)
            }
        }
    }

    /// Makes a file at a path that may be written.
    fn create(
        &mut self,
        caller: Tracee,
        path: &Path,
        request: Request,
        mode: u32,
    ) -> Result<Reply> {
        let mut flags = request.flags;
        // A file that is new has nothing to disclose, so it needs no grant to read.
        if request.reads && !self.rules.may_read(path) {
            flags |= OFlags::EXCL;
        }
        self.umask.follow(caller)?;
        let file = open_exactly(path, flags, plain_mode(mode))?;
        self.rules.made(path);
        let exclusive = request.flags.contains(OFlags::EXCL);
        self.rules.used(path, if exclusive { Use::MadeFile } else { Use::Written });
        if request.reads && !exclusive {
            self.rules.used(path, Use::Read);
        }
        Ok(request.reply(file))
    }

    fn open_existing(
        &mut self,
        caller: Tracee,
        located: Located,
        request: Request,
    ) -> Result<Reply> {
        let found = located.existing()?;
        let opening =
            |reads, writes| self.inherited.opening(&located, found, Direction { reads, writes });
        // Go's `os.Create` asks for both directions, and is how `-o /dev/stdout` is opened.
        let (request, opening) = match opening(request.reads, request.writes) {
            Opening::Refused(_) if request.flags.contains(OFlags::RDWR | OFlags::TRUNC) => {
                (request.write_only(), opening(false, true))
            }
            opening => (request, opening),
        };
        let Located { path, found: Some(found), detached, .. } = located else {
            return Err(Errno::NOENT);
        };
        let kind = found.kind();
        if request.flags.contains(OFlags::DIRECTORY) && !kind.is_dir() {
            return Err(Errno::NOTDIR);
        }
        match kind {
            FileType::Symlink => return Err(Errno::LOOP),
            FileType::Directory if request.writes || request.flags.contains(OFlags::CREATE) => {
                return Err(Errno::ISDIR);
            }
            _ => {}
        }
        match opening {
            Opening::Held => return self.open_found(caller, found, request),
            Opening::Refused(name) => {
                let access = if request.writes { Access::Write } else { Access::Read };
                let action = Action::path(access, name.as_ref());
                return Err(self.rules.reporter.deny(action, Reason::PathProtected.into()));
            }
            Opening::ByPath => {}
        }

        let area = self.rules.view.area(&path);
        // Init's own memory is in any other /proc too, as in a chroot that is kept in the workspace.
        let is_proc =
            || fstatfs(&found.handle).is_ok_and(|system| system.f_type == PROC_SUPER_MAGIC);
        if area != Area::Processes && found.stat.st_size == 0 && is_proc() {
            return Err(Errno::ACCESS);
        }
        if request.reads {
            if let Err(errno) = self.rules.read(&path, Some(&found)) {
                return self.withhold(caller, &path, &found, request).ok_or(errno);
            }
            self.rules.used(&path, if kind.is_dir() { Use::Listed } else { Use::Read });
        }
        if request.writes && area != Area::Devices {
            self.rules.write(&path, kind)?;
            self.rules.used(&path, Use::Written);
        }
        if detached || kind == FileType::Fifo {
            return self.open_found(caller, found, request);
        }
        if kind == FileType::RegularFile && !request.writes {
            self.keep_denied_program(&path, &found)?;
            if self.is_code(&path, area) {
                let inside = path.strip_prefix("/").unwrap_or(&path);
                let (flags, beneath) = (
                    request.flags - OFlags::CREATE,
                    ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH,
                );
                return openat2(&self.libraries, inside, flags, Mode::empty(), beneath)
                    .map(|file| request.reply(file));
            }
            if area == Area::Programs
                && self.rules.view.kernel_may_read()
                && self.inherited.kernel_may_read()
            {
                return Ok(Reply::Pass);
            }
        }
        let path = if path == Path::new("/dev/tty") { terminal_of(caller)? } else { path };
        open_exactly(&path, request.flags - OFlags::CREATE, Mode::empty())
            .map(|file| request.reply(file))
    }

    /// An empty file in place of a denied one, where an error would stop a build.
    fn withhold(
        &self,
        caller: Tracee,
        path: &Path,
        found: &Found,
        request: Request,
    ) -> Option<Reply> {
        let is_empty =
            found.kind().is_file() && !request.writes && self.reads_as_empty(caller, path);
        let empty =
            is_empty.then(|| open_exactly("/dev/null".as_ref(), OFlags::RDONLY, Mode::empty()));
        Some(request.reply(empty?.ok()?))
    }

    fn open_found(&self, caller: Tracee, found: Found, request: Request) -> Result<Reply> {
        if found.kind() == FileType::Fifo && !request.flags.contains(OFlags::NONBLOCK) {
            return self.in_background(caller, move || request.reopen(&found));
        }
        request.reopen(&found)
    }

    /// Whether the file may be mapped as code: a library that the command cannot write, or a file
    /// where its own programs run. A program in a library directory is neither.
    fn is_code(&self, path: &Path, area: Area) -> bool {
        match area {
            Area::Programs | Area::Public => path.file_name().is_some_and(|name| {
                let mut extensions = name.as_encoded_bytes().split(|byte| *byte == b'.').skip(1);
                extensions.any(|extension| matches!(extension, b"so" | b"node"))
            }),
            Area::Workspace | Area::Private if self.rules.grant.runs_any_code() => true,
            Area::Workspace => {
                let relative = path.strip_prefix(&self.rules.grant.place().workspace);
                relative
                    .is_ok_and(|path| self.rules.grant.executable().at(path).matched().is_some())
            }
            _ => false,
        }
    }

    /// Where a copy could be run, a denied program cannot be read.
    fn keep_denied_program(&mut self, path: &Path, found: &Found) -> Result<()> {
        match self.commands.role(found.id(), path) {
            Role::Denied(name) if self.rules.view.runs_workspace_programs() => {
                let denial =
                    Denial::by(Reason::CommandDenied, List::DenyCommands, name.to_string());
                Err(self.rules.reporter.deny(Action::path(Access::Read, path), denial))
            }
            _ => Ok(()),
        }
    }
}

/// What `/dev/tty` means to the caller.
fn terminal_of(caller: Tracee) -> Result<PathBuf> {
    const PSEUDO_TERMINALS: u32 = 136;
    let device = Process::of(caller.thread)?.terminal.into();
    if rustix::fs::major(device) != PSEUDO_TERMINALS {
        return Err(Errno::NXIO);
    }
    Ok(format!("/dev/pts/{}", rustix::fs::minor(device)).into())
}
