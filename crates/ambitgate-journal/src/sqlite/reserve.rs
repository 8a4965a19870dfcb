//! Disk space that is set aside, so that a revocation can be recorded on a full disk.

use std::fs::{self, File};
use std::io::{self, Write as _};
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::PathBuf;

use ambitgate_core::text::Printable;

use crate::{Error, Result};

/// Enough to end a tree of a thousand leases, or dozens of leases one at a time.
const BYTES: u64 = 2 << 20;

/// A file that holds nothing but its size.
pub(super) struct Reserve(pub PathBuf);

impl Reserve {
    /// Makes it whole. An ordinary commit fails with this, so it never uses what was released.
    pub fn fill(&self) -> Result<()> {
        let missing = BYTES.saturating_sub(self.size());
        if missing == 0 {
            return Ok(());
        }
        // A file system that compresses would give zeros no space.
        let mut filler = vec![0; missing as usize];
        fastrand::fill(&mut filler);
        let file = File::options().append(true).create(true).mode(0o600).open(&self.0);
        file.and_then(|mut file| file.write_all(&filler)).map_err(|error| {
            Error::Unavailable(Printable(&format!("{}: {error}", self.0.display())).to_string())
        })
    }

    /// Gives up to `bytes` back to the file system.
    pub fn release(&self, bytes: u64) -> io::Result<()> {
        File::options().write(true).open(&self.0)?.set_len(self.size().saturating_sub(bytes))
    }

    fn size(&self) -> u64 {
        fs::metadata(&self.0).map_or(0, |file| file.len())
    }
}
