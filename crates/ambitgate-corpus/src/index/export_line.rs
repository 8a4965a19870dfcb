//! One line of an export: where its stamp is, and the same line with a new one.

use std::borrow::Cow;
use std::ops::Range;
use std::{array, fmt};

use ambitgate_core::json::{JsonError, Text};
use serde::de::{self, Deserializer as _, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Chunk, keys};

/// What stores and frameworks call the object that holds a chunk's metadata.
pub const METADATA: [&str; 6] =
    ["metadata", "payload", "meta", "cmetadata", "metadata_", "langchain_metadata"];
/// LangChain's Qdrant store nests one in another: `payload.metadata`.
const METADATA_DEPTH: u8 = 2;
/// Names for the chunk's id, best first. The first [`STORE_IDS`] count only outside the metadata.
const IDS: [&str; 5] = ["id", "_id", "id_", "ambitgate_chunk_id", "chunk_id"];
const STORE_IDS: usize = 3;
const STAMP: [&str; 3] = [keys::SOURCE_ID, keys::SOURCE_CONTENT_SHA256, keys::CONTEXT_RELEASE_ID];
const SOURCE: usize = 0;
const RELEASE: usize = 2;
/// The rest of the stamp, which has no bare names. The first [`SEALS`] speak of the chunk's own text.
const EXTRAS: [&str; 5] = [
    keys::CHUNK_SHA256,
    keys::CHUNK_SIGNATURE,
    keys::METADATA_STAMP,
    keys::CORPUS,
    keys::CORPUS_SAMPLE,
];
const SEALS: usize = 3;
/// LlamaIndex keeps a second copy of the metadata, as JSON in a string, and reads from that one.
pub const NODE_CONTENT: &str = "_node_content";

