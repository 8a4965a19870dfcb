//! The derived tables in SQLite, which has no checksums of its own.
//!
//! Each row has one, so that a flipped bit cannot change a budget or an expiry. A flip in a key
//! could still hide rows, but a search that it misleads ends beside the damaged row. So the rows
//! on both sides of a gap are checked too.

use std::ops::ControlFlow::{Break, Continue};

use ambitgate_core::Hasher;
use ambitgate_core::text::quote;

use super::log::Log;
use super::session::Session;
use crate::{Error, Result, State};

impl State for Log<'_> {
    fn get_raw(&self, key: &str) -> Result<Option<String>> {
        let first = self.scan_raw(key, key, 1)?.pop();
        Ok(first.filter(|(found, _)| found == key).map(|(_, value)| value))
    }

    fn scan_raw(&self, prefix: &str, from: &str, limit: usize) -> Result<Vec<(String, String)>> {
        let mut rows = Vec::new();
        let sql = "SELECT key, value, checksum FROM state WHERE key >= ? ORDER BY key";
        self.session.each(sql, [from], |row| {
            let row = read(row)?;
            if row.as_ref().is_ok_and(|(key, _)| !key.starts_with(prefix)) {
                return Ok(Break(()));
            }
            rows.push(row);
            Ok(if rows.len() < limit { Continue(()) } else { Break(()) })
        })?;
        let mut rows = rows.into_iter().collect::<Result<Vec<_>>>()?;
        if rows.first().is_none_or(|(key, _)| key != from) {
            let sql =
                "SELECT key, value, checksum FROM state WHERE key < ? ORDER BY key DESC LIMIT 1";
            self.session.first(sql, [from], read)?.transpose()?;
        }
        rows.truncate(limit);
        Ok(rows)
    }
}

/// `None` deletes the row.
pub(super) fn set(session: &Session<'_>, key: &str, value: Option<&str>) -> Result<()> {
    let Some(value) = value else {
        return session.execute("DELETE FROM state WHERE key = ?", [key]);
    };
    session.execute(
        "INSERT INTO state VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?2, checksum = ?3",
        (key, value, checksum(key, value)),
    )
}

fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Result<(String, String)>> {
    let text = |column| row.get::<_, String>(column);
    let (key, value) = (text(0)?, text(1)?);
    if row.get_ref(2)?.as_bytes_or_null().ok().flatten() != Some(&checksum(&key, &value)) {
        return Ok(Err(Error::Damaged(format!("table row {} fails its checksum", quote(&key)))));
    }
    Ok(Ok((key, value)))
}

fn checksum(key: &str, value: &str) -> [u8; 8] {
    let digest = Hasher::default().update(key).update([0xff]).update(value).finish();
    std::array::from_fn(|i| digest.0[i])
}
