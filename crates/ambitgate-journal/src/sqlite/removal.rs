//! Pruning in SQLite. The first prune raises the version, so that no older program opens the file.

use super::session::Session;
use crate::Result;
use crate::store::{Removal, signed};

pub(super) const VERSION: i64 = 2;

pub(super) fn remnant_from(session: &Session<'_>, key: &str) -> Result<Option<(String, Vec<u8>)>> {
    if !has_remnants(session)? {
        return Ok(None);
    }
    let sql = "SELECT key, bytes FROM remnants WHERE key >= ? ORDER BY key LIMIT 1";
    session.first(sql, [key], |row| Ok((row.get(0)?, row.get(1)?)))
}

pub(super) fn apply(session: &Session<'_>, removal: &Removal) -> Result<()> {
    if !has_remnants(session)? {
        session.execute("CREATE TABLE remnants (key TEXT PRIMARY KEY, bytes BLOB NOT NULL)", [])?;
        session.execute(&format!("PRAGMA user_version = {VERSION}"), [])?;
    }
    for &index in &removal.records {
        session.execute("DELETE FROM records WHERE idx = ?", [signed(index)])?;
    }
    for digest in &removal.blobs {
        session.execute("DELETE FROM blobs WHERE digest = ?", [digest.0])?;
    }
    for keys in &removal.discarded {
        session
            .execute("DELETE FROM remnants WHERE key >= ? AND key < ?", [&keys.start, &keys.end])?;
    }
    let mut remnants = removal.remnants.iter();
    remnants.try_for_each(|remnant| session.execute("REPLACE INTO remnants VALUES (?, ?)", remnant))
}

fn has_remnants(session: &Session<'_>) -> Result<bool> {
    let sql = "SELECT 1 FROM sqlite_schema WHERE name = 'remnants'";
    Ok(session.first(sql, [], |_| Ok(()))?.is_some())
}
