//! The chunks that one retrieval returned.

use std::fmt;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use schemars::JsonSchema;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::rows::{Refusal, Rows, check_id};
use super::{ChunkText, Screen, StoredChunk, limits};
use crate::json::{JsonError, Text, duplicate_key};
use crate::text::quote;

/// One retrieved chunk, with the stamp that it got at ingestion.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Candidate<'a> {
    #[schemars(length(min = 1))]
    pub chunk_id: &'a str,
    #[schemars(length(min = 1))]
    pub source_id: &'a str,
    #[schemars(length(min = 1))]
    pub source_content_sha256: &'a str,
    #[schemars(length(min = 1))]
    pub context_release_id: &'a str,
}

impl<'a> Candidate<'a> {
    /// The members' names, in the order of [`Self::row`].
    pub const MEMBERS: [&'static str; 4] =
        ["chunk_id", "source_id", "source_content_sha256", "context_release_id"];

    #[inline]
    pub fn row(self) -> [&'a str; 4] {
        [self.chunk_id, self.source_id, self.source_content_sha256, self.context_release_id]
    }

    #[inline]
    pub fn from_row(row: [&'a str; 4]) -> Self {
        let [chunk_id, source_id, source_content_sha256, context_release_id] = row;
        Self { chunk_id, source_id, source_content_sha256, context_release_id }
    }
}

/// The complete population of one request: no value is empty, and no chunk id repeats.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("{:?}", Vec::from_iter(self.iter()))]
pub struct Candidates {
    /// Every value, end to end, so that a request costs three allocations whatever its size.
    text: String,
    /// For each candidate, where its first value starts and where each value ends.
    bounds: Vec<[u32; 5]>,
    by_chunk_id: HashTable<u32>,
    hasher: RandomState,
}

impl Candidates {
    pub fn new<'a>(all: impl IntoIterator<Item = Candidate<'a>>) -> Result<Self, JsonError> {
        let mut all = all.into_iter();
        let mut candidates = Self::with_capacity(all.size_hint().0);
        all.try_for_each(|candidate| candidates.push(candidate))?;
        Ok(candidates)
    }

    pub fn with_capacity(count: usize) -> Self {
        let count = count.min(limits::CANDIDATES);
        Self {
            text: String::with_capacity(count * 192),
            bounds: Vec::with_capacity(count),
            by_chunk_id: HashTable::with_capacity(count),
            hasher: RandomState::default(),
        }
    }

    #[inline]
    pub fn push(&mut self, candidate: Candidate<'_>) -> Result<(), JsonError> {
        self.push_row(candidate.row()).map_err(|(at, message)| {
            JsonError::at(format!("/{}/{}", self.len(), Candidate::MEMBERS[at]), message)
        })
    }

    pub fn len(&self) -> usize {
        self.bounds.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty()
    }

    /// In the order of retrieval.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Candidate<'_>> + Clone {
        self.bounds.iter().map(|bounds| self.candidate(bounds))
    }

