//! Where a table keeps its chunks' ids and stamps, and the SQL that follows from that.

use std::collections::BTreeMap;

use serde::Serialize;

use super::sql::{identifier, literal};
use crate::index::{Filter, keys};

pub(super) const SIDE_TABLE: &str = "ambitgate_releases";

/// A table of chunks. Names are taken exactly, never as SQL.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Table {
    pub schema: Option<String>,
    pub name: String,
    /// Left out, it is found in the catalog; with no connection it is `id`.
    pub id_column: Option<String>,
    /// The JSON column that holds the stamp. Left out, it is found in the catalog; with no
    /// connection the stamp is in columns of its own.
    pub metadata_column: Option<String>,
    /// The stamp's own columns have the bare names, not the prefixed ones.
    pub bare_columns: bool,
    /// For a table that holds several corpora, the values of columns that select this one.
    pub scope: BTreeMap<String, String>,
}

/// The parts of a query that returns admissible chunks as candidates. The table's alias is `chunk`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SqlFilter {
    /// A select list with the four members of a candidate.
    pub columns: String,
    /// What follows `FROM`. A `WHERE` and an `ORDER BY` of the caller's may follow it.
    pub from: String,
}

impl Table {
    /// From `name` or `schema.name`.
    pub fn named(name: &str) -> Self {
        let (schema, name) =
            name.split_once('.').map_or((None, name), |(a, b)| (Some(a.into()), b));
        Self { schema, name: name.into(), ..Self::default() }
    }

    /// Joins the side table, from which alone a chunk gets its release id.
    ///
    /// The side table knows each expiry, so this outlasts [`Filter::valid_until`]. The filter's own
    /// list still counts, since a renewal is staged under the same release id before the gate has it.
    pub fn filter(&self, filter: &Filter) -> SqlFilter {
        let (id, [source_id, digest]) = (self.id(), self.stamp());
        let mut conditions = vec![
            self.own_rows(),
            format!("release_id = {}", literal(&filter.release_id)),
            format!("side.source_id = {source_id}"),
            format!("side.content_sha256 = {digest}"),
            format!("expires_at > statement_timestamp() + interval '{} s'", Filter::LEAD.as_secs()),
        ];
        if !filter.expired.is_empty() {
            let expired = Vec::from_iter(filter.expired.iter().map(|id| literal(id)));
            conditions.push(format!("side.source_id NOT IN ({})", expired.join(", ")));
        }
        SqlFilter {
            columns: format!(
                "CAST({id} AS text) AS chunk_id, staged.source_id, \
                 staged.content_sha256 AS source_content_sha256, \
                 staged.release_id AS context_release_id"
            ),
            // `LIMIT 1` keeps the lookup inside the scan of the vector index. Given a plain join,
            // the planner expects few matches and sorts the whole table.
            from: format!(
                "{} AS chunk JOIN LATERAL (\n  SELECT release_id, source_id, content_sha256 \
                 FROM {} AS side\n  WHERE {}\n  LIMIT 1\n) AS staged ON {}",
                self.sql(),
                self.side_table(),
                conditions.join("\n    AND "),
                self.in_scope(),
            ),
        }
    }

    pub(super) fn sql(&self) -> String {
        self.qualified(&self.name)
    }

    pub(super) fn side_table(&self) -> String {
        self.qualified(SIDE_TABLE)
    }

    pub(super) fn id(&self) -> String {
        column(self.id_column.as_deref().unwrap_or("id"))
    }

    /// The source id and the digest, as text that compares exactly whatever the column's collation.
    pub(super) fn stamp(&self) -> [String; 2] {
        [keys::SOURCE_ID, keys::SOURCE_CONTENT_SHA256].map(|key| {
            let bare = keys::bare(key);
            let value = match self.metadata_column.as_deref().map(column) {
                Some(json) => format!("COALESCE({json} ->> '{key}', {json} ->> '{bare}')"),
                None => {
                    format!("CAST({} AS text)", column(if self.bare_columns { bare } else { key }))
                }
            };
            format!("{value} COLLATE \"C\"")
        })
    }

    /// The condition that selects this corpus's chunks.
    pub(super) fn in_scope(&self) -> String {
        let tests =
            self.scope.iter().map(|(name, it)| format!("{} = {}", column(name), literal(it)));
        tests.reduce(|all, test| format!("{all} AND {test}")).unwrap_or("true".into())
    }

    /// How the side table names this corpus's part of the table.
    pub(super) fn scope_name(&self) -> String {
        let escape = |text: &str| text.replace('\\', "\\\\").replace(',', "\\,");
        let pairs = self.scope.iter().map(|(name, it)| escape(&format!("{name}={it}")));
        Vec::from_iter(pairs).join(",")
    }

    /// The condition that selects this corpus's rows of the side table.
    pub(super) fn own_rows(&self) -> String {
        format!("chunk_table = {} AND scope = {}", literal(&self.name), literal(&self.scope_name()))
    }

    fn qualified(&self, name: &str) -> String {
        match &self.schema {
            Some(schema) => format!("{}.{}", identifier(schema), identifier(name)),
            None => identifier(name),
        }
    }
}

fn column(name: &str) -> String {
    format!("chunk.{}", identifier(name))
}
