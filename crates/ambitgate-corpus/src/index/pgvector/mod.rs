//! An index in PostgreSQL, read and changed while it serves queries.

mod catalog;
mod lock;
mod record;
mod rows;
mod side_table;
mod sql;
mod table;

use std::pin::pin;

use ambitgate_core::Time;
use ambitgate_postgres::{Address, Connection};
use futures_util::TryStreamExt as _;
use tokio::runtime::{self, Runtime};
use tokio_postgres::{Client, IsolationLevel, Row, Transaction};

pub use side_table::Staging;
pub use table::{SqlFilter, Table};

use self::lock::Lock;
use self::record::Record;
use super::{Action, Audit, Auditor, Chunk, Filter, IndexError, ManifestRef, Plan, Planner};

/// Rows for each round trip, and changes for each transaction.
const BATCH: usize = 5000;

/// A connection to one table of chunks. Its methods block, so call them outside async code.
///
/// Each statement is prepared, run and dropped within one transaction, so a pooler may be in between.
pub struct Pgvector {
    address: Address,
    connection: Connection,
    table: Table,
    id_type: String,
    runtime: Runtime,
}

/// The choices of a sync.
#[derive(Debug, Clone, Copy, Default)]
pub struct SyncOptions {
    /// Remove the corpus's other editions, and the chunks that only they serve.
    pub retire: bool,
    /// See [`Planner::finish`].
    pub confirmed_deletes: u64,
}

impl Pgvector {
    pub fn connect(url: &str, mut table: Table) -> Result<Self, IndexError> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(IndexError::io("start the database client"))?;
        let address = Address::parse(&without_driver(url))?;
        let mut connection = runtime.block_on(address.connect())?;
        let id_type = runtime.block_on(async {
            let transaction = connection.client.transaction().await?;
            let id_type = catalog::complete(&transaction, &mut table).await;
            transaction.commit().await?;
            id_type
        })?;
        Ok(Self { address, connection, table, id_type, runtime })
    }

    /// The filter for queries that start by `until`, once the side table has this edition.
    pub fn filter(
        &mut self,
        manifest: ManifestRef<'_>,
        until: Time,
    ) -> Result<SqlFilter, IndexError> {
        let Self { connection: Connection { client, .. }, table, runtime, .. } = self;
        let (snapshot, staging) = runtime.block_on(snapshot(client, table, manifest))?;
        runtime.block_on(snapshot.commit())?;
        match staging {
            Some(Staging { staged: true, .. }) => {
                Ok(table.filter(&Filter::new(&manifest, until), manifest.sha256))
            }
            _ => Err(IndexError::NotStaged(manifest.edition())),
        }
    }

    pub fn audit(
        &mut self,
        manifest: ManifestRef<'_>,
        now: Time,
    ) -> Result<(Audit, Staging), IndexError> {
        let mut auditor = Auditor::new(manifest, now)?;
        let staging = self.scan(manifest, |chunk| {
            auditor.visit(chunk);
            Ok(())
        })?;
        Ok((auditor.finish(), staging))
    }

    /// Plans a sync and changes nothing.
    pub fn plan(
        &mut self,
        manifest: ManifestRef<'_>,
        now: Time,
        options: SyncOptions,
    ) -> Result<(Plan, Staging), IndexError> {
        let mut planner = Planner::new(manifest, now)?;
        let staging = self.scan(manifest, |mut chunk| {
            chunk.serves_another_edition &= !options.retire;
            planner.visit(chunk).map(drop)
        })?;
        // Traffic cannot have moved to an edition that was never staged.
        if options.retire && !staging.staged && !staging.other_releases.is_empty() {
            return Err(IndexError::NotStaged(manifest.edition()));
        }
        Ok((planner.finish(options.confirmed_deletes)?, staging))
    }

    /// Plans a sync that [`Prepared::apply`] carries out. Other syncs of this database wait
    /// until that is done or dropped, so that none deletes what another has just staged.
    pub fn prepare<'a>(
        mut self,
        manifest: ManifestRef<'a>,
        now: Time,
        options: SyncOptions,
    ) -> Result<(Plan, Staging, Prepared<'a>), IndexError> {
        let name = self.table.side_table();
        let lock = self.runtime.block_on(Lock::take(&self.address, &self.connection, &name))?;
        let (plan, staging) = self.plan(manifest, now, options)?;
        Ok((
            plan,
            staging.clone(),
            Prepared { lock, store: self, manifest, staging, retire: options.retire },
        ))
    }

    /// Streams every chunk from one snapshot, with the release id that a query would give it.
    fn scan(
        &mut self,
        manifest: ManifestRef<'_>,
        mut visit: impl FnMut(Chunk) -> Result<(), IndexError>,
    ) -> Result<Staging, IndexError> {
        let Self { connection: Connection { client, .. }, table, runtime, .. } = self;
        runtime.block_on(async {
            let (snapshot, staging) = snapshot(client, table, manifest).await?;
            let joined = staging.as_ref().filter(|_| !table.is_direct());
            let mut number = 0;
            for_each_row(&snapshot, &scan_query(table, manifest, joined), |row| {
                number += 1;
                let fields = Record::read(table, row)?.fields();
                let fields =
                    fields.map_err(|message| IndexError::Export { line: number, message })?;
                let mut chunk = fields.chunk().map_err(|_| no_ids(table))?;
                if !table.is_direct() {
                    chunk.context_release_id =
                        if row.try_get(0)? { manifest.release_id() } else { "" };
                    chunk.serves_another_edition = row.try_get(1)?;
                }
                visit(chunk)
            })
            .await?;
            snapshot.commit().await?;
            Ok(staging.unwrap_or_else(|| Staging::none(table, manifest)))
        })
    }
}