/// What a record says of its chunk.
#[derive(Default)]
pub struct Fields<'a> {
    id: Option<Cow<'a, str>>,
    stamp: [Cow<'a, str>; 3],
    extras: [Cow<'a, str>; EXTRAS.len()],
    text: Option<Cow<'a, str>>,
}

impl<'a> Fields<'a> {
    /// The same as of a line that has these members, under their best names.
    pub fn by_key(get: impl Fn(&'static str) -> Option<Cow<'a, str>>) -> Result<Self, String> {
        let mut fields = Self {
            id: get(IDS[0]).filter(|id| !id.is_empty()),
            stamp: STAMP.map(|key| get(key).unwrap_or_default()),
            extras: EXTRAS.map(|key| get(key).unwrap_or_default()),
            text: None,
        };
        get(NODE_CONTENT).map_or(Ok(()), |node_content| fields.read_node(&node_content))?;
        if fields.is_sealed() {
            fields.text = get(keys::TEXT).or(fields.text);
        }
        Ok(fields)
    }

    pub fn chunk(&self) -> Result<Chunk<'_>, String> {
        let id =
            self.id.as_deref().ok_or("the chunk has no `id` that is a string or an integer")?;
        let [source_id, source_content_sha256, context_release_id] = &self.stamp;
        let [chunk_sha256, chunk_signature, metadata_stamp, corpus, corpus_sample] = &self.extras;
        Ok(Chunk {
            id,
            source_id,
            source_content_sha256,
            context_release_id,
            chunk_sha256,
            chunk_signature,
            metadata_stamp,
            corpus,
            corpus_sample,
            text: self.text.as_deref(),
            serves_another_edition: false,
        })
    }

    fn read_node(&mut self, node_content: &str) -> Result<(), String> {
        let Ok(node) = Line::parse_outer(node_content) else { return Ok(()) };
        if node.fields.stamp[SOURCE].is_empty() {
            return Ok(());
        }
        for (at, copy) in node.fields.stamp.iter().enumerate() {
            self.agree(at, copy)?;
        }
        self.extras = node.fields.extras.each_ref().map(|it| it.to_string().into());
        // Stores that have a place of their own for the text empty this one.
        let text = self.is_sealed().then(|| node.find_text()).flatten();
        self.text = text.filter(|text| !text.is_empty()).map(|text| text.into_owned().into());
        Ok(())
    }

    fn is_sealed(&self) -> bool {
        self.extras[..SEALS].iter().any(|seal| !seal.is_empty())
    }

    /// Weighs another copy of one part of the stamp.
    fn agree(&mut self, at: usize, copy: &str) -> Result<(), String> {
        match at {
            _ if self.stamp[at] == copy => {}
            // A re-stamp that reached only one copy, and has to be done again.
            RELEASE => self.stamp[at] = Cow::default(),
            _ => return Err(format!("the chunk has two values for `{}`", keys::bare(STAMP[at]))),
        }
        Ok(())
    }
}

/// The members of a line that matter. The rest, its vector above all, is skipped unparsed.
pub struct Line<'a> {
    pub text: &'a str,
    pub fields: Fields<'a>,
    members: Vec<Member<'a>>,
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let mut line = Self::parse_outer(text)?;
        for node_content in line.values(Name::NodeContent).filter_map(text_of).collect::<Vec<_>>() {
            line.fields.read_node(&node_content)?;
        }
        if line.fields.is_sealed() {
            let is_named = line.values(Name::Text(0)).any(|text| text.get().starts_with('"'));
            let in_node = line.fields.text.take().filter(|_| !is_named);
            line.fields.text = in_node.or_else(|| line.find_text());
        }
        Ok(line)
    }

    fn parse_outer(text: &'a str) -> Result<Self, String> {
        let mut members = Vec::with_capacity(8);
        let mut json = serde_json::Deserializer::from_str(text);
        json.deserialize_map(Members { found: &mut members, depth: 0 })
            .and_then(|()| json.end())
            .map_err(|error| explain(text, error.into()))?;
        let mut line = Self { text, fields: Fields::default(), members };
        line.fields.extras =
            array::from_fn(|at| line.values(Name::Extra(at)).find_map(text_of).unwrap_or_default());
        line.fields.id =
            (0..IDS.len()).find_map(|rank| line.values(Name::Id(rank)).find_map(id_of));
        for at in 0..STAMP.len() {
            let mut copies =
                line.values(line.spelling(at)).map(|it| text_of(it).unwrap_or_default());
            let (first, others) = (copies.next(), copies.collect::<Vec<_>>());
            line.fields.stamp[at] = first.unwrap_or_default();
            others.iter().try_for_each(|copy| line.fields.agree(at, copy))?;
        }
        Ok(line)
    }

    /// The line with `release_id` in every copy of its stamp, and no other byte changed.
    pub fn restamped(&self, release_id: &str) -> String {
        self.with_release(release_id, |node_content| {
            let inner = text_of(node_content)?;
            Some(Value::from(Line::parse_outer(&inner).ok()?.with_release(release_id, |_| None)))
        })
    }

    fn with_release(&self, release_id: &str, node: impl Fn(&RawValue) -> Option<Value>) -> String {
        let release_id = Value::from(release_id);
        let has_release = self.values(self.spelling(RELEASE)).next().is_some();
        let (mut rewritten, mut copied) = (String::with_capacity(self.text.len() + 128), 0);
        for &Member { name, value, .. } in &self.members {
            let replacement = match name {
                Name::Prefixed(RELEASE) | Name::Bare(RELEASE) => release_id.to_string(),
                Name::NodeContent => node(value).map_or(value.to_string(), |it| it.to_string()),
                _ if !has_release && name == self.spelling(SOURCE) => {
                    let key = keys::CONTEXT_RELEASE_ID;
                    let key = if name == Name::Bare(SOURCE) { keys::bare(key) } else { key };
                    format!("{value},\"{key}\":{release_id}")
                }
                _ => continue,
            };
            let span = self.span(value);
            rewritten.extend([&self.text[copied..span.start], &replacement]);
            copied = span.end;
        }
        rewritten + &self.text[copied..]
    }

    /// The outermost text, by its best name.
    fn find_text(&self) -> Option<Cow<'a, str>> {
        let texts = self.members.iter().filter_map(|member| match member.name {
            Name::Text(rank) if member.value.get().starts_with('"') => Some((member, rank)),
            _ => None,
        });
        let (member, _) = texts.min_by_key(|&(member, rank)| (rank > 0, member.depth, rank))?;
        text_of(member.value)
    }

    /// The prefixed key where there is one: the bare name may then be a framework's own.
    fn spelling(&self, at: usize) -> Name {
        let prefixed = self.values(Name::Prefixed(at)).next().is_some();
        if prefixed { Name::Prefixed(at) } else { Name::Bare(at) }
    }

    fn values(&self, name: Name) -> impl Iterator<Item = &'a RawValue> {
        self.members.iter().filter(move |member| member.name == name).map(|member| member.value)
    }

    fn span(&self, value: &RawValue) -> Range<usize> {
        let start = value.get().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + value.get().len()
    }
}

