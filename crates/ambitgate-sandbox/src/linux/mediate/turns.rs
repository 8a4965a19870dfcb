//! What keeps a call from coming between another's check and its act.
//!
//! Changes take turns. A read takes none, and is done again if a file was moved meanwhile. The
//! sandboxes of one supervisor share a workspace, so both hold across their inits too.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rustix::fs::{FlockOperation, MemfdFlags, fcntl_lock, memfd_create};
use rustix::io::{Result, retry_on_intr};

use crate::linux::sys;

#[derive(Debug)]
pub struct Turns {
    /// Among this init's threads.
    own: Mutex<()>,
    /// Among inits. It has no name, so no command can lock it, and a lock ends with its process.
    file: OwnedFd,
    /// Counts the start and the end of each move, so it is odd during one.
    moves: &'static AtomicU64,
}

/// Holds the turn until it is dropped.
pub struct Turn<'a> {
    file: &'a OwnedFd,
    _own: MutexGuard<'a, ()>,
}

impl Turns {
    /// The file that a supervisor sends to each of its sandboxes.
    pub fn file() -> Result<BorrowedFd<'static>> {
        static FILE: OnceLock<OwnedFd> = OnceLock::new();
        let made = memfd_create("turns", MemfdFlags::CLOEXEC)?;
        Ok(FILE.get_or_init(|| made).as_fd())
    }

    pub fn new(file: OwnedFd) -> Result<Self> {
        Ok(Self { own: Mutex::new(()), moves: sys::shared_counter(file.as_fd())?, file })
    }

    /// A move is judged by all that it carries, so it excludes the changes of other inits too.
    pub fn take(&self, is_move: bool) -> Result<Turn<'_>> {
        let own = self.own.lock();
        let lock = if is_move { FlockOperation::LockExclusive } else { FlockOperation::LockShared };
        retry_on_intr(|| fcntl_lock(&self.file, lock))?;
        Ok(Turn { file: &self.file, _own: own })
    }

    /// Excludes this init's changes, unless that means a longer wait than `limit`.
    pub fn take_own_within(&self, limit: Duration) -> Option<MutexGuard<'_, ()>> {
        self.own.try_lock_for(limit)
    }

    /// Performs an act that changes which file a path names, or which names a file has.
    pub fn moving<T>(&self, act: impl FnOnce() -> T) -> T {
        let during = (self.moves.load(SeqCst) + 1) | 1;
        self.moves.store(during, SeqCst);
        let outcome = act();
        self.moves.store(during + 1, SeqCst);
        outcome
    }

    /// Repeats `read` until no move has overlapped it.
    pub fn undisturbed<T>(&self, mut read: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            let before = self.moves.load(SeqCst);
            if before % 2 == 1 {
                // With the turn held no move is under way, so a count that stayed is a dead init's.
                let _turn = self.take(false)?;
                let _ = self.moves.compare_exchange(before, before + 1, SeqCst, SeqCst);
                continue;
            }
            let outcome = read();
            if self.moves.load(SeqCst) == before {
                return outcome;
            }
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let _ = fcntl_lock(self.file, FlockOperation::Unlock);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_inits() -> [Turns; 2] {
        let file = memfd_create("turns", MemfdFlags::CLOEXEC).unwrap();
        [file.try_clone().unwrap(), file].map(|file| Turns::new(file).unwrap())
    }

    #[test]
    fn a_read_that_overlaps_another_init_s_move_is_done_again() {
        let ([ours, theirs], mut tries) = (two_inits(), 0);
        let read = ours.undisturbed(|| {
            tries += 1;
            Ok(if tries < 3 { theirs.moving(|| "overlapped") } else { "alone" })
        });
        assert_eq!((read, tries), (Ok("alone"), 3));
    }

    #[test]
    fn an_init_that_died_in_a_move_holds_up_no_read() {
        let [ours, dead] = two_inits();
        dead.moves.store(7, SeqCst);
        assert_eq!(ours.undisturbed(|| Ok("read")), Ok("read"));
    }
}
