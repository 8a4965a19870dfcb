//! The embedded store: one SQLite database for the log, and one beside it for the search index.

mod database;
mod files;
mod fork;
mod high_water;
mod index;
mod log;
mod removal;
mod reserve;
mod session;
mod state;

use std::path::Path;

use ambitgate_core::Digest;

use self::database::{Access, Database};
use self::files::Folder;
pub use self::fork::ForkPause;
use self::high_water::HighWater;
use self::log::Log;
use self::reserve::Reserve;
use crate::store::{self, Holding, IndexUpdate, IndexView, Term, Transaction, View};
use crate::{Error, Result, Store};

/// A larger blob is a file, and so is written once and without the log's write lock.
const MAX_INLINE_BYTES: usize = 1 << 20;

/// A journal in local files, which any number of processes may open at once.
pub struct SqliteStore {
    log: Database,
    high_water: HighWater,
    reserve: Reserve,
    index: Database,
    large_blobs: Folder,
    held: Folder,
}

impl SqliteStore {
    /// Opens the database at `path`, or creates it for its owner alone. The folder must exist.
    pub fn open(path: &Path) -> Result<Self> {
        let store = Self::new(path, Access::Write)?;
        store.flush_recovered()?;
        Ok(store)
    }

    /// Opens an existing database, which may be on read-only media. Damage is reported on first
    /// use, so that verifying can list it.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        let store = Self::new(path, Access::Read)?;
        match store.flush_recovered() {
            Ok(()) | Err(Error::Damaged(_)) => Ok(store),
            Err(error) => Err(error),
        }
    }

    /// SQLite takes up a commit whose process died before flushing it. A checkpoint, or an answer
    /// such as "already revoked", must not rest on what a power cut could still undo.
    fn flush_recovered(&self) -> Result<()> {
        match Log::begin(self, Database::read)?.is_past_high_water()? {
            true => self.log.flush_wal(),
            false => Ok(()),
        }
    }

    fn new(path: &Path, access: Access) -> Result<Self> {
        // Connections open later too, perhaps from another working directory.
        let path = std::path::absolute(path).map_err(|e| Error::Invalid(e.to_string()))?;
        let index = Database::new(database::beside(&path, "-index"), access, &index::SCHEMA);
        let [large_blobs, held] =
            ["-blobs", "-held"].map(|end| Folder(database::beside(&path, end)));
        let high_water = HighWater(database::beside(&path, "-size"));
        Ok(Self {
            reserve: Reserve(database::beside(&path, "-reserve")),
            log: Database::new(path, access, &log::SCHEMA),
            high_water,
            index,
            large_blobs,
            held,
        })
    }
}

impl Store for SqliteStore {
    fn read(&self) -> Result<Box<dyn View + '_>> {
        Ok(Box::new(Log::begin(self, Database::read)?))
    }

    fn write(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(Log::begin(self, Database::write)?))
    }

    fn put_blob(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        self.log.require_writable()?;
        if bytes.len() <= MAX_INLINE_BYTES {
            store::require_digest(bytes, digest)?;
            return log::put_blob(self.log.write()?, digest, Some(bytes));
        }
        self.large_blobs.put_blob(digest, bytes)?;
        let session = self.log.write()?;
        // A prune deletes files that have no row, but only while it has this lock.
        if !self.large_blobs.has_blob(digest) {
            self.large_blobs.put_blob(digest, bytes)?;
        }
        log::put_blob(session, digest, None)
    }

    fn index(&self) -> Result<Option<Box<dyn IndexView + '_>>> {
        // An auditor may have been given the log without access to its index.
        if !self.index.exists() || self.index.check().is_err() {
            return Ok(None);
        }
        Ok(Some(Box::new(self.index.read()?)))
    }

    fn update_index(&self, update: &IndexUpdate) -> Result<()> {
        index::update(self.index.write()?, update)
    }

    fn trim_index(&self, terms: &[Term], start: u64) -> Result<()> {
        index::trim(self.index.write()?, terms, start)
    }

    fn require_prunable(&self) -> Result<()> {
        self.log.require_writable()
    }

    fn holding(&self) -> Option<&dyn Holding> {
        Some(&self.held)
    }
}
