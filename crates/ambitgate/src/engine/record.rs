//! What each kind of record can say about itself.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use ambitgate_core::text::quote;
use ambitgate_journal::{Entry, Event, Kinds, State};
use indexmap::IndexMap;
use schemars::{JsonSchema, schema_for};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::{Engine, Error, Result, Time};

/// How a record is shown, explained, exported and replayed.
pub(crate) trait Evidence: Send {
    /// One line for the log. Other people's text in it is quoted.
    fn summary(&self) -> String;

    /// Each `status` by which a search finds records of this kind.
    fn statuses() -> Vec<String>
    where
        Self: Sized,
    {
        Vec::new()
    }

    /// The error that this record is of, which `explain` shows with its remedy.
    fn fault(&self) -> Option<&Error> {
        None
    }

    /// Expected against actual, for each thing that was denied.
    fn findings(&self, _: &Engine, _at: Time) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    /// Takes out of the body what is too long for a listing.
    fn abridge(&self, _body: &mut Members) -> Result<()> {
        Ok(())
    }

    /// Spells out in the body, for an export, what is stored compactly or by digest.
    fn expand(&self, _: &Engine, _at: Time, _body: &mut Members) -> Result<()> {
        Ok(())
    }

    /// This record as a line of the lease contract's journal, if it is one.
    fn lease_record(&self, _at: Time) -> Option<Value> {
        None
    }

    /// Decides again, given the tables as they stood just before this record.
    fn replay(&self, _: &Engine, _before: &dyn State, _at: Time) -> Result<Replayed> {
        Ok(Replayed::NotADecision)
    }
}

/// One thing that was wrong.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// What was wrong, such as a chunk or an action.
    pub subject: String,
    /// A stable name for the fault.
    pub code: String,
    /// What the release or the lease has.
    pub expected: Option<String>,
    /// What the request had.
    pub actual: Option<String>,
    /// What to do about it.
    pub remedy: Option<String>,
    /// The source, if it is about a chunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_id: Option<String>,
}

/// The members of a record as JSON text, so that an export parses none that it only copies.
#[derive(Serialize)]
pub(crate) struct Members<'a>(pub IndexMap<String, Cow<'a, RawValue>>);

impl Members<'_> {
    /// A member that is there already keeps its place.
    pub fn set(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        let text = to_raw_value(value).map_err(|error| Error::refused("record_damaged", error))?;
        self.0.insert(name.into(), Cow::Owned(text));
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.shift_remove(name);
    }
}

/// The names of an enum's variants as they are written, which its schema lists.
pub(crate) fn variants<T: JsonSchema>() -> Vec<String> {
    fn names(schema: &Value) -> Vec<String> {
        match schema {
            Value::String(name) => vec![name.clone()],
            Value::Array(all) => all.iter().flat_map(names).collect(),
            // A tagged enum's variant is an object, with its name as one member's constant.
            Value::Object(members) => {
                let fields = schema["properties"].as_object().into_iter().flat_map(Map::values);
                let own = ["oneOf", "enum", "const"].into_iter().filter_map(|key| members.get(key));
                own.chain(fields.filter_map(|field| field.get("const"))).flat_map(names).collect()
            }
            _ => Vec::new(),
        }
    }
    names(schema_for!(T).as_value())
}

/// What came of deciding again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Replayed {
    NotADecision,
    Same,
    /// The record is wrong, for this reason.
    Differs(String),
    /// Something that is needed to tell is missing.
    Incomplete(String),
}

type Decoder = fn(&Entry) -> Result<Option<Box<dyn Evidence>>>;

#[derive(Default)]
pub(crate) struct Registry {
    kinds: Kinds,
    statuses: Vec<fn() -> Vec<String>>,
    decoders: HashMap<&'static str, Decoder>,
}

impl Registry {
    pub fn with<E: Event + Evidence>(mut self) -> Self {
        let decoder: Decoder = |entry| Ok(entry.event::<E>()?.map(|event| Box::new(event) as _));
        self.decoders.insert(E::KIND, decoder);
        self.statuses.push(E::statuses);
        Self { kinds: self.kinds.with::<E>(), ..self }
    }

    pub fn kinds(&self) -> &Kinds {
        &self.kinds
    }

    pub fn statuses(&self) -> BTreeSet<String> {
        self.statuses.iter().flat_map(|of_kind| of_kind()).collect()
    }

    pub fn decode(&self, entry: &Entry) -> Result<Box<dyn Evidence>> {
        let decoded = self.decoders.get(entry.kind.as_str()).map(|decode| decode(entry));
        decoded.transpose()?.flatten().ok_or_else(|| {
            let reason =
                format!("record {} is of the unknown kind {}", entry.id, quote(&entry.kind));
            Error::invalid("record_unknown", reason)
                .help("use the version that wrote it, or a later one")
        })
    }
}
