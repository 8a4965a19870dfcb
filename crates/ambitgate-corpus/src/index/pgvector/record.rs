//! A chunk's row, read as a line of an export is.
//!
//! The metadata comes whole and is taken apart here. The server would decompress it again for each
//! key, and parse it again if its type is `json`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use ambitgate_core::json::Text;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio_postgres::Row;

use super::table::{STAMP, Table, column, names_in_metadata};
use crate::index::export_line::{Fields, NODE_CONTENT, text_of};
use crate::index::{IndexError, keys};

/// The select list of a [`Record`]: id, text, metadata, and the stamp's own columns.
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

/// The places in that list.
const ID: usize = 0;
const TEXT: usize = 1;
const METADATA: usize = 2;
const OWN: usize = 3;

pub struct Record<'a> {
    table: &'a Table,
    columns: [Option<&'a str>; OWN + STAMP.len()],
    metadata: BTreeMap<Text<'a>, &'a RawValue>,
}

impl<'a> Record<'a> {
    /// From a row that ends in the table's [`columns`].
    pub fn read(table: &'a Table, row: &'a Row) -> Result<Self, IndexError> {
        let mut columns = [None; OWN + STAMP.len()];
        let first = row.len() - OWN - table.stamp_columns.len();
        for (column, at) in columns.iter_mut().zip(first..row.len()) {
            *column = row.try_get(at)?;
        }
        // As for `->>`, a value that is not an object has no members.
        let metadata = columns[METADATA].and_then(|json| serde_json::from_str(json).ok());
        Ok(Self { table, columns, metadata: metadata.unwrap_or_default() })
    }

    pub fn fields(&self) -> Result<Fields<'a>, String> {
        Fields::by_key(|key| self.get(key))
    }

    /// The same as a line of an export.
    pub fn line(&self) -> String {
        let keys = ["id", keys::TEXT, NODE_CONTENT].into_iter().chain(STAMP);
        Value::from_iter(keys.filter_map(|key| Some((key, self.get(key)?)))).to_string()
    }

    fn get(&self, key: &'static str) -> Option<Cow<'a, str>> {
        let column = |at: usize| self.columns[at].map(Cow::from);
        match key {
            "id" => column(ID),
            keys::TEXT => column(TEXT),
            NODE_CONTENT if !self.table.is_direct() => None,
            _ => (self.table.stamp_columns.keys().position(|it| *it == key))
                .and_then(|at| column(OWN + at))
                .or_else(|| names_in_metadata(key).find_map(|name| self.member(name))),
        }
    }

    /// What `->>` gives, since the filter and the deletes use that.
    fn member(&self, name: &'static str) -> Option<Cow<'a, str>> {
        let value = *self.metadata.get(&Text(name.into()))?;
        text_of(value).or_else(|| (value.get() != "null").then(|| value.get().into()))
    }
}
