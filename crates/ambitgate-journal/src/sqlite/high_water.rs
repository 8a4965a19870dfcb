//! A note of how long the log has been.
//!
//! SQLite takes a write-ahead log that is damaged, cut short or gone for one that a crash
//! interrupted, and silently drops its commits. This note shows that they were there. It is written
//! after each commit and never flushed, so it may lag behind the log but cannot be ahead.

use std::fs::File;
use std::os::unix::fs::{FileExt as _, OpenOptionsExt as _};
use std::path::PathBuf;

const DIGITS: usize = 20;

/// The file holds the size twice, so that a torn or damaged one claims nothing.
pub(super) struct HighWater(pub PathBuf);

impl HighWater {
    /// Read it before the log, or a commit in between would look lost.
    pub fn read(&self) -> u64 {
        let mut lines = [[0; DIGITS + 1]; 2];
        let read =
            File::open(&self.0).and_then(|file| file.read_exact_at(lines.as_flattened_mut(), 0));
        let size = str::from_utf8(&lines[0][..DIGITS]).ok().and_then(|digits| digits.parse().ok());
        size.filter(|_| read.is_ok() && lines[0] == lines[1]).unwrap_or(0)
    }

    /// The commit stands whether or not this succeeds.
    pub fn write(&self, size: u64) {
        let file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(&self.0);
        let text = format!("{size:0DIGITS$}\n").repeat(2);
        let _ = file.and_then(|file| file.write_all_at(text.as_bytes(), 0));
    }
}
