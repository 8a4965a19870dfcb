//! An index in PostgreSQL, read and changed while it serves queries.

mod catalog;
mod side_table;
mod sql;
mod table;

use ambitgate_core::Time;
use ambitgate_core::context::Manifest;
use tokio::runtime::{self, Runtime};
use tokio_postgres::{Client, IsolationLevel, Row, Transaction};

pub use side_table::Staging;
pub use table::{SqlFilter, Table};

use super::{Action, Audit, Auditor, Chunk, IndexError, Plan, Planner, Step};

/// Rows for each round trip, and deletes for each transaction.
const BATCH: usize = 5000;

/// A connection to one table of chunks. Its methods block, so call them outside async code.
pub struct Pgvector {
    client: Client,
    table: Table,
    id_type: String,
    runtime: Runtime,
}

/// The choices of a sync.
#[derive(Debug, Clone, Copy, Default)]
pub struct SyncOptions {
    /// Remove the corpus's other releases, and the chunks that only they serve.
    pub retire: bool,
    /// See [`Planner::finish`].
    pub confirmed_deletes: u64,
}

impl Pgvector {
    pub fn connect(url: &str, mut table: Table) -> Result<Self, IndexError> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(IndexError::io("start the database client"))?;
        let client = runtime.block_on(ambitgate_journal::postgres::connect(url))?;
        let id_type = runtime.block_on(catalog::complete(&client, &mut table))?;
        Ok(Self { client, table, id_type, runtime })
    }

    /// The table, with what the catalog told of it, once the side table has this release: until
    /// then its [`Table::filter`] would match nothing.
    pub fn staged_table(&mut self, manifest: &Manifest) -> Result<&Table, IndexError> {
        let Self { client, table, runtime, .. } = self;
        match runtime.block_on(async { snapshot(client, table, manifest).await.map(|it| it.1) })? {
            Some(Staging { staged: true, .. }) => Ok(table),
            _ => Err(IndexError::NotStaged(manifest.release_id().into())),
        }
    }

    pub fn audit(
        &mut self,
        manifest: &Manifest,
        now: Time,
    ) -> Result<(Audit, Staging), IndexError> {
        let mut auditor = Auditor::new(manifest, now);
        let staging = self.scan(manifest, |chunk| {
            auditor.visit(chunk);
            Ok(())
        })?;
        Ok((auditor.finish(), staging))
    }

    /// Plans a sync and changes nothing.
    pub fn plan(
        &mut self,
        manifest: &Manifest,
        now: Time,
        options: SyncOptions,
    ) -> Result<(Plan, Staging), IndexError> {
        let mut planner = Planner::new(manifest, now)?;
        let staging = self.scan(manifest, |mut chunk| {
            chunk.serves_another_release &= !options.retire;
            planner.visit(chunk).map(drop)
        })?;
        // Traffic cannot have moved to a release that was never staged.
        if options.retire && !staging.staged && !staging.other_releases.is_empty() {
            return Err(IndexError::NotStaged(manifest.release_id().into()));
        }
        Ok((planner.finish(options.confirmed_deletes)?, staging))
    }

    /// Plans a sync that [`Prepared::apply`] carries out. Other syncs of this database wait
    /// until that is done or dropped, so that none deletes what another has just staged.
    pub fn prepare<'a>(
        mut self,
        manifest: &'a Manifest,
        now: Time,
        options: SyncOptions,
    ) -> Result<(Plan, Staging, Prepared<'a>), IndexError> {
        let lock = "SELECT pg_advisory_lock(hashtextextended($1, 0))";
        self.runtime.block_on(self.client.execute(lock, &[&self.table.side_table()]))?;
        let (plan, staging) = self.plan(manifest, now, options)?;
        let (stage, retire) = (!staging.staged, options.retire);
        Ok((plan, staging, Prepared { store: self, manifest, stage, retire }))
    }

    /// Streams every chunk from one snapshot. A chunk has the release's id where the side table
    /// gives it that, as in a query with the filter.
    fn scan(
        &mut self,
        manifest: &Manifest,
        mut visit: impl FnMut(Chunk) -> Result<(), IndexError>,
    ) -> Result<Staging, IndexError> {
        let Self { client, table, runtime, .. } = self;
        runtime.block_on(async {
            let (snapshot, staging) = snapshot(client, table, manifest).await?;
            let query = scan_query(table, manifest, staging.is_some());
            for_each_row(&snapshot, &query, |row| {
                let text = |at| row.try_get::<_, Option<&str>>(at).map(Option::unwrap_or_default);
                let (here, elsewhere) = (row.try_get::<_, bool>(3)?, row.try_get::<_, bool>(4)?);
                visit(Chunk {
                    id: row.try_get::<_, Option<&str>>(0)?.ok_or_else(|| no_ids(table))?,
                    source_id: text(1)?,
                    source_content_sha256: text(2)?,
                    context_release_id: if here { manifest.release_id() } else { "" },
                    serves_another_release: elsewhere,
                })
            })
            .await?;
            Ok(staging.unwrap_or_default())
        })
    }

    /// Deletes those of the chunks that still have the stamp that the plan saw.
    async fn delete(&self, steps: &[Step]) -> Result<(), IndexError> {
        let (table, [source_id, digest]) = (&self.table, self.table.stamp());
        let statement = format!(
            "DELETE FROM {} AS chunk
             USING unnest($1::text[], $2::text[], $3::text[]) AS step (id, source_id, digest)
             WHERE {} = CAST(step.id AS {}) AND {}
               AND {source_id} = step.source_id AND COALESCE({digest}, '') = step.digest",
            table.sql(),
            table.id(),
            self.id_type,
            table.in_scope(),
        );
        let (ids, sources, digests): (Vec<_>, Vec<_>, Vec<_>) = steps
            .iter()
            .map(|it| (&it.chunk_id, &it.source_id, &it.source_content_sha256))
            .collect();
        self.client.execute(&statement, &[&ids, &sources, &digests]).await?;
        Ok(())
    }
}

