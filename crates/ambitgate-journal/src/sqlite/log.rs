//! The log, its tables and its blobs in SQLite.

use std::ops::{ControlFlow, Range};

use ambitgate_core::Digest;
use rusqlite::types::ValueRef;

use super::database::Schema;
use super::session::Session;
use crate::store::{Batch, PAGE_BYTES, PAGE_ROWS, Row, Transaction, View, prefix_end, signed};
use crate::{Result, State};

pub(super) const SCHEMA: Schema = Schema {
    application_id: u32::from_be_bytes(*b"AGJL") as i64,
    version: 1,
    tables: "
        CREATE TABLE records (idx INTEGER PRIMARY KEY, hashes BLOB NOT NULL, leaf TEXT NOT NULL);
        CREATE TABLE head (id INTEGER PRIMARY KEY, head TEXT NOT NULL);
        CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
        CREATE TABLE blobs (digest BLOB, part INTEGER, bytes BLOB, PRIMARY KEY (digest, part));",
    // FULL flushes the write-ahead log at every commit. Only macOS needs `fullfsync` for that.
    settings: "
        PRAGMA synchronous = FULL;
        PRAGMA fullfsync = ON;
        PRAGMA wal_autocheckpoint = 2048;
        PRAGMA journal_size_limit = 33554432;",
};

impl View for Session<'_> {
    fn head(&self) -> Result<Option<Vec<u8>>> {
        self.first("SELECT head FROM head WHERE id = 0", [], |row| bytes(row, 0))
    }

    fn rows(&self, range: Range<u64>) -> Result<Vec<Row>> {
        let (mut rows, mut size) = (Vec::new(), 0);
        let sql = "SELECT idx, hashes, leaf FROM records WHERE idx >= ? AND idx < ? ORDER BY idx";
        self.each(sql, [signed(range.start), signed(range.end)], |row| {
            let (index, leaf) = (row.get::<_, i64>(0)? as u64, bytes(row, 2)?);
            size += leaf.len();
            rows.push(Row { index, hashes: bytes(row, 1)?, leaf });
            let full = size >= PAGE_BYTES || rows.len() >= PAGE_ROWS;
            Ok(if full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(rows)
    }

    fn hashes(&self, index: u64) -> Result<Option<Vec<u8>>> {
        self.first("SELECT hashes FROM records WHERE idx = ?", [signed(index)], |row| bytes(row, 0))
    }

    fn has_blob(&self, digest: Digest) -> Result<bool> {
        let sql = "SELECT 1 FROM blobs WHERE digest = ? AND part = 0";
        Ok(self.first(sql, [digest.0], |_| Ok(()))?.is_some())
    }

    fn blob(&self, digest: Digest, visit: &mut dyn FnMut(&[u8])) -> Result<bool> {
        if !self.has_blob(digest)? {
            return Ok(false);
        }
        self.each("SELECT bytes FROM blobs WHERE digest = ? ORDER BY part", [digest.0], |row| {
            visit(row.get_ref(0)?.as_bytes()?);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(true)
    }

    fn blobs(&self) -> Result<Vec<Digest>> {
        self.all("SELECT digest FROM blobs WHERE part = 0", [], |row| row.get(0).map(Digest))
    }
}

impl State for Session<'_> {
    fn get_raw(&self, key: &str) -> Result<Option<String>> {
        self.first("SELECT value FROM state WHERE key = ?", [key], |row| row.get(0))
    }

    fn scan_raw(&self, prefix: &str, from: &str, limit: usize) -> Result<Vec<(String, String)>> {
        // `+` keeps SQLite from compiling the statement again for each limit.
        let sql = "SELECT key, value FROM state WHERE key >= ? AND key < ? ORDER BY key LIMIT +?";
        let end = prefix_end(prefix);
        self.all(sql, (from, ValueRef::Text(&end), signed(limit)), |row| row.try_into())
    }
}

impl Transaction for Session<'_> {
    fn stage(&mut self, batch: &Batch) -> Result<()> {
        for row in &batch.rows {
            let values = (signed(row.index), &row.hashes, ValueRef::Text(&row.leaf));
            self.execute("INSERT INTO records VALUES (?, ?, ?)", values)?;
        }
        batch.changes.iter().try_for_each(|(key, value)| match value {
            Some(value) => self.execute(
                "INSERT INTO state VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2",
                [key, value],
            ),
            None => self.execute("DELETE FROM state WHERE key = ?", [key]),
        })
    }

    fn commit(mut self: Box<Self>, batch: &Batch, head: &[u8]) -> Result<()> {
        self.stage(batch)?;
        self.execute("REPLACE INTO head VALUES (0, ?)", [ValueRef::Text(head)])?;
        self.finish()
    }
}

pub(super) fn put_parts(
    session: Session<'_>,
    digest: Digest,
    parts: &[(i64, &[u8])],
) -> Result<()> {
    for &(part, bytes) in parts {
        session.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (digest.0, part, bytes))?;
    }
    session.finish()
}

fn bytes(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<Vec<u8>> {
    Ok(row.get_ref(column)?.as_bytes()?.to_vec())
}
