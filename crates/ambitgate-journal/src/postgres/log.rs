//! The log, its tables and its blobs in PostgreSQL. A commit takes two round trips, and one more
//! for each table row that it reads.

use std::ops::Range;

use ambitgate_core::Digest;

use super::pool::{Params, Pool, Session, column, text, unsigned};
use super::{BEGIN_READ, BEGIN_WRITE, removal};
use crate::store::{self, Batch, PAGE_BYTES, Row, Transaction, View, signed};
use crate::{Error, Result, State};

/// A blob is kept in parts of this size.
const PART_BYTES: usize = 1 << 20;

/// Writes a batch, and the head unless that is null.
const WRITE: &str = "
    WITH appended AS (
        INSERT INTO ambitgate.records SELECT * FROM unnest($1::bigint[], $2::bytea[], $3::bytea[])
    ), changed AS (
        INSERT INTO ambitgate.state SELECT * FROM unnest($4::bytea[], $5::bytea[])
        ON CONFLICT (key) DO UPDATE SET value = excluded.value
    ), deleted AS (
        DELETE FROM ambitgate.state WHERE key = ANY ($6::bytea[])
    )
    UPDATE ambitgate.head SET head = $7 WHERE id AND $7::bytea IS NOT NULL";

pub(super) struct Log<'a> {
    session: Session<'a>,
    head: Option<Vec<u8>>,
}

impl<'a> Log<'a> {
    pub fn read(pool: &'a Pool) -> Result<Self> {
        let (session, head) = pool.begin(BEGIN_READ, "SELECT head FROM ambitgate.head WHERE id")?;
        Ok(Self { session, head })
    }

    pub fn write(pool: &'a Pool) -> Result<Self> {
        // Null is a log with no commit yet. Without the row there would be no lock.
        let lock = "SELECT coalesce(head, '') FROM ambitgate.head WHERE id FOR UPDATE";
        let (session, head) = pool.begin(BEGIN_WRITE, lock)?;
        let head = head.ok_or_else(|| Error::Damaged("the head is missing".into()))?;
        Ok(Self { session, head: (!head.is_empty()).then_some(head) })
    }
}

impl View for Log<'_> {
    fn head(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.head.clone())
    }

    fn rows(&self, range: Range<u64>) -> Result<Vec<Row>> {
        let sql = "
            SELECT idx, hashes, leaf FROM (
                SELECT *, sum(octet_length(leaf)) OVER (ORDER BY idx ROWS UNBOUNDED PRECEDING)
                    - octet_length(leaf) AS before
                FROM ambitgate.records WHERE idx >= $1 AND idx < $2 ORDER BY idx LIMIT 1024
            ) AS page WHERE before < $3 ORDER BY idx";
        let bounds: Params = &[&signed(range.start), &signed(range.end), &signed(PAGE_BYTES)];
        let read = |row| {
            Ok(Row { index: unsigned(row, 0)?, hashes: column(row, 1)?, leaf: column(row, 2)? })
        };
        let rows = self.session.query(sql, bounds)?;
        rows.iter().map(read).collect()
    }

    fn hashes(&self, index: u64) -> Result<Option<Vec<u8>>> {
        self.session.value("SELECT hashes FROM ambitgate.records WHERE idx = $1", &[&signed(index)])
    }

    fn remnant_from(&self, key: &str) -> Result<Option<(String, Vec<u8>)>> {
        removal::remnant_from(&self.session, key)
    }

    fn has_blob(&self, digest: Digest) -> Result<bool> {
        let sql = "SELECT true FROM ambitgate.blobs WHERE digest = $1 AND part = 0";
        Ok(self.session.value(sql, &[&digest.0.as_slice()])?.unwrap_or(false))
    }

    fn blob(&self, digest: Digest, visit: &mut dyn FnMut(&[u8])) -> Result<bool> {
        let sql = "SELECT bytes FROM ambitgate.blobs WHERE digest = $1 AND part = $2";
        let mut part = 0_i64;
        while let Some(bytes) =
            self.session.value::<Vec<u8>>(sql, &[&digest.0.as_slice(), &part])?
        {
            visit(&bytes);
            part += 1;
        }
        Ok(part > 0)
    }

    fn blobs(&self) -> Result<Vec<Digest>> {
        let sql = "SELECT encode(digest, 'hex') FROM ambitgate.blobs WHERE part = 0";
        let malformed = |_| Error::Damaged("a blob's digest is malformed".into());
        let rows = self.session.query(sql, &[])?;
        rows.iter().map(|row| column::<String>(row, 0)?.parse().map_err(malformed)).collect()
    }
}

