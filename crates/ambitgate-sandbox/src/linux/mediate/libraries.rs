//! Which files can be mapped as code. Every mount is `noexec`, so those are opened in its twin.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags, SeekFrom, StatVfsMountFlags, openat2, seek, statvfs};
use rustix::io::{Errno, Result};

use super::caller::Tracee;
use super::inherited::Descriptor;
use super::{Mediator, Reply};
use crate::linux::paths::{Found, open_exactly};
use crate::linux::view::Area;

impl Mediator<'_> {
    /// Opens a regular file that may be read, in the twin if it may be mapped as code.
    pub(super) fn open_to_read(&self, path: &Path, area: Area, flags: OFlags) -> Result<OwnedFd> {
        if !self.is_code(path, area) {
            return open_exactly(path, flags, Mode::empty());
        }
        let inside = path.strip_prefix("/").unwrap_or(path);
        let beneath = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
        let flags = flags | OFlags::CLOEXEC;
        let twin = Found::of(openat2(&self.libraries, inside, flags, Mode::empty(), beneath)?)?;
        // A directory that took the file's place would lead into all of the twin.
        if twin.kind().is_file() { Ok(twin.handle) } else { Err(Errno::NOENT) }
    }

    /// `mmap` of code from a file that the kernel opened: its descriptor is exchanged for one in
    /// the twin. The kernel performs the call, and refuses any other that is put in its place.
    pub(super) fn map(&self, caller: Tracee, number: i32) -> Result<Reply> {
        let link = caller.link_to(number);
        let exchange = || {
            let path = fs::read_link(&link).map_err(|_| Errno::BADF)?;
            let (area, held) = (self.rules.view.area(&path), Descriptor::at(&link));
            let held = held.filter(|it| it.only_reads() && self.is_code(&path, area));
            let held = held.ok_or(Errno::ACCESS)?;
            let twin = Found::of(self.open_to_read(&path, area, OFlags::NONBLOCK)?)?;
            if twin.stat.st_ino != held.inode {
                return Err(Errno::ACCESS);
            }
            self.rules.read(&path, &twin.stat)?;
            seek(&twin.handle, SeekFrom::Start(held.position))?;
            let close_on_exec = held.flags.contains(OFlags::CLOEXEC);
            self.listener.replace(caller.call, number, twin.handle.as_fd(), close_on_exec)
        };
        // Either way the kernel has the last word.
        if statvfs(&link).is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::NOEXEC)) {
            let _ = exchange();
        }
        Ok(Reply::Pass)
    }

    /// A library that the command cannot write, or a file where its own programs run. A program in
    /// a library directory is neither.
    pub(super) fn is_code(&self, path: &Path, area: Area) -> bool {
        match area {
            Area::Programs | Area::Public => path.file_name().is_some_and(|name| {
                let mut extensions = name.as_encoded_bytes().split(|byte| *byte == b'.').skip(1);
                extensions.any(|extension| matches!(extension, b"so" | b"node"))
            }),
            Area::Workspace | Area::Private if self.rules.grant.runs_any_code() => true,
            Area::Workspace if self.rules.view.runs_workspace_programs() => {
                let relative = path.strip_prefix(&self.rules.grant.place().workspace);
                relative
                    .is_ok_and(|path| self.rules.grant.executable().at(path).matched().is_some())
            }
            _ => false,
        }
    }
}
