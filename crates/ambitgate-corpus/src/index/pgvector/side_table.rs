//! The table of (release, source, digest) that stands in for a release id on each chunk.
//!
//! Updating a row under an HNSW index inserts its vector again. Here a new release writes one
//! small row for each source, and two releases can stand side by side.

use ambitgate_core::Time;
use ambitgate_core::context::Manifest;
use serde::Serialize;
use tokio_postgres::{Client, GenericClient, Transaction};

use super::sql::literal;
use super::{BATCH, Table, for_each_row};
use crate::index::IndexError;

/// The table's comment, which marks it as ours and gives its format.
const FORMAT: &str = "ambitgate side table, version 1";

/// What the side table holds for one corpus.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Staging {
    /// It has the release exactly as the manifest does, dates included.
    pub staged: bool,
    pub other_releases: Vec<String>,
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
    manifest: &Manifest,
) -> Result<Staging, IndexError> {
    let (side, own_rows, release_id) =
        (table.side_table(), table.own_rows(), manifest.release_id());
    // Syncing the whole of a table that corpora share would delete the others' chunks.
    let query =
        format!("SELECT scope FROM {side} WHERE chunk_table = $1 AND scope > '' AND $2 LIMIT 1");
    if let Some(row) = snapshot.query_opt(&query, &[&table.name, &table.scope.is_empty()]).await? {
        return Err(IndexError::Shared { table: table.name.clone(), scope: row.try_get(0)? });
    }

    let (mut rows, mut agreeing) = (0, 0);
    let query = format!(
        "SELECT source_id, content_sha256, (extract(epoch FROM expires_at) * 1000000)::bigint
         FROM {side} WHERE {own_rows} AND release_id = {}",
        literal(release_id)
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

    let query = format!(
        "SELECT DISTINCT release_id FROM {side} WHERE {own_rows} AND release_id <> $1 ORDER BY 1"
    );
    let others = snapshot.query(&query, &[&release_id]).await?;
    Ok(Staging {
        staged: rows == agreeing && rows == manifest.sources().len(),
        other_releases: others.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?,
    })
}

/// Writes the release's rows in one transaction, so that a query sees all of them or none.
pub async fn stage(
    client: &mut Client,
    table: &Table,
    manifest: &Manifest,
) -> Result<(), IndexError> {
    let (side, own_rows, release_id) =
        (table.side_table(), table.own_rows(), manifest.release_id());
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
    transaction.execute(&delete, &[&release_id]).await?;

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
            .execute(&insert, &[&table.name, &scope, &release_id, &ids, &digests, &expiries])
            .await?;
    }
    transaction.batch_execute(&format!("ANALYZE {side}")).await?;
    Ok(transaction.commit().await?)
}

/// Removes every release of this corpus but one.
pub async fn retire(client: &Client, table: &Table, kept: &str) -> Result<(), IndexError> {
    let delete = format!(
        "DELETE FROM {} WHERE {} AND release_id <> $1",
        table.side_table(),
        table.own_rows()
    );
    client.execute(&delete, &[&kept]).await?;
    Ok(())
}
