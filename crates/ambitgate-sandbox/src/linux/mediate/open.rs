//! `open`: init opens the file, and hands the caller the descriptor.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use ambitgate_core::lease::{Access, Action, Denial, List, Reason};
use rustix::fs::{FileType, Mode, OFlags, PROC_SUPER_MAGIC, fcntl_setfl, fstatfs, lstat};
use rustix::io::{Errno, Result};

use super::call::Name;
use super::caller::{Process, Tracee};
use super::inherited::Opening;
use super::locate::{Located, Tail, locate_path, tail, tidy, written};
use super::metadata::plain_mode;
use super::{Mediator, Reply};
use crate::Use;
use crate::linux::command::Direction;
use crate::linux::paths::{FileId, Found, open_exactly};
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
    may_linger: bool,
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
            may_linger: true,
        }
    }

    fn write_only(self) -> Self {
        Self { flags: (self.flags - OFlags::RWMODE) | OFlags::WRONLY, reads: false, ..self }
    }

    fn reply(self, file: OwnedFd) -> Reply {
        Reply::File { file, close_on_exec: self.close_on_exec, may_linger: self.may_linger }
    }

    /// Opens a file that exists. If a lease on it means a wait, that is left for later.
    fn open(self, open: impl Fn(OFlags) -> Result<OwnedFd>) -> Result<Reply> {
        let flags = self.flags - OFlags::CREATE;
        match open(flags | OFlags::NONBLOCK) {
            opened if flags.contains(OFlags::NONBLOCK) => opened.map(|file| self.reply(file)),
            Err(Errno::AGAIN) => {
                Ok(self.wait_for(Found::of(open(OFlags::PATH | OFlags::CLOEXEC)?)?))
            }
            opened => {
                let file = opened?;
                fcntl_setfl(&file, flags)?;
                Ok(self.reply(file))
            }
        }
    }

    /// Opens the very file that was found, which may have no path.
    fn reopen(self, found: &Found) -> Result<Reply> {
        self.open(|flags| rustix::fs::open(found.link(), flags - OFlags::NOFOLLOW, Mode::empty()))
    }

    fn wait_for(self, found: Found) -> Reply {
        let flags = self.flags - OFlags::NOFOLLOW - OFlags::CREATE;
        let open = move || rustix::fs::open(found.link(), flags, Mode::empty());
        let request = Self { may_linger: false, ..self };
        Reply::Open(Box::new(move || open().map(|file| request.reply(file))))
    }
}