    pub fn find(&self, chunk_id: &str) -> Option<Candidate<'_>> {
        let candidate = |at: &u32| self.candidate(&self.bounds[*at as usize]);
        let hash = self.hasher.hash_one(chunk_id);
        self.by_chunk_id.find(hash, |at| candidate(at).chunk_id == chunk_id).map(candidate)
    }

    #[inline]
    fn candidate(&self, bounds: &[u32; 5]) -> Candidate<'_> {
        let value = |at: usize| &self.text[bounds[at] as usize..bounds[at + 1] as usize];
        Candidate::from_row([value(0), value(1), value(2), value(3)])
    }

    #[inline]
    fn push_row(&mut self, row: [&str; 4]) -> Result<(), Refusal> {
        for (at, value) in row.iter().enumerate() {
            check_id(value).map_err(|message| (at, message))?;
        }
        if self.len() == limits::CANDIDATES || self.text.len() as u64 > limits::REQUEST_BYTES {
            return Err((
                0,
                format!("is past the limit of {} candidates or 64 MiB", limits::CANDIDATES),
            ));
        }
        let Self { text, bounds, by_chunk_id, hasher } = self;
        let chunk_id = |at: &u32| {
            let [start, end, ..] = bounds[*at as usize];
            &text[start as usize..end as usize]
        };
        let rehash = |at: &u32| hasher.hash_one(chunk_id(at));
        match by_chunk_id.entry(hasher.hash_one(row[0]), |at| chunk_id(at) == row[0], rehash) {
            Entry::Vacant(slot) => slot.insert(bounds.len() as u32),
            Entry::Occupied(first) => {
                return Err((0, format!("{} repeats candidate {}", quote(row[0]), first.get())));
            }
        };
        let mut offsets = [text.len() as u32; 5];
        for (value, end) in row.iter().zip(&mut offsets[1..]) {
            text.push_str(value);
            *end = text.len() as u32;
        }
        bounds.push(offsets);
        Ok(())
    }

    fn rows<'a>(
        &'a mut self,
        pointer: &'a mut String,
    ) -> Rows<'a, impl FnMut([&str; 4]) -> Result<(), Refusal>, 4> {
        Rows { names: &Candidate::MEMBERS, pointer, each: |row: [&str; 4]| self.push_row(row) }
    }

    /// For `#[serde(serialize_with)]`: each candidate as its [`Candidate::row`], which stores a
    /// third fewer bytes than an object.
    pub fn serialize_rows<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(Candidate::row))
    }

    /// Reads what [`Self::serialize_rows`] wrote.
    pub fn deserialize_rows<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let rows = Vec::<[Text; 4]>::deserialize(deserializer)?;
        let all = rows.iter().map(|row| Candidate::from_row(row.each_ref().map(|text| &*text.0)));
        Self::new(all).map_err(de::Error::custom)
    }
}

impl Serialize for Candidates {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

crate::json_schema_by!(Candidates, Vec::<Candidate>::json_schema);

/// A request to the gate as JSON: an array of candidates, or an object that holds one.
///
/// Bad candidates are part of the request, since the gate must record that it refused them.
#[derive(Debug, Clone)]
pub struct GateInput {
    pub request_id: Option<String>,
    pub corpus: Option<String>,
    pub lease_id: Option<String>,
    pub texts: Vec<ChunkText>,
    pub screened: Vec<StoredChunk>,
    pub screen: Option<Screen>,
    pub candidates: Result<Candidates, JsonError>,
}

impl GateInput {
    /// Members that come before a fault are kept, so that its record can name the request.
    pub fn parse(text: &str) -> Self {
        let mut reader = InputReader {
            candidates: Candidates::with_capacity(text.len() / 160),
            ..InputReader::default()
        };
        let mut json = serde_json::Deserializer::from_str(text);
        let parsed = json.deserialize_any(&mut reader).and_then(|()| json.end());
        let InputReader { ids, texts, screened, screen, candidates, pointer } = reader;
        let [request_id, corpus, lease_id] = ids;
        let candidates = match parsed {
            Ok(()) => Ok(candidates),
            Err(error) => Err(JsonError { pointer, ..error.into() }),
        };
        Self { request_id, corpus, lease_id, texts, screened, screen, candidates }
    }
}

#[derive(Default)]
struct InputReader {
    ids: [Option<String>; 3],
    texts: Vec<ChunkText>,
    screened: Vec<StoredChunk>,
    screen: Option<Screen>,
    candidates: Candidates,
    pointer: String,
}

impl<'de> Visitor<'de> for &mut InputReader {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of candidates, or an object with `request_id` and `candidates`")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<(), A::Error> {
        self.candidates.rows(&mut self.pointer).visit_seq(seq)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        const MEMBERS: &[&str] =
            &["request_id", "corpus", "lease_id", "candidates", "texts", "screened", "screen"];
        let mut seen = [false; MEMBERS.len()];
        while let Some(Text(key)) = map.next_key()? {
            let at = MEMBERS.iter().position(|name| *name == key);
            let at = at.ok_or_else(|| de::Error::unknown_field(&key, MEMBERS))?;
            if std::mem::replace(&mut seen[at], true) {
                return Err(duplicate_key(&key));
            }
            self.pointer.extend(["/", &key]);
            match &*key {
                "candidates" => map.next_value_seed(self.candidates.rows(&mut self.pointer))?,
                "texts" => self.texts = map.next_value()?,
                "screened" => self.screened = map.next_value()?,
                "screen" => self.screen = map.next_value()?,
                _ => self.ids[at] = map.next_value()?,
            }
            self.pointer.clear();
        }
        if seen[3] { Ok(()) } else { Err(de::Error::missing_field("candidates")) }
    }
}
