//! What is current, for readiness checks and for people.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::history::{corpus_names, current};
use super::{LoadedRelease, ReleaseRef};
use crate::engine::{Caller, Operation, Role};
use crate::release::watch;
use crate::source::trust::stored;
use crate::{Digest, Engine, Error, Result, Time};

/// Show the release that the gate would use now. It is an error if there is no good one.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ShowRelease {
    /// By default the engine's own.
    pub corpus: Option<String>,
}

/// A corpus's current release.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseStatus {
    /// The corpus.
    pub corpus: String,
    /// The release, by its id and digests.
    #[serde(flatten)]
    pub release: ReleaseRef,
    /// How many sources the release has.
    pub source_count: usize,
    /// How many of them are stale.
    pub expired_count: usize,
    /// When the next source that is still fresh goes stale.
    pub next_expiry: Option<Time>,
}

impl Operation for ShowRelease {
    const NAME: &'static str = "release/show";
    const ROLES: &'static [Role] = &[Role::Retriever, Role::Auditor];
    type Output = ReleaseStatus;

    fn run(self, engine: &Engine, _: &Caller) -> Result<ReleaseStatus> {
        Ok(watch::reported_release(engine, self.corpus.as_deref())?.status(crate::now()))
    }
}

impl LoadedRelease {
    /// A release from the journal is loaded without its report, so its adoption has the date.
    pub(super) fn built_at(&self, engine: &Engine) -> Result<Option<Time>> {
        let adopted = engine.journal().read(|state| current(state, &self.corpus))?;
        let adoption =
            adopted.map(|it| it.adoption).filter(|it| it.release == *self.release.reference());
        Ok(self.release.built_at().or(adoption.and_then(|it| it.build).map(|it| it.built_at)))
    }

    pub(super) fn status(&self, now: Time) -> ReleaseStatus {
        let expiries = self.release.expiries();
        let expired_count = expiries.partition_point(|expiry| *expiry <= now);
        ReleaseStatus {
            corpus: self.corpus.clone(),
            release: self.release.reference().clone(),
            source_count: expiries.len(),
            expired_count,
            next_expiry: expiries.get(expired_count).copied(),
        }
    }
}

/// Fetch the manifest that the gate would use now, to stamp chunks and filter a store by it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FetchManifest {
    /// By default the engine's own.
    pub corpus: Option<String>,
    /// The digest of the manifest that you have already.
    pub unless_sha256: Option<Digest>,
}

/// The answer to [`FetchManifest`].
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CurrentManifest {
    /// The digest of the manifest, which names the edition.
    pub manifest_sha256: Digest,
    /// Its exact text. Absent if you have it already.
    pub manifest: Option<String>,
}

impl Operation for FetchManifest {
    const NAME: &'static str = "release/manifest";
    /// It names every source, which an agent has no need to know.
    const ROLES: &'static [Role] = &[Role::Retriever, Role::Auditor];
    type Output = CurrentManifest;

    fn run(self, engine: &Engine, _: &Caller) -> Result<CurrentManifest> {
        let held = watch::current_release(engine, self.corpus.as_deref())?;
        let manifest_sha256 = held.release.reference().manifest_sha256;
        if self.unless_sha256 == Some(manifest_sha256) {
            return Ok(CurrentManifest { manifest_sha256, manifest: None });
        }
        let text = String::from_utf8(stored(engine.journal(), manifest_sha256)?);
        let text = text.map_err(|error| Error::invalid("manifest_invalid", error))?;
        Ok(CurrentManifest { manifest_sha256, manifest: Some(text) })
    }
}

/// List the corpora that have an active release.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListCorpora {}

impl Operation for ListCorpora {
    const NAME: &'static str = "release/corpora";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Vec<String>;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Vec<String>> {
        Ok(engine.journal().read(|state| corpus_names(state))?)
    }
}
