//! The trapped calls, and the meaning of their registers. The filter is made from the same table.

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, c_long};

use crate::linux::sys::Notification;

/// An address in the caller's memory.
pub type Address = u64;

#[derive(Debug, Clone, Copy)]
pub enum Call {
    Open { name: Name, flags: u32, mode: u32 },
    MakeDirectory { name: Name, mode: u32 },
    MakeNode { name: Name, mode: u32 },
    Symlink { target: Address, name: Name },
    Link { from: Name, to: Name },
    Rename { from: Name, to: Name, flags: u32 },
    Remove { name: Name, flags: u32 },
    Change { name: Name, change: Change },
    GetAttribute { name: Name, key: Address, value: Address, size: u64 },
    Exec { name: Name, vectors: Vectors },
    Access { name: Name, mode: u32 },
    Connect { socket: i32, address: Address, length: u32 },
    SocketPair { domain: i32, kind: i32, result: Address },
    Umask(u32),
    Map { descriptor: i32 },
    Lock,
}

/// The two lists of strings that a new program gets.
#[derive(Debug, Clone, Copy)]
pub struct Vectors {
    pub arguments: Address,
    pub environment: Address,
}

/// How a call names its file.
#[derive(Debug, Clone, Copy)]
pub struct Name {
    /// A descriptor of the caller's, or `AT_FDCWD`.
    pub base: i32,
    /// `None` names `base` itself.
    pub path: Option<Address>,
    /// Whether a symbolic link at the end is followed.
    pub follow: bool,
    /// Whether an empty path names `base` itself.
    pub may_be_empty: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Change {
    Mode(u32),
    Owner { user: u32, group: u32 },
    Length(u64),
    Times { at: Address, unit: TimeUnit },
    SetAttribute { key: Address, value: Address, size: u64, flags: u32 },
    RemoveAttribute { key: Address },
}

/// What follows the seconds in each of two times.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only old calls use them"))]
pub enum TimeUnit {
    Nothing,
    Microseconds,
    Nanoseconds,
}

type Decoder = fn([u64; 6]) -> Call;

/// The same on every architecture, and missing from some of libc's tables.
const SYS_FCHMODAT2: c_long = 452;
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

const CALLS: &[(c_long, Decoder)] = &[
    (libc::SYS_openat, |a| Call::Open { name: at(a[0], a[1]), flags: a[2] as _, mode: a[3] as _ }),
    (libc::SYS_mkdirat, |a| Call::MakeDirectory { name: at(a[0], a[1]), mode: a[2] as _ }),
    (libc::SYS_mknodat, |a| Call::MakeNode { name: at(a[0], a[1]), mode: a[2] as _ }),
    (libc::SYS_symlinkat, |a| Call::Symlink { target: a[0], name: at(a[1], a[2]) }),
    (libc::SYS_linkat, |a| {
        let follow = a[4] as i32 & AT_SYMLINK_FOLLOW != 0;
        Call::Link { from: Name { follow, ..flagged(a[0], a[1], a[4]) }, to: at(a[2], a[3]) }
    }),
    (SYS_RENAMEAT, |a| Call::Rename { from: at(a[0], a[1]), to: at(a[2], a[3]), flags: 0 }),
    (libc::SYS_renameat2, |a| Call::Rename {
        from: at(a[0], a[1]),
        to: at(a[2], a[3]),
        flags: a[4] as _,
    }),
    (libc::SYS_unlinkat, |a| Call::Remove { name: at(a[0], a[1]), flags: a[2] as _ }),
    (libc::SYS_fchmod, |a| mode(descriptor(a[0]), a[1])),
    (libc::SYS_fchmodat, |a| mode(flagged(a[0], a[1], 0), a[2])),
    (SYS_FCHMODAT2, |a| mode(flagged(a[0], a[1], a[3]), a[2])),
    (libc::SYS_fchown, |a| owner(descriptor(a[0]), a[1], a[2])),
    (libc::SYS_fchownat, |a| owner(flagged(a[0], a[1], a[4]), a[2], a[3])),
    (libc::SYS_truncate, |a| Call::Change { name: followed(a[0]), change: Change::Length(a[1]) }),
    (libc::SYS_utimensat, |a| times(a[0], a[1], a[3], a[2], TimeUnit::Nanoseconds)),
    (libc::SYS_getxattr, |a| get_attribute(followed(a[0]), a)),
    (libc::SYS_lgetxattr, |a| get_attribute(plain(a[0]), a)),
    (libc::SYS_setxattr, |a| set_attribute(followed(a[0]), a)),
    (libc::SYS_lsetxattr, |a| set_attribute(plain(a[0]), a)),
    (libc::SYS_fsetxattr, |a| set_attribute(descriptor(a[0]), a)),
    (libc::SYS_removexattr, |a| remove_attribute(followed(a[0]), a[1])),
    (libc::SYS_lremovexattr, |a| remove_attribute(plain(a[0]), a[1])),
    (libc::SYS_fremovexattr, |a| remove_attribute(descriptor(a[0]), a[1])),
    (libc::SYS_execve, |a| exec(followed(a[0]), a[1], a[2])),
    (libc::SYS_execveat, |a| exec(flagged(a[0], a[1], a[4]), a[2], a[3])),
    (libc::SYS_faccessat, |a| Call::Access { name: flagged(a[0], a[1], 0), mode: a[2] as _ }),
    (libc::SYS_faccessat2, |a| Call::Access { name: flagged(a[0], a[1], a[3]), mode: a[2] as _ }),
    (libc::SYS_connect, |a| Call::Connect { socket: a[0] as _, address: a[1], length: a[2] as _ }),
    (libc::SYS_socketpair, |a| Call::SocketPair {
        domain: a[0] as _,
        kind: a[1] as _,
        result: a[3],
    }),
    (libc::SYS_umask, |a| Call::Umask(a[0] as _)),
    (libc::SYS_mmap, |a| Call::Map { descriptor: a[4] as _ }),
    (libc::SYS_flock, |_| Call::Lock),
    (libc::SYS_fcntl, |_| Call::Lock),
];

/// The forms without a base directory, which newer architectures never had.
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[(c_long, Decoder)] = &[
    (libc::SYS_open, |a| Call::Open { name: plain(a[0]), flags: a[1] as _, mode: a[2] as _ }),
    (libc::SYS_creat, |a| {
        let flags = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as _;
        Call::Open { name: plain(a[0]), flags, mode: a[1] as _ }
    }),
    (libc::SYS_mkdir, |a| Call::MakeDirectory { name: plain(a[0]), mode: a[1] as _ }),
    (libc::SYS_mknod, |a| Call::MakeNode { name: plain(a[0]), mode: a[1] as _ }),
    (libc::SYS_symlink, |a| Call::Symlink { target: a[0], name: plain(a[1]) }),
    (libc::SYS_link, |a| Call::Link { from: plain(a[0]), to: plain(a[1]) }),
    (libc::SYS_rename, |a| Call::Rename { from: plain(a[0]), to: plain(a[1]), flags: 0 }),
    (libc::SYS_unlink, |a| Call::Remove { name: plain(a[0]), flags: 0 }),
    (libc::SYS_rmdir, |a| Call::Remove { name: plain(a[0]), flags: libc::AT_REMOVEDIR as _ }),
    (libc::SYS_access, |a| Call::Access { name: followed(a[0]), mode: a[1] as _ }),
    (libc::SYS_chmod, |a| mode(followed(a[0]), a[1])),
    (libc::SYS_chown, |a| owner(followed(a[0]), a[1], a[2])),
    (libc::SYS_lchown, |a| owner(plain(a[0]), a[1], a[2])),
    (libc::SYS_utime, |a| times(AT_FDCWD as _, a[0], 0, a[1], TimeUnit::Nothing)),
    (libc::SYS_utimes, |a| times(AT_FDCWD as _, a[0], 0, a[1], TimeUnit::Microseconds)),
    (libc::SYS_futimesat, |a| times(a[0], a[1], 0, a[2], TimeUnit::Microseconds)),
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[(c_long, Decoder)] = &[];

/// The numbers of every call that init can perform.
pub fn trapped_calls() -> impl Iterator<Item = c_long> {
    CALLS.iter().chain(OLD_CALLS).map(|(number, _)| *number)
}

impl Call {
    pub fn decode(notification: &Notification) -> Option<Self> {
        let mut known = CALLS.iter().chain(OLD_CALLS);
        let (_, decode) = known.find(|(number, _)| *number == notification.number)?;
        Some(decode(notification.arguments))
    }
}

fn at(base: u64, path: Address) -> Name {
    Name { base: base as i32, path: Some(path), follow: false, may_be_empty: false }
}

fn plain(path: Address) -> Name {
    at(AT_FDCWD as u64, path)
}

fn followed(path: Address) -> Name {
    Name { follow: true, ..plain(path) }
}

fn flagged(base: u64, path: Address, flags: u64) -> Name {
    let has = |flag| flags as i32 & flag != 0;
    Name { follow: !has(AT_SYMLINK_NOFOLLOW), may_be_empty: has(AT_EMPTY_PATH), ..at(base, path) }
}

fn descriptor(number: u64) -> Name {
    Name { path: None, ..at(number, 0) }
}

fn mode(name: Name, mode: u64) -> Call {
    Call::Change { name, change: Change::Mode(mode as u32) }
}

fn owner(name: Name, user: u64, group: u64) -> Call {
    Call::Change { name, change: Change::Owner { user: user as u32, group: group as u32 } }
}

fn times(base: u64, path: Address, flags: u64, at: Address, unit: TimeUnit) -> Call {
    let is_descriptor = path == 0 && base as i32 != AT_FDCWD;
    let name = if is_descriptor { descriptor(base) } else { flagged(base, path, flags) };
    Call::Change { name, change: Change::Times { at, unit } }
}

fn exec(name: Name, arguments: Address, environment: Address) -> Call {
    Call::Exec { name, vectors: Vectors { arguments, environment } }
}

fn get_attribute(name: Name, [_, key, value, size, ..]: [u64; 6]) -> Call {
    Call::GetAttribute { name, key, value, size }
}

fn set_attribute(name: Name, [_, key, value, size, flags, _]: [u64; 6]) -> Call {
    Call::Change { name, change: Change::SetAttribute { key, value, size, flags: flags as u32 } }
}

fn remove_attribute(name: Name, key: Address) -> Call {
    Call::Change { name, change: Change::RemoveAttribute { key } }
}