/// A sync that holds the lock, and has not changed anything yet.
pub struct Prepared<'a> {
    lock: Lock,
    store: Pgvector,
    manifest: ManifestRef<'a>,
    staging: Staging,
    retire: bool,
}

impl Prepared<'_> {
    /// Stages the edition, then changes rows in batches. Each commit leaves an index that serves,
    /// and a second sync does whatever was left.
    pub fn apply(mut self, plan: &Plan) -> Result<(), IndexError> {
        let Pgvector { connection, table, id_type, runtime, .. } = &mut self.store;
        let client = &mut connection.client;
        let (manifest, key) = (self.manifest, &self.staging.key);
        runtime.block_on(async {
            if !self.staging.staged {
                self.lock.confirm().await?;
                side_table::stage(client, table, manifest, key).await?;
            }
            if self.retire {
                self.lock.confirm().await?;
                side_table::retire(client, table, key, manifest.release_id()).await?;
            }
            // Where queries join the side table, staging has given every row the release's id.
            let changes_row =
                |action| action == Action::Delete || action == Action::Restamp && table.is_direct();
            for steps in plan.batches(BATCH, changes_row)? {
                self.lock.confirm().await?;
                rows::apply(client, table, id_type, plan, &steps?).await?;
            }
            Ok(())
        })
    }
}

/// The frameworks' URLs are SQLAlchemy's, which name a driver: `postgresql+psycopg://`.
fn without_driver(url: &str) -> String {
    match url.strip_prefix("postgresql+").and_then(|it| it.split_once("://")) {
        Some((_, rest)) => format!("postgresql://{rest}"),
        None => url.into(),
    }
}

/// A read-only snapshot, and what the side table holds in it, if there is one yet.
async fn snapshot<'a>(
    client: &'a mut Client,
    table: &Table,
    manifest: ManifestRef<'_>,
) -> Result<(Transaction<'a>, Option<Staging>), IndexError> {
    let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
    let snapshot = builder.read_only(true).start().await?;
    if !side_table::exists(&snapshot, table).await? {
        return Ok((snapshot, None));
    }
    let staging = side_table::read(&snapshot, table, manifest).await?;
    Ok((snapshot, Some(staging)))
}

/// For each chunk, whether an edition of this release serves it, whether any edition but this one
/// does, and its record.
fn scan_query(table: &Table, manifest: ManifestRef<'_>, joined: Option<&Staging>) -> String {
    let (record, chunks, in_scope) = (record::columns(table), table.sql(), table.in_scope());
    let Some(Staging { key, .. }) = joined else {
        return format!("SELECT false, false, {record} FROM {chunks} AS chunk WHERE {in_scope}");
    };
    let (side, own_rows, [source_id, digest]) =
        (table.side_table(), table.own_rows(), table.stamp());
    let (release_id, key) = (sql::literal(manifest.release_id()), sql::literal(key));
    let suffix = table::edition_key("", manifest.sha256).len();
    format!(
        "SELECT side.here IS TRUE, side.elsewhere IS TRUE, {record} FROM {chunks} AS chunk
         LEFT JOIN (
            SELECT source_id, content_sha256, bool_or(release_id <> {key}) AS elsewhere,
                bool_or({release_id} IN (release_id, left(release_id, -{suffix}))) AS here
            FROM {side} WHERE {own_rows} GROUP BY source_id, content_sha256
         ) AS side ON side.source_id = {source_id} AND side.content_sha256 = {digest}
         WHERE {in_scope}"
    )
}

async fn for_each_row(
    snapshot: &Transaction<'_>,
    query: &str,
    mut visit: impl FnMut(&Row) -> Result<(), IndexError>,
) -> Result<(), IndexError> {
    let portal = snapshot.bind(query, &[]).await?;
    loop {
        // Rows are judged while the server reads on. Batches keep within a statement timeout.
        let mut rows = pin!(snapshot.query_portal_raw(&portal, BATCH as i32).await?);
        let mut count = 0;
        while let Some(row) = rows.try_next().await? {
            visit(&row)?;
            count += 1;
        }
        if count < BATCH {
            return Ok(());
        }
    }
}

fn no_ids(table: &Table) -> IndexError {
    let what = "id for some of its chunks".into();
    IndexError::Layout { table: table.name.clone(), what, setting: "--id-column" }
}
