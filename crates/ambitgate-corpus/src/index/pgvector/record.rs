//! A row as a line of an export, so that one rule reads both.
//!
//! The metadata comes whole and is taken apart here. The server would decompress it again for each
//! key, and parse it again if its type is `json`.

use std::collections::BTreeMap;

use ambitgate_core::json::Text;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio_postgres::Row;

use super::table::{STAMP, Table, column, names_in_metadata};
use crate::index::export_line::NODE_CONTENT;
use crate::index::{IndexError, keys};

/// The select list that [`read`] takes: id, text, metadata, and the stamp's own columns.
pub fn columns(table: &Table) -> String {
    let metadata = table.metadata_column.as_deref().map(column);
    // A text is fetched only if the stamp says something of it.
    let text = table.text_column.as_deref().map(|text| {
        let seals = [keys::CHUNK_SHA256, keys::CHUNK_SIGNATURE].map(|key| table.value(key));
        let node = metadata.iter().filter(|_| table.is_direct());
        let node = node.map(|json| format!("{json} ->> '{NODE_CONTENT}'"));
        let seals = seals.into_iter().flatten().chain(node);
        let sealed = String::from_iter(seals.map(|value| format!(" OR {value} IS NOT NULL")));
        format!("CASE WHEN false{sealed} THEN {} END", column(text))
    });
    let own = table.stamp_columns.values().map(|name| Some(column(name)));
    let values = [Some(table.id()), text, metadata].into_iter().chain(own);
    let values = values.map(|it| format!("CAST({} AS text)", it.as_deref().unwrap_or("NULL")));
    Vec::from_iter(values).join(", ")
}

/// The line of a row whose [`columns`] start at `first`.
pub fn read(table: &Table, row: &Row, first: usize) -> Result<String, IndexError> {
    let text = |at| row.try_get::<_, Option<&str>>(first + at);
    // As for `->>`, a value that is not an object has no members.
    let metadata: BTreeMap<Text, &RawValue> =
        text(2)?.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let member = |name: &'static str| Value::of(metadata.get(&Text(name.into()))?);

    let mut line = BTreeMap::new();
    for (at, key) in [(0, "id"), (1, keys::TEXT)] {
        line.extend(text(at)?.map(|it| (key, Value::Text(it))));
    }
    for key in STAMP {
        let own = table.stamp_columns.keys().position(|it| *it == key);
        let own = own.map(|at| text(3 + at)).transpose()?.flatten().map(Value::Text);
        line.extend(own.or_else(|| names_in_metadata(key).find_map(member)).map(|it| (key, it)));
    }
    if table.is_direct() {
        line.extend(member(NODE_CONTENT).map(|it| (NODE_CONTENT, it)));
    }
    Ok(serde_json::to_string(&line).expect("strings are JSON"))
}

/// A string, as it is or already in JSON's quotes.
#[derive(Serialize)]
#[serde(untagged)]
enum Value<'a> {
    Text(&'a str),
    Quoted(&'a RawValue),
}

impl<'a> Value<'a> {
    /// What `->>` gives, since the filter and the deletes use that.
    fn of(json: &'a RawValue) -> Option<Self> {
        match json.get() {
            "null" => None,
            text if text.starts_with('"') => Some(Self::Quoted(json)),
            other => Some(Self::Text(other)),
        }
    }
}