impl Mediator<'_> {
    pub(super) fn open(&self, caller: Tracee, name: Name, flags: u32, mode: u32) -> Result<Reply> {
        let asked = OFlags::from_bits_retain(flags);
        // A file without a name has none to judge. Programs fall back, as many file systems lack it.
        if asked.contains(OFlags::TMPFILE) {
            return Err(Errno::OPNOTSUPP);
        }
        let request = Request::new(asked);
        let path = written(caller, name)?.ok_or(Errno::NOENT)?;
        let named = tidy(&path).filter(|_| tail(&path) == Tail::Name);
        let named = named.as_deref();
        self.committers.note(caller, named.unwrap_or(&path));
        if !request.writes
            && let Some(file) = named.and_then(|it| self.name_files.open(it, &self.rules.grant))
        {
            return file.map(|file| request.reply(file));
        }
        if request.writes || asked.contains(OFlags::CREATE) {
            let _turn = self.take_turn(caller, &[name], false)?;
            return self.open_path(caller, &path, named, request, mode);
        }
        let read = || match named.and_then(|it| self.read_plain_file(it, request)) {
            Some(reply) => Ok(reply),
            None => self.open_path(caller, &path, named, request, mode),
        };
        let reply = self.turns.undisturbed(read)?;
        if matches!(reply, Reply::File { .. }) {
            self.workers.note_read();
        }
        Ok(reply)
    }

    /// What a search does all the time: a readable file with one name, and no link on the way.
    fn read_plain_file(&self, path: &Path, request: Request) -> Option<Reply> {
        let area = Area::Workspace;
        if self.rules.view.area(path) != area || !self.rules.may_read(path) {
            return None;
        }
        // Even a brief open of a FIFO would release its writer. Files in a /proc have no size.
        let stat = lstat(path).ok().filter(|stat| stat.st_nlink == 1 && stat.st_size > 0)?;
        FileType::from_raw_mode(stat.st_mode).is_file().then_some(())?;
        self.keep_denied_program(path, FileId::from(&stat)).ok()?;
        let reply = request.open(|flags| self.open_to_read(path, area, flags)).ok()?;
        self.rules.used(path, Use::Read);
        Some(reply)
    }

    /// `named` is the plain spelling of `path`, if that ends in a name and has one.
    fn open_path(
        &self,
        caller: Tracee,
        path: &Path,
        named: Option<&Path>,
        request: Request,
        mode: u32,
    ) -> Result<Reply> {
        let asked = request.flags;
        let exclusive = asked.contains(OFlags::CREATE | OFlags::EXCL);
        // Most files are made this way. The one call settles it, unless the path has a link in it.
        if let Some(path) = named.filter(|path| exclusive && self.rules.is_plainly_writable(path)) {
            match self.create(caller, path, request, mode) {
                Err(Errno::LOOP) => {}
                settled => return settled,
            }
        }
        let follow = tail(path) != Tail::Name || !(exclusive || asked.contains(OFlags::NOFOLLOW));
        let located = locate_path(caller, path, follow)?;
        if let Some(named) = named.filter(|named| located.found.is_some() && *named != located.path)
        {
            let access = if request.writes { Access::Write } else { Access::Read };
            if let Err(errno) = self.rules.through_link(access, named) {
                return self.withhold(caller, named, located.existing()?, request).ok_or(errno);
            }
        }
        match located.found {
            Some(_) if exclusive => Err(Errno::EXIST),
            Some(_) => self.open_existing(caller, located, request),
            None if !asked.contains(OFlags::CREATE) => Err(Errno::NOENT),
            None if located.tail != Tail::Name => Err(Errno::ISDIR),
            None => {
                self.rules.make(&located.path, FileType::RegularFile)?;
                self.create(caller, &located.path, request, mode)
            }
        }
    }

    /// Makes a file at a path that may be written.
    fn create(&self, caller: Tracee, path: &Path, request: Request, mode: u32) -> Result<Reply> {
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

    fn open_existing(&self, caller: Tracee, located: Located, request: Request) -> Result<Reply> {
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
        let request = Request { may_linger: kind.is_file() || !request.writes, ..request };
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
            Opening::Held => return self.open_found(&path, found, request),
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
            if let Err(errno) = self.rules.read(&path, &found.stat) {
                return self.withhold(caller, &path, &found, request).ok_or(errno);
            }
            self.rules.used(&path, if kind.is_dir() { Use::Listed } else { Use::Read });
        }
        if request.writes && area != Area::Devices {
            self.rules.write(&path, &found.stat)?;
            self.rules.used(&path, Use::Written);
        }
        // In /proc a name can come to mean a thread of init's.
        if detached || kind == FileType::Fifo || area == Area::Processes {
            return self.open_found(&path, found, request);
        }
        if kind == FileType::RegularFile && !request.writes {
            self.keep_denied_program(&path, found.id())?;
            let is_left_to_kernel = area == Area::Programs
                && self.rules.view.kernel_may_read()
                && self.inherited.kernel_may_read()
                && !self.is_code(&path, area);
            if is_left_to_kernel {
                return Ok(Reply::Pass);
            }
            return request.open(|flags| self.open_to_read(&path, area, flags));
        }
        let path = if path == Path::new("/dev/tty") { terminal_of(caller)? } else { path };
        // What was judged as a directory must still be one.
        let only = if kind.is_dir() { OFlags::DIRECTORY } else { OFlags::empty() };
        request.open(|flags| open_exactly(&path, flags | only, Mode::empty()))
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

    fn open_found(&self, path: &Path, found: Found, request: Request) -> Result<Reply> {
        // A pipe that has no name never waits for its other end.
        if found.kind() == FileType::Fifo && path.is_absolute() {
            self.waits.release_dead(&self.listener);
            return Ok(request.wait_for(found));
        }
        request.reopen(&found)
    }

    /// Where a copy could be run, a denied program cannot be read.
    fn keep_denied_program(&self, path: &Path, id: FileId) -> Result<()> {
        match self.commands.role(id, path) {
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
