//! The rule itself: which candidates a manifest denies at a given time, and why.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::sources::PREFETCHED;
use super::{Candidate, Candidates, Manifest, SourceState};
use crate::Time;

/// Why a chunk is denied. A decision lists reasons in this order.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
)]
#[serde(rename_all = "snake_case")]
#[display("{}", crate::json::name_of(self))]
pub enum Reason {
    SourceNotInSignedRelease,
    ContextReleaseMismatch,
    SourceDigestMismatch,
    SourceStateExpired,
}

impl Reason {
    pub const ALL: [Self; 4] = [
        Self::SourceNotInSignedRelease,
        Self::ContextReleaseMismatch,
        Self::SourceDigestMismatch,
        Self::SourceStateExpired,
    ];
}

/// A set of reasons. An empty one admits the chunk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, JsonSchema, Display)]
#[schemars(with = "Vec<Reason>")]
#[display("{}", Vec::from_iter(self.iter().map(|it| crate::json::name_of(&it))).join(", "))]
pub struct Reasons(u8);

impl Reasons {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, reason: Reason) -> bool {
        self.0 >> reason as u8 & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = Reason> {
        Reason::ALL.into_iter().filter(move |reason| self.contains(*reason))
    }

    #[inline]
    fn with(self, reason: Reason, applies: bool) -> Self {
        Self(self.0 | u8::from(applies) << reason as u8)
    }
}

impl FromIterator<Reason> for Reasons {
    fn from_iter<I: IntoIterator<Item = Reason>>(all: I) -> Self {
        all.into_iter().fold(Self::default(), |reasons, reason| reasons.with(reason, true))
    }
}

impl Serialize for Reasons {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Reasons {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_iter)
    }
}

/// One denied chunk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "DeniedChunk")]
pub struct Denial {
    pub chunk_id: String,
    pub reasons: Reasons,
}

impl Manifest {
    /// The candidates that are denied at `now`, in order. One is enough to fail the request.
    pub fn denials(&self, candidates: &Candidates, now: Time) -> Vec<Denial> {
        let mut ahead = candidates.iter().map(|candidate| candidate.source_id);
        let denial = |(position, candidate): (usize, Candidate<'_>)| {
            if position % PREFETCHED == 0 {
                self.sources.prefetch(ahead.by_ref().take(PREFETCHED));
            }
            let reasons = self.objections(candidate, now);
            (!reasons.is_empty()).then(|| Denial { chunk_id: candidate.chunk_id.into(), reasons })
        };
        candidates.iter().enumerate().filter_map(denial).collect()
    }

    /// What stands against one chunk at `now`. Strings compare exactly.
    #[inline]
    pub fn objections(&self, candidate: Candidate<'_>, now: Time) -> Reasons {
        let none = Reasons::default();
        let Some(SourceState { content_sha256, expires_at, .. }) = self.source(candidate.source_id)
        else {
            return none.with(Reason::SourceNotInSignedRelease, true);
        };
        none.with(Reason::ContextReleaseMismatch, candidate.context_release_id != self.release_id())
            .with(Reason::SourceDigestMismatch, !content_sha256.is(candidate.source_content_sha256))
            .with(Reason::SourceStateExpired, now >= expires_at)
    }
}
