//! The log, its tables and its blobs in SQLite.

use std::ops::{ControlFlow, Range};

use ambitgate_core::Digest;
use rusqlite::types::ValueRef;

use super::database::{Database, Schema};
use super::session::Session;
use super::{SqliteStore, removal, state};
use crate::Result;
use crate::store::{Batch, PAGE_BYTES, PAGE_ROWS, Row, Transaction, View, signed};

pub(super) const SCHEMA: Schema = Schema {
    application_id: u32::from_be_bytes(*b"AGJL") as i64,
    version: 1,
    latest_version: removal::VERSION,
    tables: "
        CREATE TABLE records (idx INTEGER PRIMARY KEY, hashes BLOB NOT NULL, leaf TEXT NOT NULL);
        CREATE TABLE head (id INTEGER PRIMARY KEY, head TEXT NOT NULL);
        CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL, checksum BLOB) WITHOUT ROWID;
        CREATE TABLE blobs (digest BLOB PRIMARY KEY, bytes BLOB);",
    // EXTRA flushes every commit, even to a copy that some tool took out of write-ahead mode. Only
    // macOS needs `fullfsync` for that.
    settings: "
        PRAGMA synchronous = EXTRA;
        PRAGMA fullfsync = ON;
        PRAGMA cell_size_check = ON;
        PRAGMA wal_autocheckpoint = 2048;
        PRAGMA journal_size_limit = 33554432;",
};

pub(super) struct Log<'a> {
    pub session: Session<'a>,
    store: &'a SqliteStore,
    /// A size that the log has had, counting what this transaction has staged.
    high_water: u64,
}

impl<'a> Log<'a> {
    pub fn begin(
        store: &'a SqliteStore,
        begin: fn(&'a Database) -> Result<Session<'a>>,
    ) -> Result<Self> {
        let high_water = store.high_water.read();
        Ok(Self { session: begin(&store.log)?, store, high_water })
    }

    /// Whether it has a commit that is not known to be on the disk.
    pub fn is_past_high_water(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM records WHERE idx >= ?";
        Ok(self.session.first(sql, [signed(self.high_water)], |_| Ok(()))?.is_some())
    }
}

impl View for Log<'_> {
    fn head(&self) -> Result<Option<Vec<u8>>> {
        self.session.first("SELECT head FROM head WHERE id = 0", [], |row| bytes(row, 0))
    }

    fn least_size(&self) -> u64 {
        self.high_water
    }

    fn rows(&self, range: Range<u64>) -> Result<Vec<Row>> {
        let (mut rows, mut size) = (Vec::new(), 0);
        let sql = "SELECT idx, hashes, leaf FROM records WHERE idx >= ? AND idx < ? ORDER BY idx";
        self.session.each(sql, [signed(range.start), signed(range.end)], |row| {
            let (index, leaf) = (row.get::<_, i64>(0)? as u64, bytes(row, 2)?);
            size += leaf.len();
            rows.push(Row { index, hashes: bytes(row, 1)?, leaf });
            let full = size >= PAGE_BYTES || rows.len() >= PAGE_ROWS;
            Ok(if full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(rows)
    }

    fn hashes(&self, index: u64) -> Result<Option<Vec<u8>>> {
        self.session
            .first("SELECT hashes FROM records WHERE idx = ?", [signed(index)], |row| bytes(row, 0))
    }

    fn remnant_from(&self, key: &str) -> Result<Option<(String, Vec<u8>)>> {
        removal::remnant_from(&self.session, key)
    }

    fn has_blob(&self, digest: Digest) -> Result<bool> {
        let sql = "SELECT 1 FROM blobs WHERE digest = ?";
        Ok(self.session.first(sql, [digest.0], |_| Ok(()))?.is_some())
    }

    fn blob(&self, digest: Digest, visit: &mut dyn FnMut(&[u8])) -> Result<bool> {
        let sql = "SELECT bytes FROM blobs WHERE digest = ?";
        let inline = self.session.first(sql, [digest.0], |row| {
            Ok(row.get_ref(0)?.as_bytes_or_null()?.map(&mut *visit).is_some())
        })?;
        inline.map_or(Ok(false), |inline| {
            Ok(inline || self.store.large_blobs.read_blob(digest, visit)?)
        })
    }

    fn blobs(&self) -> Result<Vec<Digest>> {
        self.session.all("SELECT digest FROM blobs", [], |row| row.get(0).map(Digest))
    }
}

impl Transaction for Log<'_> {
    fn stage(&mut self, batch: &Batch) -> Result<()> {
        for row in &batch.rows {
            let values = (signed(row.index), &row.hashes, ValueRef::Text(&row.leaf));
            self.session.execute("INSERT INTO records VALUES (?, ?, ?)", values)?;
            self.high_water = row.index + 1;
        }
        if let Some(removal) = &batch.removal {
            // A file goes only once its row is durably gone, so in the commit after.
            self.store.large_blobs.retain_blobs(|digest| self.has_blob(digest))?;
            removal::apply(&self.session, removal)?;
        }
        let mut changes = batch.changes.iter();
        changes.try_for_each(|(key, value)| state::set(&self.session, key, value.as_deref()))
    }

    fn commit(mut self: Box<Self>, batch: &Batch, head: &[u8]) -> Result<()> {
        if batch.is_urgent {
            // The disk may well have room without it.
            let _ = self.store.reserve.release(space_for(batch));
        } else {
            self.store.reserve.fill()?;
        }
        self.stage(batch)?;
        self.session.execute("REPLACE INTO head VALUES (0, ?)", [ValueRef::Text(head)])?;
        self.session.finish()?;
        self.store.high_water.write(self.high_water);
        if batch.is_urgent {
            // What is left over is kept from whatever is filling the disk.
            let _ = self.store.reserve.fill();
        }
        Ok(())
    }
}

/// More than a commit can take: each changed row may dirty a page and split it.
fn space_for(batch: &Batch) -> u64 {
    (32 + 2 * (batch.rows.len() + batch.changes.len()) as u64) * 4096
}

/// Without `bytes`, the row says that the blob's file is complete.
pub(super) fn put_blob(session: Session<'_>, digest: Digest, bytes: Option<&[u8]>) -> Result<()> {
    session.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest.0, bytes))?;
    session.finish()
}

fn bytes(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<Vec<u8>> {
    Ok(row.get_ref(column)?.as_bytes()?.to_vec())
}
