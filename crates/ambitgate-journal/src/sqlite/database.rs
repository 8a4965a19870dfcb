//! One database file and this process's connections to it.

use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, thread};

use ambitgate_core::text::Printable;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::fork::{self, Busy, Idle};
use super::session::Session;
use crate::{Error, Result};

const MAX_IDLE_CONNECTIONS: usize = 16;

/// A process that opens the database alone first reads the whole write-ahead log. So a log of more
/// pages than this is folded into the database before a process's first write, which then starts
/// the file over. Overwriting it flushes faster than growing it.
const SHORT_WAL_PAGES: i64 = 64;
/// A process that leaves more than this folds it in after its last write too, and empties the file.
const LONG_WAL_PAGES: i64 = 2 * SHORT_WAL_PAGES;

/// What a database holds.
pub(super) struct Schema {
    pub application_id: i64,
    /// What a new database has.
    pub version: i64,
    /// The highest that can be opened.
    pub latest_version: i64,
    pub tables: &'static str,
    /// Run on every connection.
    pub settings: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

pub(super) struct Database {
    path: PathBuf,
    access: Access,
    schema: &'static Schema,
    /// Writers use the front and readers the back, so that the writer's page cache stays warm.
    idle: Arc<Idle>,
    /// The device and inode that were first opened.
    identity: OnceLock<Option<(u64, u64)>>,
    has_written: AtomicBool,
}

impl Database {
    pub fn new(path: PathBuf, access: Access, schema: &'static Schema) -> Self {
        let (identity, has_written) = Default::default();
        Self { path, access, schema, idle: fork::new_pool(), identity, has_written }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Opens a connection, and keeps it for later.
    pub fn check(&self) -> Result<()> {
        self.session(Access::Read).map(drop)
    }

    pub fn read(&self) -> Result<Session<'_>> {
        let session = self.session(Access::Read)?;
        session.execute("BEGIN", [])?;
        self.require_in_place().map(|()| session)
    }

    pub fn require_writable(&self) -> Result<()> {
        if self.access == Access::Write { Ok(()) } else { Err(Error::ReadOnly) }
    }

    pub fn write(&self) -> Result<Session<'_>> {
        self.require_writable()?;
        let session = self.session(Access::Write)?;
        if !self.has_written.swap(true, Ordering::Relaxed) {
            shorten_wal(session.connection(), SHORT_WAL_PAGES, "PASSIVE");
        }
        session.execute("BEGIN IMMEDIATE", [])?;
        self.require_in_place().map(|()| session)
    }

    /// SQLite holds no lock on that file, so opening and closing it here releases none.
    pub fn flush_wal(&self) -> Result<()> {
        use io::ErrorKind::{InvalidInput, NotFound, ReadOnlyFilesystem};
        match File::open(beside(&self.path, "-wal")).and_then(|wal| wal.sync_data()) {
            // Read-only media have nothing to flush, and may say so in either way.
            Err(error) if !matches!(error.kind(), NotFound | InvalidInput | ReadOnlyFilesystem) => {
                Err(Error::Unavailable(self.about(&error.to_string())))
            }
            _ => Ok(()),
        }
    }

    pub fn give_back(&self, connection: Connection, used_to: Access) {
        let mut idle = self.idle.lock();
        match used_to {
            Access::Write => idle.push_front(connection),
            Access::Read => idle.push_back(connection),
        }
        idle.truncate(MAX_IDLE_CONNECTIONS);
    }

