//! Telling cheaply that a file has changed.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// One for each file that a source reads; `None` for one that is missing.
pub(super) type Stamps = Vec<Option<Stamp>>;

/// Enough about a file to tell that it has changed.
#[derive(PartialEq, Eq)]
pub(super) struct Stamp {
    identity: (u64, u64),
    size: u64,
    /// On Unix the time of the last change of any kind, which a program cannot set back.
    changed: Duration,
}

impl Stamp {
    #[cfg(unix)]
    pub fn of(path: &Path) -> Option<Self> {
        use std::os::unix::fs::MetadataExt as _;
        let file = fs::metadata(path).ok()?;
        let changed = Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
        Some(Self { identity: (file.dev(), file.ino()), size: file.len(), changed })
    }

    #[cfg(not(unix))]
    pub fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let changed = file.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        Some(Self { identity: (0, 0), size: file.len(), changed })
    }

    /// File times move in ticks, so a file written this tick could change again and keep its stamp.
    pub fn is_settled(&self) -> bool {
        let whole_seconds = self.changed.subsec_nanos() == 0;
        let tick = Duration::from_millis(if whole_seconds { 2000 } else { 20 });
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(self.changed) > tick)
    }
}
