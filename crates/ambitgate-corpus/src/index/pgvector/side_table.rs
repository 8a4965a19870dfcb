//! The table of (edition, source, digest, expiry) that a query joins to leave out stale chunks.
//!
//! Updating a row under an HNSW index inserts its vector again. Here an edition writes one small
//! row for each source, and two editions can stand side by side.
//!
//! In the column `release_id`, one edition of each release has the release's id and the others an
//! [`edition_key`]. Retiring gives the id to the edition that is kept. A filter falls back on the
//! id, so one that was made for a retired edition follows that one instead of matching nothing.

use ambitgate_core::Time;
use serde::Serialize;
use tokio_postgres::{Client, GenericClient, Transaction};

use super::sql::literal;
use super::table::edition_key;
use super::{BATCH, Table, for_each_row};
use crate::index::{IndexError, ManifestRef};

/// The table's comment, which marks it as ours and gives its format.
const FORMAT: &str = "ambitgate side table, version 1";

/// What the side table holds for one corpus.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Staging {
    /// It has the edition exactly as the manifest does, dates included.
    pub staged: bool,
    /// Other editions and other releases, by their names in the table.
    pub other_releases: Vec<String>,
    /// Queries do not join the side table. See [`Table::direct`].
    pub direct: bool,
    /// The name that the edition has in the table, or will have.
    #[serde(skip)]
    pub(super) key: String,
}

impl Staging {
    /// With no side table yet.
    pub(super) fn none(table: &Table, manifest: ManifestRef<'_>) -> Self {
        let key = manifest.release_id().into();
        Self { staged: false, other_releases: Vec::new(), direct: table.is_direct(), key }
    }
}

pub async fn exists(client: &impl GenericClient, table: &Table) -> Result<bool, IndexError> {
    let query = "SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass($1)";
    let Some(row) = client.query_opt(query, &[&table.side_table()]).await? else {
        return Ok(false);
    };
    if row.try_get::<_, Option<&str>>(0)? != Some(FORMAT) {
        return Err(IndexError::ForeignSideTable);
    }
    Ok(true)
}

/// Compares an existing side table with `manifest`.
pub async fn read(
    snapshot: &Transaction<'_>,
    table: &Table,
    manifest: ManifestRef<'_>,
) -> Result<Staging, IndexError> {
    let (side, own_rows, release_id) =
        (table.side_table(), table.own_rows(), manifest.release_id());
    // Syncing the whole of a table that corpora share would delete the others' chunks.
    let query =
        format!("SELECT scope FROM {side} WHERE chunk_table = $1 AND scope > '' AND $2 LIMIT 1");
    if let Some(row) = snapshot.query_opt(&query, &[&table.name, &table.scope.is_empty()]).await? {
        return Err(IndexError::Shared { table: table.name.clone(), scope: row.try_get(0)? });
    }

    let query = format!("SELECT DISTINCT release_id FROM {side} WHERE {own_rows} ORDER BY 1");
    let keys = snapshot.query(&query, &[]).await?;
    let mut keys: Vec<String> = keys.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
    let edition = edition_key(release_id, manifest.sha256);
    let joined = if keys.contains(&edition) { &edition } else { release_id };

    let (mut rows, mut agreeing) = (0, 0);
    let query = format!(
        "SELECT source_id, content_sha256, (extract(epoch FROM expires_at) * 1000000)::bigint
         FROM {side} WHERE {own_rows} AND release_id = {}",
        literal(joined)
    );
    for_each_row(snapshot, &query, |row| {
        let (digest, expiry) = (row.try_get(1)?, Time::from_micros(row.try_get(2)?));
        let source = manifest.source(row.try_get(0)?);
        rows += 1;
        agreeing += usize::from(
            source.is_some_and(|it| it.content_sha256.is(digest) && it.expires_at == expiry),
        );
        Ok(())
    })
    .await?;

    let staged = rows == agreeing && rows == manifest.sources().len();
    // Where no chunk is held for the edition before, its rows are of no use either.
    let key = if staged || rows == 0 || table.is_direct() { joined } else { &edition }.to_owned();
    keys.retain(|other| *other != key);
    Ok(Staging { staged, other_releases: keys, direct: table.is_direct(), key })
}

/// Writes the edition's rows in one transaction, so that a query sees all of them or none.
pub async fn stage(
    client: &mut Client,
    table: &Table,
    manifest: ManifestRef<'_>,
    key: &str,
) -> Result<(), IndexError> {
    let (side, own_rows) = (table.side_table(), table.own_rows());
    let transaction = client.transaction().await?;
    if !exists(&transaction, table).await? {
        let text = "text COLLATE \"C\" NOT NULL";
        let create = format!(
            "CREATE TABLE {side} (
                chunk_table {text}, scope {text}, release_id {text}, source_id {text},
                content_sha256 {text}, expires_at timestamptz NOT NULL,
                PRIMARY KEY (chunk_table, scope, release_id, source_id)
            );
            COMMENT ON TABLE {side} IS '{FORMAT}'"
        );
        transaction.batch_execute(&create).await?;
    }
    let delete = format!("DELETE FROM {side} WHERE {own_rows} AND release_id = $1");
    transaction.execute(&delete, &[&key]).await?;

    let insert = format!(
        "INSERT INTO {side} SELECT $1, $2, $3, source_id, digest, expiry::timestamptz
         FROM unnest($4::text[], $5::text[], $6::text[]) AS source (source_id, digest, expiry)"
    );
    let mut sources = manifest.sources();
    while sources.len() > 0 {
        let (ids, digests, expiries): (Vec<_>, Vec<_>, Vec<_>) = (sources.by_ref().take(BATCH))
            .map(|it| (it.source_id, it.content_sha256.to_string(), it.expires_at.to_string()))
            .collect();
        let scope = table.scope_name();
        transaction
            .execute(&insert, &[&table.name, &scope, &key, &ids, &digests, &expiries])
            .await?;
    }
    transaction.batch_execute(&format!("ANALYZE {side}")).await?;
    Ok(transaction.commit().await?)
}

/// Removes every edition of this corpus but `kept`, which takes the name `release_id`.
pub async fn retire(
    client: &mut Client,
    table: &Table,
    kept: &str,
    release_id: &str,
) -> Result<(), IndexError> {
    let (side, own_rows) = (table.side_table(), table.own_rows());
    let transaction = client.transaction().await?;
    let delete = format!("DELETE FROM {side} WHERE {own_rows} AND release_id <> $1");
    transaction.execute(&delete, &[&kept]).await?;
    let rename = format!(
        "WITH kept AS (DELETE FROM {side} WHERE {own_rows} AND release_id <> $1 RETURNING *)
         INSERT INTO {side}
         SELECT chunk_table, scope, $1, source_id, content_sha256, expires_at FROM kept"
    );
    transaction.execute(&rename, &[&release_id]).await?;
    Ok(transaction.commit().await?)
}
