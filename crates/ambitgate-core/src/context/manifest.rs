//! The manifest of a release: read strictly, and written the one way.

use std::fmt;

use serde::de::{self, Deserializer as _, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::limits;
use super::rows::{Members, Refusal, Rows, check_id};
use super::sources::{SourceDigest, SourceState, Sources};
use crate::json::{JsonError, Object};
use crate::text::quote;
use crate::{Digest, Time};

const SCHEMA_VERSION: &str = "aidefend.context-governance-release.v1";
const MEMBERS: [&str; 7] = [
    "schema_version",
    "release_id",
    "sources_sha256",
    "freshness_report_sha256",
    "precedence_policy_sha256",
    "source_count",
    "source_states",
];
const STATE_MEMBERS: [&str; 3] = ["source_id", "content_sha256", "expires_at"];

/// Starts the id of the source state that names an ingestion key; the key's SPKI follows, in hex.
///
/// A manifest takes no other member, and a key in a file beside it could be deleted unnoticed.
pub const INGESTION_KEY_PREFIX: &str = "ambitgate:ingestion-key:";

/// A well-formed manifest. Whether anyone signed it is not known here.
#[derive(derive_more::Debug)]
#[debug("Manifest({:?}, {} sources)", header.release_id, sources.iter().len())]
pub struct Manifest {
    header: ManifestHeader,
    pub(super) sources: Sources,
    ingestion_key: Option<KeyState>,
}

/// The source state that names an ingestion key. It is kept apart, since it is no document.
struct KeyState {
    spki: Vec<u8>,
    source_id: String,
    content_sha256: SourceDigest,
    expires_at: Time,
}

impl KeyState {
    /// It expired long ago, so that no chunk can pass as coming from it.
    fn new(spki: &[u8]) -> Self {
        Self {
            spki: spki.into(),
            source_id: format!("{INGESTION_KEY_PREFIX}{}", const_hex::encode(spki)),
            content_sha256: Digest::of(spki).into(),
            expires_at: Time::from_micros(0),
        }
    }

    fn state(&self) -> SourceState<'_> {
        let Self { source_id, content_sha256, expires_at, .. } = self;
        SourceState { source_id, content_sha256: *content_sha256, expires_at: *expires_at }
    }
}

/// The members of a manifest that are not about one source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ManifestHeader {
    pub release_id: String,
    pub sources_sha256: Digest,
    pub freshness_report_sha256: Digest,
    pub precedence_policy_sha256: Digest,
}

impl Manifest {
    /// Parses exactly these bytes, and checks every source, whether or not it is ever requested.
    pub fn parse(bytes: &[u8]) -> Result<Self, JsonError> {
        if bytes.len() as u64 > limits::MANIFEST_BYTES {
            return Err(JsonError::at("", "is larger than the limit of 1 GiB"));
        }
        let text = str::from_utf8(bytes).map_err(|error| JsonError::at("", error))?;
        if text.starts_with('\u{feff}') {
            return Err(JsonError::at("", "starts with a byte order mark"));
        }
        let mut pointer = String::new();
        let mut json = serde_json::Deserializer::from_str(text);
        let parsed = json.deserialize_map(ManifestVisitor { pointer: &mut pointer });
        let whole = parsed.and_then(|manifest| json.end().map(|()| manifest));
        whole.map_err(|error| JsonError { pointer, ..error.into() })
    }

    /// The bytes of a manifest, with one source on each line so that a diff is readable.
    ///
    /// `states` must be sorted by id, without repeats, for [`Self::parse`] to accept the result.
    pub fn render<'a>(
        header: &ManifestHeader,
        states: impl ExactSizeIterator<Item = SourceState<'a>>,
    ) -> Vec<u8> {
        let values: [serde_json::Value; 6] = [
            SCHEMA_VERSION.into(),
            header.release_id.as_str().into(),
            header.sources_sha256.to_string().into(),
            header.freshness_report_sha256.to_string().into(),
            header.precedence_policy_sha256.to_string().into(),
            states.len().into(),
        ];
        let mut bytes = b"{\n".to_vec();
        for (name, value) in MEMBERS.iter().zip(values) {
            bytes.extend(format!("  \"{name}\": {value},\n").as_bytes());
        }
        bytes.extend(b"  \"source_states\": [");
        for (index, state) in states.enumerate() {
            bytes.extend(if index == 0 { &b"\n    "[..] } else { b",\n    " });
            serde_json::to_writer(&mut bytes, &state).expect("strings can be written to memory");
        }
        bytes.extend(b"\n  ]\n}\n");
        bytes
    }

    /// As [`Self::render`], for a release that may name an ingestion key by its SPKI.
    pub fn render_with_key<'a>(
        header: &ManifestHeader,
        ingestion_key: Option<&[u8]>,
        states: impl ExactSizeIterator<Item = SourceState<'a>>,
    ) -> Vec<u8> {
        let Some(key) = ingestion_key.map(KeyState::new) else {
            return Self::render(header, states);
        };
        let mut states: Vec<SourceState<'_>> = states.collect();
        states.insert(states.partition_point(|it| *it.source_id < *key.source_id), key.state());
        Self::render(header, states.into_iter())
    }

    /// The SPKI of the key that must have signed every chunk, if the release names one.
    pub fn ingestion_key(&self) -> Option<&[u8]> {
        self.ingestion_key.as_ref().map(|key| &*key.spki)
    }

    pub fn header(&self) -> &ManifestHeader {
        &self.header
    }

    pub fn release_id(&self) -> &str {
        &self.header.release_id
    }

    pub fn source(&self, source_id: &str) -> Option<SourceState<'_>> {
        // To the rule, the key's state is a source like any other.
        let key = || self.ingestion_key.as_ref().filter(|key| key.source_id == source_id);
        self.sources.get(source_id).or_else(|| key().map(KeyState::state))
    }

    /// The place of a source in [`Self::sources`].
    pub fn position(&self, source_id: &str) -> Option<usize> {
        self.sources.position(source_id)
    }

    /// Does now the work that the first lookup would otherwise wait for.
    pub fn prepare_lookups(&self) {
        self.sources.index();
    }

    /// Every source, in order of id.
    pub fn sources(&self) -> impl ExactSizeIterator<Item = SourceState<'_>> {
        self.sources.iter()
    }
}

