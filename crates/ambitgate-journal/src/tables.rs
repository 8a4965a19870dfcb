//! Tables derived from the log. Together they are one ordered map from text keys to JSON.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Bound;

use ambitgate_core::text::quote;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// PostgreSQL indexes keys of up to about 2,700 bytes.
const MAX_KEY_BYTES: usize = 2048;
const PAGE_ROWS: usize = 1024;

/// The rows of the map whose keys start with `name/`, with values of one type.
pub struct Table<V> {
    name: &'static str,
    values: PhantomData<fn() -> V>,
}

impl<V: Serialize + DeserializeOwned> Table<V> {
    /// `name` must hold no `/`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, values: PhantomData }
    }

    pub fn get(&self, state: &dyn State, key: &str) -> Result<Option<V>> {
        let key = self.key(key);
        state.get_raw(&key)?.map(|json| decode(&key, &json)).transpose()
    }

    /// Up to `limit` rows whose keys start with `prefix` and follow `after`, in byte order.
    pub fn scan(
        &self,
        state: &dyn State,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, V)>> {
        let from = after.map_or_else(String::new, successor).max(prefix.into());
        let rows = state.scan_raw(&self.key(prefix), &self.key(&from), limit)?;
        let strip = |key: &str| key.get(self.name.len() + 1..).unwrap_or_default().to_owned();
        rows.iter().map(|(key, json)| Ok((strip(key), decode(key, json)?))).collect()
    }

    /// Gives every row to `visit`, in byte order. They are read a page at a time.
    pub fn each(
        &self,
        state: &dyn State,
        mut visit: impl FnMut(&str, V) -> Result<()>,
    ) -> Result<()> {
        let mut after = None::<String>;
        loop {
            for (key, value) in self.scan(state, "", after.take().as_deref(), PAGE_ROWS)? {
                visit(&key, value)?;
                after = Some(key);
            }
            if after.is_none() {
                return Ok(());
            }
        }
    }

    pub fn put(&self, tables: &mut dyn Tables, key: &str, value: &V) -> Result<()> {
        let key = self.key(key);
        let refuse = |why| Error::Invalid(format!("row {} cannot be stored: {why}", quote(&key)));
        if key.len() > MAX_KEY_BYTES {
            return Err(refuse(format!("its key is over {MAX_KEY_BYTES} bytes")));
        }
        let json = serde_json::to_string(value).map_err(|error| refuse(error.to_string()))?;
        tables.set_raw(key, Some(json));
        Ok(())
    }

    pub fn delete(&self, tables: &mut dyn Tables, key: &str) -> Result<()> {
        tables.set_raw(self.key(key), None);
        Ok(())
    }

    fn key(&self, key: &str) -> String {
        [self.name, "/", key].concat()
    }
}

fn decode<V: DeserializeOwned>(key: &str, json: &str) -> Result<V> {
    serde_json::from_str(json).map_err(|error| {
        Error::Damaged(format!("row {} is malformed: {}", quote(key), quote(&error.to_string())))
    })
}

/// The least key that follows `key`.
pub(crate) fn successor(key: &str) -> String {
    [key, "\0"].concat()
}

/// Tables that can be read. Use it through a [`Table`].
pub trait State {
    fn get_raw(&self, key: &str) -> Result<Option<String>>;

    /// Up to `limit` rows whose keys start with `prefix`, from the key `from` on, in byte order.
    /// `from` is never less than `prefix`.
    fn scan_raw(&self, prefix: &str, from: &str, limit: usize) -> Result<Vec<(String, String)>>;
}

/// Tables that an event can change. Use it through a [`Table`].
pub trait Tables: State {
    /// `None` deletes the row.
    fn set_raw(&mut self, key: String, json: Option<String>);
}

/// Tables in memory, into which records are folded with [`Kinds::apply`](crate::Kinds::apply).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MemoryTables(pub(crate) BTreeMap<String, String>);

impl State for MemoryTables {
    fn get_raw(&self, key: &str) -> Result<Option<String>> {
        Ok(self.0.get(key).cloned())
    }

    fn scan_raw(&self, prefix: &str, from: &str, limit: usize) -> Result<Vec<(String, String)>> {
        let rows = prefixed(&self.0, prefix, from).take(limit);
        Ok(rows.map(|(key, json)| (key.clone(), json.clone())).collect())
    }
}

impl Tables for MemoryTables {
    fn set_raw(&mut self, key: String, json: Option<String>) {
        match json {
            Some(json) => self.0.insert(key, json),
            None => self.0.remove(&key),
        };
    }
}

/// What [`State::scan_raw`] selects from a map.
pub(crate) fn prefixed<'a, V>(
    map: &'a BTreeMap<String, V>,
    prefix: &str,
    from: &str,
) -> impl Iterator<Item = (&'a String, &'a V)> {
    let rest = map.range::<str, _>((Bound::Included(from), Bound::Unbounded));
    rest.take_while(move |(key, _)| key.starts_with(prefix))
}

/// Every row of every table, a page at a time.
pub(crate) fn each_page(
    state: &dyn State,
    mut visit: impl FnMut(Vec<(String, String)>) -> Result<()>,
) -> Result<()> {
    let mut from = String::new();
    loop {
        let page = state.scan_raw("", &from, PAGE_ROWS)?;
        match page.last() {
            None => return Ok(()),
            Some((key, _)) if *key >= from => from = successor(key),
            Some(_) => return Err(Error::Damaged("the tables' keys are out of order".into())),
        }
        visit(page)?;
    }
}