/// Names the two faults that exports often have, and that the parser's words do not explain.
fn explain(text: &str, JsonError { message, column, .. }: JsonError) -> String {
    let rest = text.get(column.saturating_sub(1)..).unwrap_or_default();
    let cause = if rest.starts_with("NaN") || rest.starts_with("Infinity") {
        "JSON has no NaN or Infinity; export them as null"
    } else if message == "trailing characters" {
        "more follows the chunk; end each line with LF or CRLF"
    } else {
        &message
    };
    format!("{cause} (column {column})")
}

pub fn text_of(value: &RawValue) -> Option<Cow<'_, str>> {
    match value.get().strip_prefix('"')?.strip_suffix('"')? {
        plain if !plain.contains('\\') => Some(plain.into()),
        _ => serde_json::from_str(value.get()).ok().map(|Text(text)| text),
    }
}

fn id_of(value: &RawValue) -> Option<Cow<'_, str>> {
    let integer = || value.get().parse::<i128>().is_ok().then_some(value.get().into());
    text_of(value).filter(|id| !id.is_empty()).or_else(integer)
}

struct Member<'a> {
    name: Name,
    depth: u8,
    value: &'a RawValue,
}

/// A key, by its position in [`IDS`], [`STAMP`], [`EXTRAS`] or [`keys::TEXT_NAMES`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum Name {
    Id(usize),
    Prefixed(usize),
    Bare(usize),
    Extra(usize),
    Text(usize),
    NodeContent,
}

impl Name {
    fn of(key: &str, nested: bool) -> Option<Self> {
        let bare = keys::bare(key);
        if let Some(at) = STAMP.iter().position(|name| keys::bare(name) == bare) {
            return Some(if bare == key { Self::Bare(at) } else { Self::Prefixed(at) });
        }
        let rank = IDS.iter().position(|name| *name == key);
        let id = rank.filter(|rank| !nested || *rank >= STORE_IDS).map(Self::Id);
        id.or_else(|| EXTRAS.iter().position(|name| *name == key).map(Self::Extra))
            .or_else(|| keys::TEXT_NAMES.iter().position(|name| *name == key).map(Self::Text))
            .or((key == NODE_CONTENT).then_some(Self::NodeContent))
    }
}

/// Collects the members of an object, and of the metadata inside it, in the order of the text.
struct Members<'v, 'a> {
    found: &'v mut Vec<Member<'a>>,
    depth: u8,
}

impl<'a> Visitor<'a> for Members<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Text(key)) = map.next_key()? {
            if let Some(name) = Name::of(&key, self.depth > 0) {
                self.found.push(Member { name, depth: self.depth, value: map.next_value()? });
            } else if METADATA.contains(&&*key) {
                // Under such a name a store may also keep text, a list or nothing.
                let inner = map.next_value::<&RawValue>()?.get();
                if inner.starts_with('{') && self.depth < METADATA_DEPTH {
                    let members = Members { found: self.found, depth: self.depth + 1 };
                    let mut json = serde_json::Deserializer::from_str(inner);
                    let message = |error| de::Error::custom(JsonError::from(error).message);
                    json.deserialize_map(members).map_err(message)?;
                }
            } else {
                map.next_value::<IgnoredAny>()?;
            }
            if self.found.len() > 64 {
                return Err(de::Error::custom("the chunk's id or stamp is repeated over and over"));
            }
        }
        Ok(())
    }
}
