//! Carrying out a plan's steps on the rows of a table.

use tokio_postgres::{Client, IsolationLevel};

use super::record::{self, Record};
use super::sql::identifier;
use super::table::{Table, column};
use crate::index::export_line::NODE_CONTENT;
use crate::index::{Change, IndexError, Plan, Step, keys};

/// Applies, in one transaction, those of `steps` whose rows are still as the plan saw them.
pub async fn apply(
    client: &mut Client,
    table: &Table,
    id_type: &str,
    plan: &Plan,
    steps: &[Step],
) -> Result<(), IndexError> {
    // At this level, a row that changes between the read and the write fails the transaction.
    let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
    let transaction = builder.start().await?;
    let (chunks, id, in_scope) = (table.sql(), table.id(), table.in_scope());
    let is_step = format!("{id} = CAST(step.id AS {id_type}) AND {in_scope}");
    let read = format!(
        "SELECT step.position, {} FROM {chunks} AS chunk,
         unnest($1::text[]) WITH ORDINALITY AS step (id, position) WHERE {is_step}",
        record::columns(table)
    );
    let ids = Vec::from_iter(steps.iter().map(|step| &step.chunk_id));
    let (mut deletes, mut restamps) = (Batch::default(), Batch::default());
    for row in transaction.query(&read, &[&ids]).await? {
        let step = &steps[row.try_get::<_, i64>(0)? as usize - 1];
        match plan.change(step, &Record::read(table, &row)?.line()) {
            Some(Change::Delete) => deletes.push(step, String::new()),
            Some(Change::Replace(record)) => restamps.push(step, record),
            None => {}
        }
    }

    // The id column need not be unique, so the stamp is compared too.
    let [source_id, digest] = table.stamp();
    let rows = format!(
        "unnest($1::text[], $2::text[], $3::text[], $4::text[]) AS step (id, source_id, digest, record)
         WHERE {is_step} AND {source_id} = step.source_id AND COALESCE({digest}, '') = step.digest"
    );
    let delete = format!("DELETE FROM {chunks} AS chunk USING {rows}");
    let update = format!("UPDATE {chunks} AS chunk SET {} FROM {rows}", new_release_id(table));
    for (statement, Batch { ids, sources, digests, records }) in
        [(delete, deletes), (update, restamps)]
    {
        if !ids.is_empty() {
            transaction.execute(&statement, &[&ids, &sources, &digests, &records]).await?;
        }
    }
    Ok(transaction.commit().await?)
}

/// The assignments that copy the release id from `step.record` to each place that has it.
fn new_release_id(table: &Table) -> String {
    let from_record = |key| format!("CAST(step.record AS json) ->> '{key}'");
    let (key, release_id) = (keys::CONTEXT_RELEASE_ID, from_record(keys::CONTEXT_RELEASE_ID));
    let own =
        table.stamp_columns.get(key).map(|name| format!("{} = {release_id}", identifier(name)));
    let in_json = table.metadata_column.as_deref().map(|json| {
        format!(
            "{} = COALESCE(CAST({} AS jsonb), '{{}}') || jsonb_strip_nulls(
                jsonb_build_object('{key}', {release_id}, '{NODE_CONTENT}', {})
            )",
            identifier(json),
            column(json),
            from_record(NODE_CONTENT),
        )
    });
    Vec::from_iter(own.into_iter().chain(in_json)).join(", ")
}

/// Steps as the arrays of one statement.
#[derive(Default)]
struct Batch<'a> {
    ids: Vec<Option<&'a str>>,
    sources: Vec<&'a str>,
    digests: Vec<&'a str>,
    records: Vec<String>,
}

impl<'a> Batch<'a> {
    fn push(&mut self, step: &'a Step, record: String) {
        self.ids.push(step.chunk_id.as_deref());
        self.sources.push(&step.source_id);
        self.digests.push(&step.source_content_sha256);
        self.records.push(record);
    }
}
