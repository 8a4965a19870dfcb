//! Descriptors that came from outside. Each can be opened again only in the direction it was given.
//!
//! The kernel lets whoever holds one end of a pipe open the other through `/proc`, and Landlock
//! does not apply to pipes.

use std::fs;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{AtFlags, FileType, OFlags, StatxFlags, statx};

use super::caller::field;
use super::locate::Located;
use crate::linux::command::{Direction, Stream};
use crate::linux::paths::{FileId, Found};

const NAMES: [&str; 3] = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];

/// What the command was given as its standard streams.
#[derive(Debug)]
pub struct Inherited {
    streams: Vec<(FileId, Direction)>,
    /// More descriptors can arrive over a socket, as from the sandbox that started this one.
    has_socket: bool,
    has_write_only_pipe: bool,
    can_be_shielded: bool,
}

/// What becomes of an `open` of a file that exists.
pub enum Opening {
    /// The command holds it in that direction, or made it, so it needs no entry in the lease.
    Held,
    /// With the name to report.
    Refused(&'static str),
    /// The lease decides, by the file's path.
    ByPath,
}

impl Inherited {
    pub fn new(streams: &[Stream]) -> Self {
        Self {
            streams: streams.iter().map(|stream| (stream.id, stream.direction)).collect(),
            has_socket: streams.iter().any(|stream| stream.kind == FileType::Socket),
            has_write_only_pipe: streams.iter().any(|it| !it.has_path && !it.direction.reads),
            can_be_shielded: streams.iter().all(|it| match it.kind {
                FileType::Socket => false,
                FileType::Fifo => it.direction.reads || it.is_output_pipe(),
                _ => it.direction.reads || it.has_path,
            }),
        }
    }

    pub fn opening(&self, located: &Located, found: &Found, wanted: Direction) -> Opening {
        let streams = || self.streams.iter().zip(NAMES).filter(|((id, _), _)| *id == found.id());
        if streams().any(|((_, given), _)| given.covers(wanted)) {
            return Opening::Held;
        }
        let is_held = |link: &Path| direction_of(link, found).is_some_and(|it| it.covers(wanted));
        let held = || located.descriptor.as_deref().map(is_held);
        match streams().next() {
            // By any name, a FIFO leads to whoever is at its other end.
            Some((_, name)) if located.detached || found.kind() == FileType::Fifo => {
                Opening::Refused(name)
            }
            Some((_, name)) if found.kind().is_file() && held() == Some(false) => {
                Opening::Refused(name)
            }
            Some(_) => Opening::ByPath,
            None if self.may_have_arrived(located, found) => match held() {
                Some(true) => Opening::Held,
                _ => Opening::Refused("/dev/fd"),
            },
            None if located.path.is_absolute() => Opening::ByPath,
            None => Opening::Held,
        }
    }

    /// Whether the file has no path here: it has none at all, or one that means something else.
    pub fn is_foreign(&self, located: &Located, found: &Found) -> bool {
        let is_stream = || self.streams.iter().any(|(id, _)| *id == found.id());
        located.detached
            && (!located.path.is_absolute() || is_stream() || self.may_have_arrived(located, found))
    }

    /// Whether a read can be left to the kernel, where its path could be swapped for a descriptor.
    pub fn kernel_may_read(&self) -> bool {
        !self.has_socket && !self.has_write_only_pipe
    }

    /// Whether Landlock and [outlets](crate::linux::outlets) can keep each stream to its direction.
    pub fn can_be_shielded(&self) -> bool {
        self.can_be_shielded
    }

    /// A pipe does not tell where it was made. A deleted file does, by its mount. One that still has
    /// another name may be a denied file, so it counts as from outside too.
    fn may_have_arrived(&self, located: &Located, found: &Found) -> bool {
        let is_on_own_mount = || {
            let mut above = located.path.ancestors().skip(1).filter(|path| path.is_absolute());
            let own = above.find_map(|path| mount_of(&Found::at(path).ok()?.handle));
            own.is_some() && own == mount_of(&found.handle)
        };
        let has_other_name = found.kind().is_file() && found.stat.st_nlink > 0;
        located.detached && (has_other_name || self.has_socket && !is_on_own_mount())
    }
}

/// One of a process's descriptors, as `/proc` describes it.
pub struct Descriptor {
    pub flags: OFlags,
    pub position: u64,
    pub inode: u64,
    mount: u64,
}

impl Descriptor {
    pub fn at(link: &Path) -> Option<Self> {
        let info = link.parent()?.with_file_name("fdinfo").join(link.file_name()?);
        let info = fs::read_to_string(info).ok()?;
        Some(Self {
            flags: OFlags::from_bits_retain(field(&info, "flags:", 8)?.try_into().ok()?),
            position: field(&info, "pos:", 10)?,
            inode: field(&info, "ino:", 10)?,
            mount: field(&info, "mnt_id:", 10)?,
        })
    }

    pub fn only_reads(&self) -> bool {
        let Direction { reads, writes } = Direction::of_descriptor(self.flags);
        reads && !writes
    }
}

/// The direction of the descriptor at `link`, unless it has been swapped for another file's.
fn direction_of(link: &Path, found: &Found) -> Option<Direction> {
    let held = Descriptor::at(link)?;
    let is_same = held.inode == found.stat.st_ino && Some(held.mount) == mount_of(&found.handle);
    is_same.then(|| Direction::of_descriptor(held.flags))
}

fn mount_of(file: impl AsFd) -> Option<u64> {
    statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID).ok().map(|stat| stat.stx_mnt_id)
}
