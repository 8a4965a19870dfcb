//! Pruning in PostgreSQL. The database cannot see the archive, so it is the right to delete that
//! must be kept from the service: no function deletes on behalf of a role that could not.

use super::pool::{Session, column, text};
use super::schema;
use crate::store::{Removal, signed};
use crate::{Error, Result};

pub(super) fn require_privilege(session: &Session<'_>) -> Result<()> {
    let sql = "
        SELECT CASE WHEN to_regclass('ambitgate.remnants') IS NULL
            THEN pg_has_role(relowner, 'USAGE')
            ELSE has_table_privilege(oid, 'DELETE')
                AND has_table_privilege(to_regclass('ambitgate.remnants')::oid, 'INSERT')
        END FROM pg_class WHERE oid = to_regclass('ambitgate.records')";
    if session.value(sql, &[])? == Some(true) { Ok(()) } else { Err(Error::MayNotPrune) }
}

pub(super) fn remnant_from(session: &Session<'_>, key: &str) -> Result<Option<(String, Vec<u8>)>> {
    if !has_remnants(session)? {
        return Ok(None);
    }
    let sql = "SELECT key, bytes FROM ambitgate.remnants WHERE key >= $1 ORDER BY key LIMIT 1";
    let rows = session.query(sql, &[&key.as_bytes()])?;
    rows.first().map(|row| Ok((text(row, 0)?, column(row, 1)?))).transpose()
}

pub(super) fn apply(session: &Session<'_>, removal: &Removal) -> Result<()> {
    if !has_remnants(session)? {
        schema::add_pruning(session)?;
    }
    session.script("SET LOCAL ambitgate.pruning = on")?;
    for keys in &removal.discarded {
        let sql = "DELETE FROM ambitgate.remnants WHERE key >= $1 AND key < $2";
        session.query(sql, &[&keys.start.as_bytes(), &keys.end.as_bytes()])?;
    }
    let sql = "
        WITH records AS (
            DELETE FROM ambitgate.records WHERE idx = ANY ($1::bigint[])
        ), blobs AS (
            DELETE FROM ambitgate.blobs WHERE digest = ANY ($2::bytea[])
        )
        INSERT INTO ambitgate.remnants SELECT * FROM unnest($3::bytea[], $4::bytea[])
        ON CONFLICT (key) DO UPDATE SET bytes = excluded.bytes";
    let records: Vec<_> = removal.records.iter().map(|&index| signed(index)).collect();
    let blobs: Vec<_> = removal.blobs.iter().map(|digest| digest.0.as_slice()).collect();
    let (keys, values): (Vec<_>, Vec<_>) =
        removal.remnants.iter().map(|(key, bytes)| (key.as_bytes(), bytes)).collect();
    session.query(sql, &[&records, &blobs, &keys, &values]).map(drop)
}

pub(super) fn has_remnants(session: &Session<'_>) -> Result<bool> {
    Ok(session.value("SELECT to_regclass('ambitgate.remnants') IS NOT NULL", &[])? == Some(true))
}