impl State for Log<'_> {
    fn get_raw(&self, key: &str) -> Result<Option<String>> {
        let sql = "SELECT value FROM ambitgate.state WHERE key = $1";
        self.session.query(sql, &[&key.as_bytes()])?.first().map(|row| text(row, 0)).transpose()
    }

    fn scan_raw(&self, prefix: &str, from: &str, limit: usize) -> Result<Vec<(String, String)>> {
        let sql = "SELECT key, value FROM ambitgate.state WHERE key >= $1 AND key < $2
            ORDER BY key LIMIT $3";
        // UTF-8 never holds this byte.
        let end = [prefix.as_bytes(), &[0xff]].concat();
        let bounds: Params = &[&from.as_bytes(), &end, &signed(limit)];
        let rows = self.session.query(sql, bounds)?;
        rows.iter().map(|row| Ok((text(row, 0)?, text(row, 1)?))).collect()
    }
}

impl Transaction for Log<'_> {
    fn stage(&mut self, batch: &Batch) -> Result<()> {
        batch.removal.iter().try_for_each(|removal| removal::apply(&self.session, removal))?;
        with_params(batch, None, |params| self.session.query(WRITE, params).map(drop))
    }

    fn commit(self: Box<Self>, batch: &Batch, head: &[u8]) -> Result<()> {
        batch.removal.iter().try_for_each(|removal| removal::apply(&self.session, removal))?;
        with_params(batch, Some(head), |params| self.session.commit_with(WRITE, params))
    }
}

/// Gives `send` the parameters of [`WRITE`].
fn with_params<T>(batch: &Batch, head: Option<&[u8]>, send: impl FnOnce(Params<'_>) -> T) -> T {
    let (indexes, hashes, leaves): (Vec<_>, Vec<_>, Vec<_>) =
        batch.rows.iter().map(|row| (signed(row.index), &row.hashes, &row.leaf)).collect();
    let (mut keys, mut values, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
    for (key, value) in &batch.changes {
        if let Some(value) = value {
            keys.push(key.as_bytes());
            values.push(value.as_bytes());
        } else {
            deleted.push(key.as_bytes());
        }
    }
    send(&[&indexes, &hashes, &leaves, &keys, &values, &deleted, &head])
}

pub(super) fn put_blob(session: &Session<'_>, digest: Digest, bytes: &[u8]) -> Result<()> {
    let sql = "INSERT INTO ambitgate.blobs VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    store::require_digest(bytes, digest)?;
    // Part 0 goes last, and marks the blob as complete.
    let (first, rest) = bytes.split_at(bytes.len().min(PART_BYTES));
    let parts = Vec::from_iter((1_i64..).zip(rest.chunks(PART_BYTES)).chain([(0, first)]));
    let (digest, count) =
        (digest.0.as_slice(), "SELECT count(*) FROM ambitgate.blobs WHERE digest = $1");
    // A prune may take another writer's copy meanwhile, and with it the parts that were there.
    while session.value(count, &[&digest])?.map_or(0, i64::unsigned_abs) < parts.len() as u64 {
        for (part, bytes) in &parts {
            session.query(sql, &[&digest, part, bytes])?;
        }
    }
    Ok(())
}