/// A sync that holds the lock, and has not changed anything yet.
pub struct Prepared<'a> {
    store: Pgvector,
    manifest: &'a Manifest,
    stage: bool,
    retire: bool,
}

impl Prepared<'_> {
    /// Stages the release, which re-stamps every chunk at once, then deletes in batches. Each
    /// commit leaves an index that serves, and a second sync does whatever was left.
    pub fn apply(mut self, plan: &mut Plan) -> Result<(), IndexError> {
        let store = &mut self.store;
        if self.stage {
            store.runtime.block_on(side_table::stage(
                &mut store.client,
                &store.table,
                self.manifest,
            ))?;
        }
        if self.retire {
            let kept = self.manifest.release_id();
            store.runtime.block_on(side_table::retire(&store.client, &store.table, kept))?;
        }
        let mut deletes = plan
            .steps()?
            .filter(|step| step.as_ref().map_or(true, |it| it.action == Action::Delete));
        loop {
            let batch = deletes.by_ref().take(BATCH).collect::<Result<Vec<_>, _>>()?;
            if batch.is_empty() {
                return Ok(());
            }
            store.runtime.block_on(store.delete(&batch))?;
        }
    }
}

/// A read-only snapshot, and what the side table holds in it, if there is one yet.
async fn snapshot<'a>(
    client: &'a mut Client,
    table: &Table,
    manifest: &Manifest,
) -> Result<(Transaction<'a>, Option<Staging>), IndexError> {
    let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
    let snapshot = builder.read_only(true).start().await?;
    if !side_table::exists(&snapshot, table).await? {
        return Ok((snapshot, None));
    }
    let staging = side_table::read(&snapshot, table, manifest).await?;
    Ok((snapshot, Some(staging)))
}

/// Each chunk's id and stamp, and whether this release and whether any other serves it.
fn scan_query(table: &Table, manifest: &Manifest, has_side_table: bool) -> String {
    let (id, [source_id, digest]) = (table.id(), table.stamp());
    let (chunks, in_scope) = (table.sql(), table.in_scope());
    let select = format!("SELECT CAST({id} AS text), {source_id}, {digest}");
    if !has_side_table {
        return format!("{select}, false, false FROM {chunks} AS chunk WHERE {in_scope}");
    }
    let (side, own_rows) = (table.side_table(), table.own_rows());
    let release_id = sql::literal(manifest.release_id());
    format!(
        "{select}, side.here IS TRUE, side.elsewhere IS TRUE FROM {chunks} AS chunk
         LEFT JOIN (
            SELECT source_id, content_sha256, bool_or(release_id = {release_id}) AS here,
                bool_or(release_id <> {release_id}) AS elsewhere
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
        let rows = snapshot.query_portal(&portal, BATCH as i32).await?;
        rows.iter().try_for_each(&mut visit)?;
        if rows.len() < BATCH {
            return Ok(());
        }
    }
}

fn no_ids(table: &Table) -> IndexError {
    let what = "id for some of its chunks".into();
    IndexError::Layout { table: table.name.clone(), what, setting: "--id-column" }
}
