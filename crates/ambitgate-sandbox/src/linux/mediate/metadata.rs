//! Changing a file's mode, owner, length, times or attributes.
//!
//! Landlock restricts almost none of this, so none of it is ever left to the kernel.

use std::ffi::OsStr;
use std::path::Path;

use rustix::fs::{
    self, AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use super::call::{Address, Change, Name, TimeUnit};
use super::caller::Tracee;
use super::locate::locate;
use super::{Mediator, Reply};
use crate::Use;

/// The kernel's limits on an extended attribute.
pub const MAX_KEY_LEN: usize = 255;
pub const MAX_VALUE_BYTES: u64 = 65_536;

impl Mediator<'_> {
    pub(super) fn change(&self, caller: Tracee, name: Name, change: Change) -> Result<Reply> {
        let _turn = self.take_turn(caller, &[name], false)?;
        let located = locate(caller, name)?;
        let found = located.existing()?;
        if self.inherited.is_foreign(&located, found) {
            return Err(Errno::PERM);
        }
        self.rules.write(&located.path, &found.stat)?;

        let check_mode = |mode: u32| match found.kind().is_dir() && mode & 0o500 != 0o500 {
            true => self.rules.close(&located.path),
            false => Ok(()),
        };

        let file = found.link();
        let chmod = |mode| {
            let (own, number) = found.link_at()?;
            fs::chmodat(own, number, mode, AtFlags::empty())
        };
        match change {
            Change::Mode(_) if found.kind() == FileType::Symlink => Err(Errno::OPNOTSUPP),
            Change::Mode(mode) if found.kind().is_dir() => {
                check_mode(mode)?;
                chmod(Mode::from(mode))
            }
            Change::Mode(mode) => chmod(plain_mode(mode)),
            Change::Owner { user, group } => {
                let given = |id| Some(id).filter(|id| *id != u32::MAX);
                let (user, group) =
                    (given(user).map(Uid::from_raw), given(group).map(Gid::from_raw));
                fs::chownat(&found.handle, "", user, group, AtFlags::EMPTY_PATH)
            }
            Change::Length(length) => {
                let truncate = move |file: &Path, wait| {
                    let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::CLOEXEC | wait;
                    fs::ftruncate(fs::open(file, flags, Mode::empty())?, length)
                };
                match truncate(&file, OFlags::NONBLOCK) {
                    // Another process holds a lease on the file.
                    Err(Errno::AGAIN) => {
                        let found = located.found.ok_or(Errno::NOENT)?;
                        let later = move || truncate(&found.link(), OFlags::empty());
                        return Ok(Reply::Open(Box::new(move || later().map(|()| Reply::Done))));
                    }
                    done => done,
                }
            }
            Change::Times { at, unit } => {
                let times = read_times(caller, at, unit)?;
                fs::utimensat(&found.handle, "", &times, AtFlags::EMPTY_PATH)
            }
            Change::SetAttribute { size, .. } if size > MAX_VALUE_BYTES => Err(Errno::TOOBIG),
            Change::SetAttribute { key, value, size, flags } => {
                let mut bytes = vec![0; size as usize];
                caller.read(value, &mut bytes)?;
                let key = caller.string(key, MAX_KEY_LEN)?;
                owner_mode(&key, &bytes).map_or(Ok(()), check_mode)?;
                fs::setxattr(file, key, &bytes, XattrFlags::from_bits_retain(flags))
            }
            Change::RemoveAttribute { key } => {
                fs::removexattr(file, caller.string(key, MAX_KEY_LEN)?)
            }
        }?;
        self.rules.used(&located.path, Use::Written);
        Ok(Reply::Done)
    }
}

/// A file's mode without the set-id bits, which would lend the user's rights to others outside.
pub fn plain_mode(mode: u32) -> Mode {
    Mode::from(mode & 0o1777)
}

/// The owner's part of the mode that an attribute may leave, if it is an access control list.
fn owner_mode(key: &OsStr, value: &[u8]) -> Option<u32> {
    match key.as_encoded_bytes() {
        // After the version comes the owner's entry: a tag of two bytes, and the rights.
        b"system.posix_acl_access" => value.get(6).map(|rights| u32::from(*rights) << 6),
        b"system.nfs4_acl" => Some(0),
        _ => None,
    }
}

fn read_times(caller: Tracee, at: Address, unit: TimeUnit) -> Result<Timestamps> {
    if at == 0 {
        let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        return Ok(Timestamps { last_access: now, last_modification: now });
    }
    let mut words = [[0; 8]; 4];
    let count = if unit == TimeUnit::Nothing { 2 } else { 4 };
    caller.read(at, words[..count].as_flattened_mut())?;
    let [a, b, c, d] = words.map(i64::from_ne_bytes);
    let times = match unit {
        TimeUnit::Nothing => [(a, 0), (b, 0)],
        TimeUnit::Microseconds => [(a, b.saturating_mul(1000)), (c, d.saturating_mul(1000))],
        TimeUnit::Nanoseconds => [(a, b), (c, d)],
    };
    let [last_access, last_modification] =
        times.map(|(tv_sec, tv_nsec)| Timespec { tv_sec, tv_nsec });
    Ok(Timestamps { last_access, last_modification })
}
