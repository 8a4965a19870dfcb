//! The thread that made a trapped call: its memory, its directories and its umask.
//!
//! If it dies meanwhile, its id can pass to another process of the same lease, whose path is judged
//! like any other. So a call need not be confirmed as still waiting after each read. The id can also
//! pass to a new thread of init's, whose memory and descriptors are refused.

use std::ffi::{CStr, OsString};
use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;
use rustix::process::umask;

use super::call::Address;
use crate::linux::paths::open_exactly;
use crate::linux::sys;

const MAX_PATH_LEN: usize = 4095;
/// These go to the thread that caused them. A process's other signals go to its first thread.
const FOR_ANY_THREAD: u64 =
    (1 << libc::SIGCHLD | 1 << libc::SIGPROF | 1 << libc::SIGVTALRM | 1 << libc::SIGXCPU) >> 1;

/// Held to write to a caller's memory, and held alone to start a thread.
static THREAD_IDS: RwLock<()> = RwLock::new(());

/// Recent callers' directories in `/proc`, where each name costs as much as opening a file.
static LINK_DIRECTORIES: [[Mutex<Option<Arc<ThreadDirectory>>>; 2]; 32] =
    [const { [const { Mutex::new(None) }; 2] }; 32];

type ThreadDirectory = (u32, OwnedFd);

/// Lets `spawn` start a thread, unless its id could become that of a caller being written to.
pub fn with_new_thread<T>(spawn: impl FnOnce() -> Option<T>) -> Option<T> {
    THREAD_IDS.try_write().and_then(|_alone| spawn())
}

#[derive(Debug, Clone, Copy)]
pub struct Tracee {
    /// The id under which the call is answered.
    pub call: u64,
    pub thread: u32,
}

/// A process, as `/proc/PID/stat` describes it.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    pub parent: u32,
    /// The device number of its controlling terminal, or 0.
    pub terminal: u32,
    /// With its id, this tells it from a later process that has the same id.
    pub started: u64,
}

/// Whom a signal waits for that the caller does not block.
#[derive(Debug, Clone, Copy)]
pub enum Pending {
    None,
    ForThread,
    /// Any thread of the process, of which the caller is the first.
    ForProcess,
}

impl Tracee {
    /// The file that the caller is running.
    pub fn program(self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/{}/exe", self.thread)).ok()
    }

    pub fn read(self, address: Address, buffer: &mut [u8]) -> Result<()> {
        let whole =
            buffer.is_empty() || sys::read_memory(self.thread, address, buffer)? == buffer.len();
        // No thread of init's ends, so one look afterwards settles whose memory that was.
        if sys::is_own_thread(self.thread) {
            return Err(Errno::SRCH);
        }
        if whole { Ok(()) } else { Err(Errno::FAULT) }
    }

    pub fn write(self, address: Address, bytes: &[u8]) -> Result<()> {
        let _no_new_thread = THREAD_IDS.read();
        if sys::is_own_thread(self.thread) {
            return Err(Errno::SRCH);
        }
        sys::write_memory(self.thread, address, bytes)
    }

    pub fn path(self, address: Address) -> Result<OsString> {
        self.string(address, MAX_PATH_LEN)
    }

