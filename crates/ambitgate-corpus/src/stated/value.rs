//! A value from YAML, TOML or a cell, with every scalar kept as it was written.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::{iter, mem};

use ambitgate_core::json::JsonError;
use ambitgate_core::text::quote;
use serde::de::{Deserialize, Deserializer, MapAccess};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use serde_untagged::UntaggedEnumVisitor;

const DEPTH: usize = 64;
/// Longer scalars are not repeated through aliases, which keeps a document's size its cost.
const ALIAS_BYTES: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Text(Cow<'a, str>),
    List(Vec<Self>),
    Map(Vec<(Cow<'a, str>, Self)>),
    /// An alias of something large.
    Opaque,
}

impl<'a> Value<'a> {
    /// Reads events rather than typed values, so that `owner: no` and `1.10` stay as written.
    ///
    /// On failure, the line and the problem.
    pub fn from_yaml(yaml: &'a str) -> Result<Self, (usize, String)> {
        let (mut items, mut outer) = (Vec::new(), Vec::new());
        let mut anchors = HashMap::new();
        for event in Parser::new_from_str(yaml) {
            let (event, span) = event.map_err(|error| (error.marker().line(), error.info()))?;
            let value = match event {
                Event::Scalar { value, style, anchor_id, .. } => {
                    let null =
                        matches!((style, &*value), (ScalarStyle::Plain { .. }, "~" | "null"));
                    let value = if null { Cow::Borrowed("") } else { value };
                    if anchor_id != 0 && value.len() <= ALIAS_BYTES {
                        anchors.insert(anchor_id, value.clone());
                    }
                    Self::Text(value)
                }
                Event::Alias { anchor_id, .. } => {
                    anchors.get(&anchor_id).cloned().map_or(Self::Opaque, Self::Text)
                }
                Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                    if outer.len() == DEPTH {
                        return Err((span.start.line(), format!("nested over {DEPTH} levels")));
                    }
                    outer.push(mem::take(&mut items));
                    continue;
                }
                Event::SequenceEnd { .. } => {
                    Self::List(mem::replace(&mut items, outer.pop().unwrap_or_default()))
                }
                Event::MappingEnd { .. } => {
                    Self::map(mem::replace(&mut items, outer.pop().unwrap_or_default()))
                }
                _ => continue,
            };
            items.push(value);
        }
        Ok(items.into_iter().next().unwrap_or(Self::Map(Vec::new())))
    }

    /// Reads the object that `text` starts with. Its braces may be left out.
    pub fn from_json(text: &str) -> Result<Value<'static>, (usize, String)> {
        let text = match text.trim_start().starts_with('{') {
            true => Cow::Borrowed(text),
            false => format!("{{{text}}}").into(),
        };
        let value = Value::deserialize(&mut serde_json::Deserializer::from_str(&text));
        value.map_err(|error| (error.line(), JsonError::from(error).message))
    }

    fn map(keys_and_values: Vec<Self>) -> Self {
        let mut pairs = Vec::with_capacity(keys_and_values.len() / 2);
        let mut items = keys_and_values.into_iter();
        while let (Some(key), Some(value)) = (items.next(), items.next()) {
            if let Self::Text(key) = key {
                pairs.push((key, value));
            }
        }
        Self::Map(pairs)
    }

    /// Whether this says nothing. A dash in a date's place may mean "never", so there it counts.
    pub fn is_blank(&self, is_date: bool) -> bool {
        const FILLERS: [&str; 5] = ["-", "–", "—", "n/a", "null"];
        self.text().is_ok_and(|text| {
            text.is_empty() || !is_date && FILLERS.iter().any(|f| f.eq_ignore_ascii_case(text))
        })
    }

    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err(format!("{} is not UTF-8 text; save the file as UTF-8", quote(text)))
            }
            Self::Text(text) => Ok(text.trim()),
            _ => Err("expected a single value".into()),
        }
    }

    /// One value, or a list of them.
    pub fn names(&self) -> Result<Vec<&str>, String> {
        match self {
            Self::List(items) => items.iter().map(Self::text).collect(),
            single => Ok(vec![single.text()?]),
        }
    }

    /// A list, or in a cell `a; b`.
    pub fn paths(&self) -> Result<Vec<String>, String> {
        Ok(self.names()?.into_iter().flat_map(parts).map(String::from).collect())
    }

    /// A map, or in a cell `a=1; b=2`.
    pub fn pairs(&self) -> Result<BTreeMap<String, String>, String> {
        let pairs: Result<Vec<(&str, &str)>, String> = match self {
            Self::Map(pairs) => pairs.iter().map(|(key, v)| Ok((&**key, v.text()?))).collect(),
            other => (other.names()?.into_iter().flat_map(parts))
                .map(|part| part.split_once('=').ok_or(format!("{} is not key=value", quote(part))))
                .collect(),
        };
        let mut map = BTreeMap::new();
        for (key, value) in pairs? {
            let (key, value) = (key.trim(), value.trim());
            if map.insert(key.to_owned(), value.to_owned()).is_some_and(|other| other != value) {
                return Err(format!("{} has two values", quote(key)));
            }
        }
        Ok(map)
    }
}

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split([';', '\n']).map(str::trim).filter(|part| !part.is_empty())
}

impl From<toml::Value> for Value<'_> {
    fn from(value: toml::Value) -> Self {
        match value {
            toml::Value::String(text) => Self::Text(text.into()),
            toml::Value::Datetime(date) => Self::Text(date.to_string().into()),
            toml::Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            toml::Value::Table(table) => {
                Self::Map(table.into_iter().map(|(key, v)| (key.into(), v.into())).collect())
            }
            other => scalar(other),
        }
    }
}

/// Unlike `serde_json::Value`, this keeps both values of a repeated key.
impl<'de> Deserialize<'de> for Value<'static> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .string(|text| Ok(scalar(text)))
            .bool(|flag| Ok(scalar(flag)))
            .u64(|number| Ok(scalar(number)))
            .i64(|number| Ok(scalar(number)))
            .f64(|number| Ok(scalar(number)))
            .unit(|| Ok(scalar("")))
            .seq(|items| items.deserialize().map(Value::List))
            .map(|mut pairs| {
                let pairs = iter::from_fn(|| pairs.next_entry().transpose());
                pairs.collect::<Result<_, _>>().map(Value::Map)
            })
            .deserialize(deserializer)
    }
}

fn scalar(value: impl ToString) -> Value<'static> {
    Value::Text(value.to_string().into())
}
