//! The sandboxes of one supervisor share a workspace, and each has an init of its own. A move is
//! judged by what it carries, so no other call may come between that check and its act.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};

use rustix::fs::{FlockOperation, MemfdFlags, fcntl_lock, memfd_create};
use rustix::io::{Result, retry_on_intr};

/// A lock on a file that has no name, so no command can hold it. It ends with its process.
#[derive(Debug)]
pub struct Turns(Arc<OwnedFd>);

/// Holds the lock until it is dropped.
pub struct Turn(Arc<OwnedFd>);

impl Turns {
    /// The file that a supervisor sends to each of its sandboxes.
    pub fn file() -> Result<BorrowedFd<'static>> {
        static FILE: OnceLock<OwnedFd> = OnceLock::new();
        let made = memfd_create("turns", MemfdFlags::CLOEXEC)?;
        Ok(FILE.get_or_init(|| made).as_fd())
    }

    pub fn new(file: OwnedFd) -> Self {
        Self(Arc::new(file))
    }

    pub fn take(&self, is_exclusive: bool) -> Result<Turn> {
        let lock = match is_exclusive {
            true => FlockOperation::LockExclusive,
            false => FlockOperation::LockShared,
        };
        retry_on_intr(|| fcntl_lock(&self.0, lock)).map(|()| Turn(self.0.clone()))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = fcntl_lock(&self.0, FlockOperation::Unlock);
    }
}
