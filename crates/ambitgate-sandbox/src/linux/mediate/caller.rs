//! The thread that made a trapped call: its memory, its directories and its umask.
//!
//! If it dies meanwhile, its id can pass only to another process of the same lease, whose path is
//! judged like any other. So a call need not be confirmed as still waiting after each read.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::fs::Mode;
use rustix::io::{Errno, Result};
use rustix::process::umask;

use super::call::Address;
use crate::linux::sys;

const MAX_PATH_LEN: usize = 4095;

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

impl Tracee {
    /// The file that the caller is running.
    pub fn program(self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/{}/exe", self.thread)).ok()
    }

    pub fn read(self, address: Address, buffer: &mut [u8]) -> Result<()> {
        let whole =
            buffer.is_empty() || sys::read_memory(self.thread, address, buffer)? == buffer.len();
        if whole { Ok(()) } else { Err(Errno::FAULT) }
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

    pub fn process_id(self) -> Result<u32> {
        self.status("Tgid:", 10)
    }

    fn status(self, key: &str, radix: u32) -> Result<u32> {
        let status = fs::read(format!("/proc/{}/status", self.thread)).map_err(|_| Errno::SRCH)?;
        let status = String::from_utf8_lossy(&status);
        let value = status.lines().find_map(|line| line.strip_prefix(key));
        value.and_then(|value| u32::from_str_radix(value.trim(), radix).ok()).ok_or(Errno::SRCH)
    }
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
#[derive(Debug)]
pub struct Umask {
    /// What every process has until one of them asks for another.
    inherited: Option<Mode>,
    /// The last thread whose umask init took on, while that is known to hold.
    following: Option<u32>,
}

impl Umask {
    pub fn inherited() -> Self {
        let inherited = umask(Mode::empty());
        umask(inherited);
        Self { inherited: Some(inherited), following: None }
    }

    pub fn note_change(&mut self, mask: u32) {
        self.inherited = self.inherited.filter(|inherited| inherited.bits() == mask);
        self.following = None;
    }

    pub fn follow(&mut self, caller: Tracee) -> Result<()> {
        if self.inherited.is_none() && self.following != Some(caller.thread) {
            umask(Mode::from(caller.status("Umask:", 8)?));
            self.following = Some(caller.thread);
        }
        Ok(())
    }
}
