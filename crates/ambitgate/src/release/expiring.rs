//! The sources that need their owners: those that expire, and those that the build left out.

use ambitgate_core::context::Manifest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::owners::Listed;
use super::selection::Selection;
use super::{ExclusionReason, Owners, watch};
use crate::engine::{Caller, Operation, Role};
use crate::{Digest, Engine, Result, Time};

/// List the sources of the current release that have expired or soon will, and those that its
/// build left out.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListExpiring {
    /// By default the engine's own.
    pub corpus: Option<String>,
    /// Those that the gate will deny at this time. By default, all.
    pub until: Option<Time>,
    /// Only this owner's sources, shared ones too. One who has none is an error.
    pub owner: Option<String>,
    /// Only sources with this in their id or an owner's name, in any letter case, or that were
    /// left out for this reason.
    pub search: Option<String>,
    /// For each list. By default there is none.
    pub limit: Option<usize>,
}

/// Sources, the most urgent first.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Expiring {
    /// What an index was built for.
    pub release_id: String,
    /// The digest of the manifest, which names the edition.
    pub manifest_sha256: Digest,
    /// False if the release came without the `sources.json` that its manifest covers.
    pub knows_owners: bool,
    /// In the order in which they expire.
    pub sources: Vec<ExpiringSource>,
    /// Including those past the limit.
    pub count: usize,
    /// The overdue first, and last those that are meant to stay out.
    pub left_out: Vec<LeftOutSource>,
    /// Including those past the limit.
    pub left_out_count: usize,
}

/// A source, and when it goes stale.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ExpiringSource {
    /// The source's id in the release.
    pub source_id: String,
    /// All its owners in one line. Absent if the release names none.
    pub owner: Option<String>,
    /// Each of them.
    pub owners: Vec<String>,
    /// The first instant at which it is over.
    pub expires_at: Time,
}

/// A source that the build left out, so that the gate denies its chunks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LeftOutSource {
    /// The id that it would have.
    pub source_id: String,
    /// All its owners in one line. Absent if it has none.
    pub owner: Option<String>,
    /// Each of them.
    pub owners: Vec<String>,
    /// All that keeps it out.
    pub reasons: Vec<ExclusionReason>,
    /// What the build could not read in the page itself, each with its line or field.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// It needs a review, and is not a draft, archived or untrusted.
    pub overdue: bool,
    /// How it gets in.
    pub remedy: String,
}

impl Operation for ListExpiring {
    const NAME: &'static str = "release/expiring";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Expiring;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Expiring> {
        let held = watch::reported_release(engine, self.corpus.as_deref())?;
        let edition = held.release.reference().manifest_sha256;
        self.against(held.release.manifest(), edition, held.owners(engine)?)
    }
}

impl ListExpiring {
    /// The answer for one release, which needs no engine.
    pub fn against(
        &self,
        manifest: &Manifest,
        manifest_sha256: Digest,
        owners: Option<&Owners>,
    ) -> Result<Expiring> {
        let selection =
            Selection::new(self.owner.as_deref(), self.search.as_deref()).within(owners)?;
        let mut due = Vec::new();
        for (position, source) in manifest.sources().enumerate() {
            if source.expires_at <= self.until.unwrap_or(Time::MAX)
                && selection.has(Listed::at(owners, position, source.source_id))
            {
                due.push((source.expires_at, position, source.source_id));
            }
        }
        let (count, limit) = (due.len(), self.limit.unwrap_or(usize::MAX));
        if limit < count {
            due.select_nth_unstable(limit);
            due.truncate(limit);
        }
        due.sort_unstable();
        let sources = due.into_iter().map(|(expires_at, position, source_id)| {
            let source = Listed::at(owners, position, source_id);
            ExpiringSource {
                source_id: source_id.into(),
                owner: source.owner().map(Into::into),
                owners: source.owners().into(),
                expires_at,
            }
        });

        let left_out = owners.into_iter().flat_map(Owners::left_out);
        let mut left_out = Vec::from_iter(left_out.filter(|it| selection.has(*it)));
        left_out.sort_by_key(|it| (!it.is_overdue(), it.is_withdrawn()));
        Ok(Expiring {
            release_id: manifest.release_id().into(),
            manifest_sha256,
            knows_owners: owners.is_some(),
            sources: sources.collect(),
            count,
            left_out_count: left_out.len(),
            left_out: left_out.into_iter().take(limit).map(LeftOutSource::of).collect(),
        })
    }
}

impl LeftOutSource {
    fn of(source: Listed<'_>) -> Self {
        Self {
            source_id: source.source_id.into(),
            owner: source.owner().map(Into::into),
            owners: source.owners().into(),
            reasons: source.reasons.into(),
            details: source.details.into(),
            overdue: source.is_overdue(),
            remedy: ExclusionReason::remedies(source.reasons),
        }
    }
}
