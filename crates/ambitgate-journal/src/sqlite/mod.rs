//! The embedded store: one SQLite database for the log, and one beside it for the search index.

mod database;
mod fork;
mod held;
mod index;
mod log;
mod session;

use std::path::Path;

use ambitgate_core::Digest;

use self::database::{Access, Database};
pub use self::fork::ForkPause;
use self::held::HeldFiles;
use crate::store::{self, Holding, IndexUpdate, IndexView, Transaction, View};
use crate::{Error, Result, Store};

/// How many parts of a blob are written before other writers get a turn.
const PARTS_AT_ONCE: usize = 8;

/// A journal in local files, which any number of processes may open at once.
pub struct SqliteStore {
    log: Database,
    index: Database,
    held: HeldFiles,
}

impl SqliteStore {
    /// Opens the database at `path`, or creates it for its owner alone. The folder must exist.
    pub fn open(path: &Path) -> Result<Self> {
        let store = Self::new(path, Access::Write)?;
        store.log.check()?;
        Ok(store)
    }

    /// Opens an existing database, which may be on read-only media. Damage is reported on first
    /// use, so that verifying can list it.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        let store = Self::new(path, Access::Read)?;
        match store.log.check() {
            Ok(()) | Err(Error::Damaged(_)) => Ok(store),
            Err(error) => Err(error),
        }
    }

    fn new(path: &Path, access: Access) -> Result<Self> {
        // Connections open later too, perhaps from another working directory.
        let path = std::path::absolute(path).map_err(|e| Error::Invalid(e.to_string()))?;
        let index = Database::new(database::beside(&path, "-index"), access, &index::SCHEMA);
        let held = HeldFiles(database::beside(&path, "-held"));
        Ok(Self { log: Database::new(path, access, &log::SCHEMA), index, held })
    }
}

impl Store for SqliteStore {
    fn read(&self) -> Result<Box<dyn View + '_>> {
        Ok(Box::new(self.log.read()?))
    }

    fn write(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(self.log.write()?))
    }

    fn put_blob(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        let parts = store::blob_parts(bytes);
        parts
            .chunks(PARTS_AT_ONCE)
            .try_for_each(|run| log::put_parts(self.log.write()?, digest, run))
    }

    fn index(&self) -> Result<Option<Box<dyn IndexView + '_>>> {
        if !self.index.exists() {
            return Ok(None);
        }
        Ok(Some(Box::new(self.index.read()?)))
    }

    fn update_index(&self, update: &IndexUpdate) -> Result<()> {
        index::update(self.index.write()?, update)
    }

    fn holding(&self) -> Option<&dyn Holding> {
        Some(&self.held)
    }
}