    pub fn error(&self, error: rusqlite::Error) -> Error {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(DatabaseBusy) => Error::Unavailable(self.about("another process keeps it locked")),
            // Our statements are fixed, so one that does not fit the tables means they changed.
            Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | Unknown) | None => {
                Error::Damaged(self.about(&error.to_string()))
            }
            Some(_) => Error::Unavailable(self.about(&error.to_string())),
        }
    }

    /// SQLite would go on using a file that nobody else can open any more.
    fn require_in_place(&self) -> Result<()> {
        if self.identity.get().is_some_and(|first| *first != identity(&self.path)) {
            return Err(Error::Unavailable(self.about("it was deleted or replaced while open")));
        }
        Ok(())
    }

    fn about(&self, what: &str) -> String {
        Printable(&format!("{}: {what}", self.path.display())).to_string()
    }

    fn session(&self, access: Access) -> Result<Session<'_>> {
        let busy = Busy::enter();
        let idle = match access {
            Access::Write => self.idle.lock().pop_front(),
            Access::Read => self.idle.lock().pop_back(),
        };
        Ok(Session::new(self, idle.map_or_else(|| self.connect(), Ok)?, access, busy))
    }

    fn connect(&self) -> Result<Connection> {
        self.require_in_place()?;
        let (connection, found) = self.open().map_err(|error| self.error(error))?;
        self.identity.get_or_init(|| identity(&self.path));
        let Schema { application_id, version, latest_version: known, .. } = *self.schema;
        match found {
            (id, found) if id == application_id && (version..=known).contains(&found) => {
                Ok(connection)
            }
            (id, found) if id == application_id => Err(Error::Format { found, known }),
            _ => Err(Error::Damaged(self.about("it is not a journal's database"))),
        }
    }

    /// A connection, with the application id and the version that it finds.
    fn open(&self) -> rusqlite::Result<(Connection, (i64, i64))> {
        if self.access == Access::Read {
            let opened = self.open_as(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY);
            // SQLite cannot create the write-ahead log on read-only media. But where there is
            // none, no writer is at work and the file can be read as it is.
            if opened.is_err() && self.exists() && !beside(&self.path, "-wal").exists() {
                let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
                return self.open_as(immutable_uri(&self.path).as_ref(), flags);
            }
            return opened;
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let (connection, mut found) = self.open_as(&self.path, flags)?;
        if found.0 == 0 || found.1 == 0 {
            self.create(&connection)?;
            found = stamp(&connection)?;
        }
        Ok((connection, found))
    }

    fn open_as(&self, path: &Path, flags: OpenFlags) -> rusqlite::Result<(Connection, (i64, i64))> {
        let mut connection =
            Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_handler(Some(wait_for_lock))?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // Whoever can edit the file must not be able to make our statements do something else.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        connection.set_prepared_statement_cache_capacity(32);
        connection.execute_batch(self.schema.settings)?;
        let found = stamp(&connection)?;
        Ok((connection, found))
    }

    /// Makes the tables in an empty database. Other processes may be doing the same.
    fn create(&self, connection: &Connection) -> rusqlite::Result<()> {
        let is_empty = || connection.prepare("SELECT 1 FROM sqlite_schema")?.exists([]).map(|e| !e);
        if !is_empty()? {
            return Ok(());
        }
        // The side files take the database's mode. Some file systems have no modes to set.
        let _ = fs::set_permissions(&self.path, Permissions::from_mode(0o600));
        // This change of mode fails at once, without the busy handler, if two processes race.
        let mut attempts = 0;
        while let Err(error) = connection.execute_batch("PRAGMA journal_mode = WAL") {
            attempts += 1;
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy)
                || !wait_for_lock(attempts)
            {
                return Err(error);
            }
        }
        connection.execute_batch("BEGIN IMMEDIATE")?;
        if is_empty()? {
            let Schema { application_id, version, tables, .. } = self.schema;
            connection.execute_batch(&format!(
                "{tables} PRAGMA application_id = {application_id}; PRAGMA user_version = {version}"
            ))?;
        }
        connection.execute_batch("COMMIT")
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _busy = Busy::enter();
        let mut idle = self.idle.lock();
        if let Some(connection) = idle.front().filter(|_| *self.has_written.get_mut())
            && connection.busy_timeout(Duration::ZERO).is_ok()
        {
            shorten_wal(connection, LONG_WAL_PAGES, "TRUNCATE");
        }
        idle.clear();
    }
}

/// A failure loses nothing: the pages stay in the write-ahead log.
fn shorten_wal(connection: &Connection, most: i64, mode: &str) {
    let pages = connection.query_row("PRAGMA wal_checkpoint(NOOP)", [], |row| row.get(1));
    if pages.is_ok_and(|pages: i64| pages > most) {
        let _ = connection.execute_batch(&format!("PRAGMA wal_checkpoint({mode})"));
    }
}

/// Polls for about 30 seconds. SQLite's own handler soon sleeps 100 ms at a time, and would
/// rarely find the gaps between a busy writer's commits.
fn wait_for_lock(attempt: i32) -> bool {
    thread::sleep(Duration::from_micros(if attempt < 100 { 100 } else { 1000 }));
    attempt < 30_000
}

fn stamp(connection: &Connection) -> rusqlite::Result<(i64, i64)> {
    let read = |pragma| connection.query_row(pragma, [], |row| row.get(0));
    Ok((read("PRAGMA application_id")?, read("PRAGMA user_version")?))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

fn immutable_uri(path: &Path) -> String {
    let escaped: String = path.as_os_str().as_bytes().iter().map(|b| format!("%{b:02x}")).collect();
    format!("file:{escaped}?immutable=1")
}

/// `path` with `suffix` added to its name.
pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
