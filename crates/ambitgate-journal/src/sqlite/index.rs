//! The search index in SQLite. It has its own file, and so its own write lock.

use std::ops::ControlFlow::{Break, Continue};

use super::database::Schema;
use super::session::Session;
use crate::store::{Block, IndexUpdate, IndexView, Term, decode_progress, encode_progress, signed};
use crate::{EvidenceId, Result};

pub(super) const SCHEMA: Schema = Schema {
    application_id: u32::from_be_bytes(*b"AGJI") as i64,
    version: 1,
    latest_version: 1,
    tables: "
        CREATE TABLE progress (id INTEGER PRIMARY KEY, last TEXT NOT NULL);
        CREATE TABLE blocks (
            field TEXT, value TEXT, last INTEGER, gaps BLOB NOT NULL,
            PRIMARY KEY (field, value, last)
        ) WITHOUT ROWID;
        CREATE TABLE counts (
            field TEXT, value TEXT, count INTEGER NOT NULL, PRIMARY KEY (field, value)
        ) WITHOUT ROWID;
        CREATE INDEX top ON counts (field, count DESC, value);",
    // A power cut may undo the last updates, which are then made again.
    settings: "
        PRAGMA synchronous = NORMAL;
        PRAGMA cache_size = -16384;
        PRAGMA journal_size_limit = 33554432;",
};

impl IndexView for Session<'_> {
    fn last(&self) -> Result<Option<EvidenceId>> {
        let last = self.first("SELECT last FROM progress", [], |row| row.get::<_, String>(0))?;
        Ok(last.and_then(|last| decode_progress(last.as_bytes())))
    }

    fn block_from(&self, term: &Term, index: u64) -> Result<Option<Block>> {
        let sql = "SELECT last, gaps FROM blocks WHERE field = ? AND value = ? AND last >= ?
            ORDER BY last LIMIT 1";
        self.first(sql, (&term.field, &term.value, signed(index)), block)
    }

    fn block_before(&self, term: &Term, index: u64) -> Result<Option<Block>> {
        let sql = "SELECT last, gaps FROM blocks WHERE field = ? AND value = ? AND last < ?
            ORDER BY last DESC LIMIT 1";
        self.first(sql, (&term.field, &term.value, signed(index)), block)
    }

    fn each_block(&self, visit: &mut dyn FnMut(Term, Block) -> Result<()>) -> Result<()> {
        let mut visited = Ok(());
        self.each("SELECT field, value, last, gaps FROM blocks ORDER BY 1, 2, 3", [], |row| {
            // A negative end, which no search finds, must not pass for a positive one.
            let block = Block { last: row.get::<_, i64>(2)? as u64, gaps: row.get(3)? };
            visited = visit(Term { field: row.get(0)?, value: row.get(1)? }, block);
            Ok(if visited.is_ok() { Continue(()) } else { Break(()) })
        })?;
        visited
    }

    fn count(&self, term: &Term) -> Result<u64> {
        let sql = "SELECT count FROM counts WHERE field = ? AND value = ?";
        Ok(self.first(sql, [&term.field, &term.value], |row| unsigned(row, 0))?.unwrap_or(0))
    }

    fn top(&self, field: &str, limit: usize) -> Result<Vec<(String, u64)>> {
        let sql = "SELECT value, count FROM counts WHERE field = ?
            ORDER BY count DESC, value LIMIT +?";
        self.all(sql, (field, signed(limit)), |row| Ok((row.get(0)?, unsigned(row, 1)?)))
    }
}

pub(super) fn update(session: Session<'_>, update: &IndexUpdate) -> Result<()> {
    if session.last()? != update.found {
        return Ok(());
    }
    if update.afresh {
        session.execute("DELETE FROM blocks", [])?;
        session.execute("DELETE FROM counts", [])?;
    }
    for (Term { field, value }, block) in &update.blocks {
        let values = (field, value, signed(block.last), &block.gaps);
        session.execute("INSERT INTO blocks VALUES (?, ?, ?, ?)", values)?;
        session.execute(
            "INSERT INTO counts VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3",
            (field, value, signed(block.count())),
        )?;
    }
    session.execute("REPLACE INTO progress VALUES (0, ?)", [encode_progress(update.last)])?;
    session.finish()
}

pub(super) fn trim(session: Session<'_>, terms: &[Term], start: u64) -> Result<()> {
    for term @ Term { field, value } in terms {
        let mut removed = 0;
        while let Some(block) = session.block_from(term, 0)? {
            let (left, key) = (block.since(start), (field, value, signed(block.last)));
            removed += block.count() - left.count();
            if left.count() > 0 {
                let sql = "UPDATE blocks SET gaps = ? WHERE field = ? AND value = ? AND last = ?";
                session.execute(sql, (left.gaps, key.0, key.1, key.2))?;
                break;
            }
            session
                .execute("DELETE FROM blocks WHERE field = ? AND value = ? AND last = ?", key)?;
        }
        let key = (field, value, signed(removed));
        session.execute("DELETE FROM counts WHERE field = ? AND value = ? AND count <= ?", key)?;
        session
            .execute("UPDATE counts SET count = count - ?3 WHERE field = ?1 AND value = ?2", key)?;
    }
    session.finish()
}

fn block(row: &rusqlite::Row<'_>) -> rusqlite::Result<Block> {
    Ok(Block { last: unsigned(row, 0)?, gaps: row.get(1)? })
}

fn unsigned(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::unsigned_abs)
}