struct ManifestVisitor<'a> {
    pointer: &'a mut String,
}

impl<'de> Visitor<'de> for ManifestVisitor<'_> {
    type Value = Manifest;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Manifest, A::Error> {
        // `Members` ends only when every one of these has been overwritten.
        let (mut release_id, mut digests, mut count) = (String::new(), [Digest([0; 32]); 3], 0);
        let (mut sources, mut ingestion_key) = (Sources::default(), None);
        let mut members = Members::new(&MEMBERS);
        while let Some(at) = members.next(&mut map)? {
            *self.pointer = format!("/{}", MEMBERS[at]);
            match MEMBERS[at] {
                "schema_version" => {
                    let version = map.next_value::<String>()?;
                    if version != SCHEMA_VERSION {
                        let message = format!("is {}, not `{SCHEMA_VERSION}`", quote(&version));
                        return Err(de::Error::custom(message));
                    }
                }
                "release_id" => {
                    release_id = map.next_value()?;
                    check_id(&release_id).map_err(de::Error::custom)?;
                }
                "source_count" => count = map.next_value::<usize>()?,
                "source_states" => map.next_value_seed(Rows {
                    names: &STATE_MEMBERS,
                    pointer: self.pointer,
                    each: |row: [&str; 3]| add_source(&mut sources, &mut ingestion_key, row),
                })?,
                _ => digests[at - 2] = map.next_value()?,
            }
            self.pointer.clear();
        }
        let listed = sources.iter().len() + usize::from(ingestion_key.is_some());
        if count != listed {
            *self.pointer = "/source_count".into();
            return Err(de::Error::custom(format!("is {count}, but {listed} sources are listed")));
        }
        let [sources_sha256, freshness_report_sha256, precedence_policy_sha256] = digests;
        let header = ManifestHeader {
            release_id,
            sources_sha256,
            freshness_report_sha256,
            precedence_policy_sha256,
        };
        Ok(Manifest { header, sources, ingestion_key })
    }
}

fn add_source(
    sources: &mut Sources,
    key: &mut Option<KeyState>,
    [source_id, digest, expiry]: [&str; 3],
) -> Result<(), Refusal> {
    check_id(source_id).map_err(|message| (0, message))?;
    if sources.iter().len() == limits::SOURCES {
        return Err((0, format!("is past the limit of {} sources", limits::SOURCES)));
    }
    // UTF-8 bytes sort as their code points do.
    let last = sources.iter().next_back().map(|last| last.source_id);
    let last = last.max(key.as_ref().map(|key| &*key.source_id));
    if let Some(last) = last.filter(|last| *last >= source_id) {
        let (this, last) = (quote(source_id), quote(last));
        return Err((0, format!("{this} follows {last}; ids must be sorted and unique")));
    }
    let content_sha256 = digest.parse().map_err(|error| (1, format!("{error}")))?;
    let expires_at = expiry.parse().map_err(|error| (2, format!("{error}")))?;
    match source_id.strip_prefix(INGESTION_KEY_PREFIX).map(const_hex::decode) {
        None => sources.push(SourceState { source_id, content_sha256, expires_at }),
        Some(Ok(spki)) if key.is_none() => {
            *key = Some(KeyState { spki, source_id: source_id.into(), content_sha256, expires_at });
        }
        Some(Ok(_)) => return Err((0, "names a second ingestion key".into())),
        Some(Err(_)) => return Err((0, "names an ingestion key that is not in hex".into())),
    }
    Ok(())
}

/// The part of our freshness report that puts releases in order. A report has other members too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "schema_version")]
pub enum FreshnessReport {
    #[serde(rename = "ambitgate.freshness-report.v1")]
    V1 { built_at: Time },
}

impl FreshnessReport {
    /// When `manifest` was built, if `report` is ours and is the one that its digest covers.
    pub fn built_at(manifest: &Manifest, report: &[u8]) -> Option<Time> {
        if Digest::of(report) != manifest.header.freshness_report_sha256 {
            return None;
        }
        let Object(Self::V1 { built_at }) = serde_json::from_slice(report).ok()?;
        Some(built_at)
    }
}
