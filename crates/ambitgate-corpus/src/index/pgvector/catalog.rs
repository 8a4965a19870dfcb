//! Finding a table's id and stamp, so that the usual layouts need no settings.

use std::collections::BTreeMap;

use ambitgate_core::text::quote;
use tokio_postgres::Transaction;

use super::Table;
use super::table::STAMP;
use crate::index::export_line::METADATA;
use crate::index::{IndexError, keys};

const COLUMNS: &str = "
    SELECT nspname::text, attname::text, format_type(atttypid, -1), EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND conkey = ARRAY[attnum]
    )
    FROM pg_attribute
    JOIN pg_class ON pg_class.oid = attrelid
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped";

/// The metadata columns of LangChain's two stores, LlamaIndex's and Haystack's.
const FRAMEWORK_METADATA: [&str; 4] = ["cmetadata", "langchain_metadata", "metadata_", "meta"];

struct Column {
    name: String,
    sql_type: String,
    is_primary_key: bool,
}

/// Fills in what `table` leaves out and checks the rest. Returns the SQL type of the id.
pub async fn complete(
    transaction: &Transaction<'_>,
    table: &mut Table,
) -> Result<String, IndexError> {
    let rows = transaction.query(COLUMNS, &[&table.sql()]).await?;
    let Some(first) = rows.first() else { return Err(IndexError::NoTable(table.name.clone())) };
    table.schema = Some(first.try_get(0)?);
    let mut columns = Vec::new();
    for row in &rows {
        let (name, sql_type) = (row.try_get(1)?, row.try_get(2)?);
        columns.push(Column { name, sql_type, is_primary_key: row.try_get(3)? });
    }
    let find = |name: &str| columns.iter().find(|column| column.name == name);
    let lacks =
        |what: String, setting| IndexError::Layout { table: table.name.clone(), what, setting };
    let named = |name: &String, setting| {
        find(name).ok_or_else(|| lacks(format!("column {}", quote(name)), setting))
    };
    table.scope.keys().try_for_each(|name| named(name, "--where").map(drop))?;

    let id = match &table.id_column {
        Some(name) => named(name, "--id-column")?,
        None => (columns.iter().find(|column| column.is_primary_key))
            .or_else(|| ["id", "chunk_id"].into_iter().find_map(find))
            .ok_or_else(|| lacks("primary key of one column".into(), "--id-column"))?,
    };

    let is_json = |column: &&Column| matches!(&*column.sql_type, "json" | "jsonb");
    let stamp = [keys::SOURCE_ID, keys::SOURCE_CONTENT_SHA256];
    let has_all = |names: [&str; 2]| names.into_iter().all(|name| find(name).is_some());
    let prefixed = has_all(stamp);
    let bare = has_all(stamp.map(keys::bare)) && !prefixed && table.metadata_column.is_none();
    let no_json = |what| lacks(what, "--metadata-column");
    let metadata = match &table.metadata_column {
        Some(name) => {
            let column = find(name).filter(is_json);
            Some(column.ok_or_else(|| no_json(format!("JSON column {}", quote(name))))?)
        }
        None => METADATA.into_iter().filter_map(find).find(is_json),
    };
    if metadata.is_none() && !prefixed && !bare {
        return Err(no_json(format!(
            "columns `{}` and `{}`, nor JSON metadata",
            stamp[0], stamp[1]
        )));
    }
    let is_text = |column: &&Column| matches!(&*column.sql_type, "text" | "character varying");
    let text = match &table.text_column {
        Some(name) => Some(named(name, "--text-column")?),
        None => keys::TEXT_NAMES.into_iter().filter_map(find).find(is_text),
    };
    let bare_names = STAMP[..3].iter().filter(|_| bare).map(|&key| (key, keys::bare(key)));
    let names = bare_names.chain(STAMP.map(|key| (key, key)));
    let stamp_columns = BTreeMap::from_iter(names.filter(|(_, name)| find(name).is_some()));
    let direct =
        table.direct.unwrap_or(metadata.is_some_and(|it| FRAMEWORK_METADATA.contains(&&*it.name)));
    if direct && metadata.is_none() && !stamp_columns.contains_key(keys::CONTEXT_RELEASE_ID) {
        return Err(no_json(format!("column `{}`, nor JSON metadata", keys::CONTEXT_RELEASE_ID)));
    }

    table.id_column = Some(id.name.clone());
    table.metadata_column = metadata.map(|column| column.name.clone());
    table.text_column = text.map(|column| column.name.clone());
    (table.stamp_columns, table.direct) = (stamp_columns, Some(direct));
    Ok(id.sql_type.clone())
}