    pub fn string(self, address: Address, longest: usize) -> Result<OsString> {
        let mut bytes = Vec::new();
        while bytes.len() <= longest {
            let start = bytes.len();
            let next = address.checked_add(start as u64).ok_or(Errno::FAULT)?;
            // Never across a page, since the next one may not be mapped.
            let room = (4096 - next % 4096) as usize;
            bytes.resize(start + room.min(start + 256), 0);
            self.read(next, &mut bytes[start..])?;
            if let Some(end) = bytes[start..].iter().position(|byte| *byte == 0) {
                bytes.truncate(start + end);
                return Ok(OsString::from_vec(bytes));
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// The link in `/proc` to one of the caller's descriptors, or to its working directory.
    pub fn link_to(self, base: i32) -> PathBuf {
        match base {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread).into(),
            number => format!("/proc/{}/fd/{number}", self.thread).into(),
        }
    }

    /// Calls `use_link` with the directory that has that link, and its name there.
    pub fn with_link<T>(
        self,
        base: i32,
        use_link: impl Fn(BorrowedFd, &CStr) -> Result<T>,
    ) -> Result<T> {
        let number = DecInt::new(base);
        let is_cwd = base == libc::AT_FDCWD;
        let (inside, name) = if is_cwd { ("", c"cwd") } else { ("fd", number.as_c_str()) };
        let slot = &LINK_DIRECTORIES[self.thread as usize % 32][usize::from(is_cwd)];
        let known = slot.lock().clone().filter(|it| it.0 == self.thread);
        // It is of no use if its thread has ended, and the id has passed to another.
        if let Some(Ok(outcome)) = known.map(|it| use_link(it.1.as_fd(), name)) {
            return Ok(outcome);
        }
        let path = format!("/proc/{}/{inside}", self.thread);
        let opened =
            Arc::new((self.thread, open_exactly(path.as_ref(), OFlags::PATH, Mode::empty())?));
        *slot.lock() = Some(opened.clone());
        use_link(opened.1.as_fd(), name)
    }

    pub fn process_id(self) -> Result<u32> {
        let [id] = self.status([("Tgid:", 10)])?;
        Some(id as u32).filter(|id| *id != 1).ok_or(Errno::SRCH)
    }

    pub fn pending_signals(self) -> Pending {
        let keys =
            [("SigPnd:", 16), ("ShdPnd:", 16), ("SigBlk:", 16), ("Tgid:", 10), ("Threads:", 10)];
        let Ok([own, shared, blocked, process, threads]) = self.status(keys) else {
            return Pending::None;
        };
        let is_first = process == u64::from(self.thread);
        match (own & !blocked, shared & !blocked) {
            (1.., _) => Pending::ForThread,
            (_, 1..) if threads == 1 => Pending::ForThread,
            (_, signals) if is_first && signals & !FOR_ANY_THREAD != 0 => Pending::ForThread,
            (_, 1..) if is_first => Pending::ForProcess,
            _ => Pending::None,
        }
    }

    /// Numbers from `/proc/PID/status`, each by its key and radix.
    fn status<const N: usize>(self, keys: [(&str, u32); N]) -> Result<[u64; N]> {
        let status = fs::read(format!("/proc/{}/status", self.thread)).map_err(|_| Errno::SRCH)?;
        let (status, mut numbers) = (String::from_utf8_lossy(&status), [0; N]);
        for (number, (key, radix)) in numbers.iter_mut().zip(keys) {
            *number = field(&status, key, radix).ok_or(Errno::SRCH)?;
        }
        Ok(numbers)
    }
}

/// The number after `key`, in a file of `/proc` that has one on each line.
pub fn field(text: &str, key: &str, radix: u32) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    u64::from_str_radix(value.trim(), radix).ok()
}

impl Process {
    pub fn of(id: u32) -> Result<Self> {
        let parse = || {
            let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
            // The fields follow the program's name, which may hold anything.
            let fields = stat.rsplit(|byte| *byte == b')').next()?;
            let fields: Vec<&str> = str::from_utf8(fields).ok()?.split_whitespace().collect();
            Some(Self {
                parent: fields.get(1)?.parse().ok()?,
                terminal: fields.get(4)?.parse().ok()?,
                started: fields.get(19)?.parse().ok()?,
            })
        };
        parse().ok_or(Errno::SRCH)
    }
}

/// Keeps init's umask equal to that of the thread it creates a file for.
///
/// Reading it from `/proc` costs as much as the rest of a call, so `umask` is trapped instead.
/// Init's threads share one, so it is followed only during a turn.
#[derive(Debug)]
pub struct Umask(Mutex<Known>);

#[derive(Debug)]
struct Known {
    /// What every process has until one of them asks for another.
    inherited: Option<Mode>,
    /// The last thread whose umask init took on, while that is known to hold.
    following: Option<u32>,
}

impl Umask {
    pub fn inherited() -> Self {
        let inherited = umask(Mode::empty());
        umask(inherited);
        Self(Mutex::new(Known { inherited: Some(inherited), following: None }))
    }

    pub fn note_change(&self, mask: u32) {
        let mut known = self.0.lock();
        known.inherited = known.inherited.filter(|inherited| inherited.bits() == mask);
        known.following = None;
    }

    pub fn follow(&self, caller: Tracee) -> Result<()> {
        let mut known = self.0.lock();
        if known.inherited.is_none() && known.following != Some(caller.thread) {
            let [mask] = caller.status([("Umask:", 8)])?;
            umask(Mode::from(mask as u32));
            known.following = Some(caller.thread);
        }
        Ok(())
    }
}
