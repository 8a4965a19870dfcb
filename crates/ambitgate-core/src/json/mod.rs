//! Strict JSON: one meaning for each document, and one spelling for each value.

mod canonical;
mod values;

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

pub use self::canonical::canonical;
pub use self::values::check_value_count;
use crate::text::{self, Printable, quote, shorten};

/// What is wrong with a JSON document, and where.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct JsonError {
    pub message: String,
    /// The JSON Pointer of the value at fault; empty if only the line is known.
    pub pointer: String,
    /// Counted from 1; 0 if the fault has no place in a text.
    pub line: usize,
    pub column: usize,
}

impl JsonError {
    /// A fault of the value at `pointer`.
    pub fn at(pointer: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), pointer: pointer.into(), line: 0, column: 0 }
    }
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.pointer.is_empty() {
            write!(f, "{}: ", self.pointer)?;
        }
        write!(f, "{}", self.message)?;
        if self.line > 0 {
            write!(f, " (line {}, column {})", self.line, self.column)?;
        }
        Ok(())
    }
}

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        let (line, column) = (error.line(), error.column());
        let whole = error.to_string();
        let message = whole.trim_end_matches(&format!(" at line {line} column {column}"));
        let message = Printable(&shorten(message, 300)).to_string();
        Self { message, pointer: String::new(), line, column }
    }
}

impl From<text::NotText> for JsonError {
    fn from(error: text::NotText) -> Self {
        Self::at("", error)
    }
}

/// Parses exactly these bytes. Duplicate keys, lone surrogates, NaN, a byte order mark and
/// nesting beyond 127 levels are refused.
pub fn parse(bytes: &[u8]) -> Result<Value, JsonError> {
    Ok(serde_json::from_slice::<Strict>(bytes)?.0)
}

/// As [`parse`], for a file that a person saved, which may have a byte order mark.
pub fn parse_saved(bytes: &[u8]) -> Result<Value, JsonError> {
    Ok(serde_json::from_str::<Strict>(&text::decode(bytes)?)?.0)
}

/// The name that serde gives an enum's variant, so that it is shown as it is stored.
pub fn name_of(variant: &impl serde::Serialize) -> &'static str {
    serde_variant::to_variant_name(variant).expect("an enum's variant has a name")
}

/// A [`Value`] that refuses duplicate keys, where `Value` itself keeps the last.
#[derive(Debug, Clone, PartialEq)]
pub struct Strict(pub Value);

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StrictVisitor).map(Self)
    }
}

struct StrictVisitor;

impl<'de> Visitor<'de> for StrictVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Strict(item)) = seq.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            match members.entry(key) {
                Entry::Vacant(slot) => slot.insert(map.next_value::<Strict>()?.0),
                Entry::Occupied(slot) => return Err(duplicate_key(slot.key())),
            };
        }
        Ok(members.into())
    }
}

pub(crate) fn duplicate_key<E: de::Error>(key: &str) -> E {
    E::custom(format_args!("duplicate key {}", quote(key)))
}

/// Reads a struct from an object only. A derived `Deserialize` would also take an array.
#[derive(Debug, Clone, PartialEq)]
pub struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_map(ObjectVisitor(PhantomData)).map(Self)
    }
}

/// A string that borrows from the input unless it has escapes.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Implements `Serialize` through `Display`, and `Deserialize` through `FromStr`.
#[macro_export]
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text: $crate::json::Text = serde::Deserialize::deserialize(deserializer)?;
                text.0.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Implements `JsonSchema` under the type's own name, with a function that gives the schema.
#[macro_export]
macro_rules! json_schema_by {
    ($type:ident, $schema:expr) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema(generator)
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duplicate_key_is_refused_at_any_depth_and_in_any_spelling() {
        let error = parse(b"[{\"a\": 1,\n \"\\u0061\": 2}]").unwrap_err();
        assert_eq!(error.to_string(), "duplicate key `a` (line 2, column 9)");
    }

    #[test]
    fn what_has_no_single_meaning_is_refused() {
        let deep = "[".repeat(100_000);
        for text in ["NaN", "1e999", r#""\ud800""#, "\u{feff}{}", "{} {}", &deep] {
            assert!(parse(text.as_bytes()).is_err(), "{}", quote(text));
        }
    }

    #[test]
    fn a_saved_file_may_have_a_bom_and_crlf() {
        assert_eq!(parse_saved(b"\xef\xbb\xbf[\r\n1\r\n]\r\n").unwrap(), serde_json::json!([1]));
    }
}
