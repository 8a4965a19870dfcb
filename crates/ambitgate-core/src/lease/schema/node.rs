//! A JSON tree that borrows its strings, for documents that are only looked at.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashSet;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::json::{Text, duplicate_key};

pub enum Node<'a> {
    Null,
    Boolean(bool),
    Number(f64),
    Text(Cow<'a, str>),
    List(Vec<Node<'a>>),
    Object(Vec<(Cow<'a, str>, Node<'a>)>),
}

impl Node<'_> {
    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The member `name`, if it is a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The strings in the list that `path` leads to.
    pub fn texts(&self, path: &[&str]) -> impl Iterator<Item = &str> + Clone {
        let items = match path.iter().try_fold(self, |node, name| node.get(name)) {
            Some(Self::List(items)) => &items[..],
            _ => &[],
        };
        items.iter().filter_map(|item| if let Self::Text(it) = item { Some(&**it) } else { None })
    }

    pub fn noun(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean(_) => "true or false",
            Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "an array",
            Self::Object(_) => "an object",
        }
    }
}

impl<'a> From<&'a Value> for Node<'a> {
    fn from(value: &'a Value) -> Self {
        Self::deserialize(value).expect("a Value has no duplicate keys")
    }
}

impl<'de> Deserialize<'de> for Node<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut node = Self::Null;
        Slot(&mut node).deserialize(deserializer).map(|()| node)
    }
}

/// A null that is filled in place. That is quicker than passing each node up by value.
struct Slot<'s, 'de>(&'s mut Node<'de>);

impl<'de> Slot<'_, 'de> {
    fn fill<E>(self, node: Node<'de>) -> Result<(), E> {
        *self.0 = node;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Slot<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// Room for the usual object or list, so that it is allocated once.
const USUAL_LENGTH: usize = 8;

impl<'de> Visitor<'de> for Slot<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.fill(Node::Boolean(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.fill(Node::Number(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.fill(Node::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.fill(Node::Number(value))
    }

    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<(), E> {
        self.fill(Node::Text(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.fill(Node::Text(value.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        let mut items = Vec::with_capacity(USUAL_LENGTH);
        while seq.next_element_seed(Slot(items.push_mut(Node::Null)))?.is_some() {}
        items.pop();
        self.fill(Node::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut members = Vec::<(Cow<str>, _)>::with_capacity(USUAL_LENGTH);
        // Comparing is quicker than hashing for the first few keys, which are usually all.
        let mut later_keys = None::<HashSet<_>>;
        while let Some(Text(key)) = map.next_key()? {
            let first_keys = members.iter().take(2 * USUAL_LENGTH).map(|(key, _)| key);
            let is_later = first_keys.len() == 2 * USUAL_LENGTH;
            if first_keys.into_iter().any(|earlier| *earlier == key)
                || is_later && !later_keys.get_or_insert_default().insert(key.clone())
            {
                return Err(duplicate_key(&key));
            }
            map.next_value_seed(Slot(&mut members.push_mut((key, Node::Null)).1))?;
        }
        self.fill(Node::Object(members))
    }
}
