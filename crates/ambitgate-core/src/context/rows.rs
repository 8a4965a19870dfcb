//! Streams an array of closed objects of strings: the shape of both sources and candidates.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::limits;
use crate::json::{Text, duplicate_key};
use crate::text::quote;

/// Why a row was refused: the position of the member at fault, and the message.
pub(super) type Refusal = (usize, String);

/// Hands each row's values to `each`, in the order of `names`, and keeps none of them.
///
/// On an error, `pointer` is extended to the value at fault.
pub(super) struct Rows<'a, F, const N: usize> {
    pub names: &'static [&'static str; N],
    pub pointer: &'a mut String,
    pub each: F,
}

impl<'de, F, const N: usize> DeserializeSeed<'de> for Rows<'_, F, N>
where
    F: FnMut([&str; N]) -> Result<(), Refusal>,
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, F, const N: usize> Visitor<'de> for Rows<'_, F, N>
where
    F: FnMut([&str; N]) -> Result<(), Refusal>,
{
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut seq: A) -> Result<(), A::Error> {
        let mut index = 0;
        loop {
            let mut member = None;
            let row = Row { names: self.names, member: &mut member, each: &mut self.each };
            match seq.next_element_seed(row) {
                Ok(Some(())) => index += 1,
                Ok(None) => return Ok(()),
                Err(error) => {
                    let member = member.map(|at| format!("/{}", self.names[at]));
                    *self.pointer += &format!("/{index}{}", member.unwrap_or_default());
                    return Err(error);
                }
            }
        }
    }
}

struct Row<'a, F, const N: usize> {
    names: &'static [&'static str; N],
    member: &'a mut Option<usize>,
    each: &'a mut F,
}

impl<'de, F, const N: usize> DeserializeSeed<'de> for Row<'_, F, N>
where
    F: FnMut([&str; N]) -> Result<(), Refusal>,
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, F, const N: usize> Visitor<'de> for Row<'_, F, N>
where
    F: FnMut([&str; N]) -> Result<(), Refusal>,
{
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object with {}", self.names.join(", "))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut values = [const { Text(std::borrow::Cow::Borrowed("")) }; N];
        let mut members = Members::new(self.names);
        while let Some(at) = members.next(&mut map)? {
            *self.member = Some(at);
            values[at] = map.next_value()?;
            *self.member = None;
        }
        (self.each)(values.each_ref().map(|value| &*value.0)).map_err(|(at, message)| {
            *self.member = Some(at);
            de::Error::custom(message)
        })
    }
}

/// Walks the keys of an object that must have each of `names` once, and no other.
pub(super) struct Members<const N: usize> {
    names: &'static [&'static str; N],
    seen: [bool; N],
}

impl<const N: usize> Members<N> {
    pub fn new(names: &'static [&'static str; N]) -> Self {
        Self { names, seen: [false; N] }
    }

    /// The position in `names` of the next key, or `None` at the end of a complete object.
    #[inline]
    pub fn next<'de, A: MapAccess<'de>>(&mut self, map: &mut A) -> Result<Option<usize>, A::Error> {
        let Some(Text(key)) = map.next_key()? else {
            return match self.seen.iter().position(|seen| !seen) {
                Some(at) => Err(de::Error::custom(format_args!("`{}` is missing", self.names[at]))),
                None => Ok(None),
            };
        };
        match self.names.iter().position(|name| *name == key) {
            Some(at) if std::mem::replace(&mut self.seen[at], true) => Err(duplicate_key(&key)),
            Some(at) => Ok(Some(at)),
            None => Err(de::Error::custom(format_args!(
                "unknown member {}; the members are {}",
                quote(&key),
                self.names.join(", ")
            ))),
        }
    }
}

/// The rule for every id: not empty, and within the limit.
#[inline]
pub(super) fn check_id(value: &str) -> Result<(), String> {
    match value.len() {
        1..=limits::VALUE_BYTES => Ok(()),
        0 => Err("must not be empty".into()),
        bytes => Err(format!("is {bytes} bytes long; the limit is {}", limits::VALUE_BYTES)),
    }
}
