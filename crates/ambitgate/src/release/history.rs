//! What the journal remembers of each corpus, and the rule against going back.

use std::time::Duration;

use ambitgate_core::text::{counted, quote};
use ambitgate_journal::{self as journal, Event, State, Table, Tables};
use serde::{Deserialize, Serialize};

use super::{Release, ReleaseRef};
use crate::engine::{Caller, Evidence};
use crate::source::corpus_name;
use crate::{Digest, Error, EvidenceId, Result, Time};

const CORPORA: Table<Current> = Table::new("corpora");
/// Every manifest that a corpus has had, by [`seen_key`].
const SEEN: Table<EvidenceId> = Table::new("releases_seen");
/// How far the clock of the machine that builds may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(5 * 60);

/// The release that a corpus has now.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Current {
    pub adopted_by: EvidenceId,
    pub adopted_at: Time,
    pub adoption: Adoption,
    /// The latest build time that the corpus has had.
    newest_build: Option<Time>,
}

pub(crate) fn current(state: &dyn State, corpus: &str) -> Result<Option<Current>> {
    Ok(CORPORA.get(state, corpus)?)
}

/// Of every corpus, and of every manifest that a gate has read from a file.
pub(crate) fn all_current(state: &dyn State) -> journal::Result<Vec<Current>> {
    Ok(CORPORA.scan(state, "", None, usize::MAX)?.into_iter().map(|(_, now)| now).collect())
}

/// Without the paths under which gates on files are remembered.
pub(super) fn corpus_names(state: &dyn State) -> journal::Result<Vec<String>> {
    let all = CORPORA.scan(state, "", None, usize::MAX)?;
    Ok(all.into_iter().filter_map(|(name, _)| corpus_name(&name).ok()).collect())
}

fn seen_key(corpus: &str, manifest: Digest) -> String {
    format!("{manifest} {corpus}")
}

/// A corpus took a release: by activation, or because its files changed.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Adoption {
    pub corpus: String,
    pub release: ReleaseRef,
    pub source_count: usize,
    /// Present with our freshness report, which is stored under its digest.
    pub build: Option<Build>,
    /// Present if the list of sources, which names their owners, is stored under this digest.
    pub sources_sha256: Option<Digest>,
    pub rollback: bool,
    pub by: String,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Build {
    pub built_at: Time,
    pub freshness_report_sha256: Digest,
}

impl Adoption {
    pub fn new(corpus: String, release: &Release, rollback: bool, by: &Caller) -> Self {
        let freshness_report_sha256 = release.manifest().header().freshness_report_sha256;
        Self {
            corpus,
            release: release.reference().clone(),
            source_count: release.manifest().sources().len(),
            build: release.built_at().map(|built_at| Build { built_at, freshness_report_sha256 }),
            sources_sha256: None,
            rollback,
            by: by.to_string(),
        }
    }

    /// Why the corpus may not take this release at the time `now`, if it may not.
    pub fn objection(&self, state: &dyn State, now: Time) -> Result<Option<Error>> {
        let built = self.build.map(|build| build.built_at);
        // Once taken, it would make every honest build until then look older.
        let Some(built) = built.filter(|built| *built > now.saturating_add(CLOCK_SKEW)) else {
            return self.step_back(state);
        };
        let reason = format!(
            "release {} is dated {built:.0}, which has not come yet: it is {now:.0} here",
            self.release
        );
        let help = "build it again without `--at` or SOURCE_DATE_EPOCH, or correct the clock \
            that is wrong";
        Ok(Some(Error::refused("release_from_future", reason).help(help)))
    }

    /// Why this would take the corpus back, if it would and that was not asked for.
    pub fn step_back(&self, state: &dyn State) -> Result<Option<Error>> {
        const GO_BACK: &str = "use the corpus's current release or build a new one, or go back on \
            purpose with `release activate --rollback`";
        let manifest = self.release.manifest_sha256;
        let Some(now) = current(state, &self.corpus)? else { return Ok(None) };
        if self.rollback || now.adoption.release.manifest_sha256 == manifest {
            return Ok(None);
        }
        let seen = SEEN.get(state, &seen_key(&self.corpus, manifest))?.is_some();
        let (current, since) = (&now.adoption.release, now.adopted_at);
        let (why, help) = match (now.newest_build, self.build.map(|build| build.built_at)) {
            _ if seen && now.adoption.rollback => (
                format!("was replaced; the corpus was rolled back to {current} at {since:.0}"),
                "undoing a rollback takes `release activate --rollback` too; a new build needs no \
                 flag",
            ),
            _ if seen => {
                (format!("was replaced; the corpus took {current} at {since:.0}"), GO_BACK)
            }
            (Some(newest), Some(built)) if built < newest => (
                format!(
                    "is older: it was built at {built}, and the corpus has had one from {newest}"
                ),
                GO_BACK,
            ),
            (Some(_), None) => (
                "lacks the freshness report that its digest covers, so it cannot be shown to be \
                 newer"
                    .into(),
                "put its own freshness-report.json beside the manifest, or take it without one \
                 with `release activate --rollback`",
            ),
            _ => return Ok(None),
        };
        let reason = format!("release {} {why}", self.release);
        Ok(Some(Error::refused("release_superseded", reason).help(help)))
    }
}

impl Event for Adoption {
    const KIND: &'static str = "release";
    const CHANGES_STATE: bool = true;

    fn apply(&self, id: EvidenceId, at: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        let before = CORPORA.get(tables, &self.corpus)?.and_then(|before| before.newest_build);
        // A rollback also undoes a build time in the future, which would refuse every new build.
        let before = before.map(|newest| if self.rollback { newest.min(at) } else { newest });
        let newest_build = before.max(self.build.map(|build| build.built_at));
        let now = Current { adopted_by: id, adopted_at: at, adoption: self.clone(), newest_build };
        CORPORA.put(tables, &self.corpus, &now)?;
        SEEN.put(tables, &seen_key(&self.corpus, self.release.manifest_sha256), &id)
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("corpus", &self.corpus);
    }

    fn blobs(&self) -> Vec<Digest> {
        let report = self.build.map(|build| build.freshness_report_sha256);
        self.release.blobs().into_iter().chain(report).chain(self.sources_sha256).collect()
    }
}

impl Evidence for Adoption {
    fn summary(&self) -> String {
        format!(
            "{} {} release {}, with {}",
            quote(&self.corpus),
            if self.rollback { "rolled back to" } else { "took" },
            self.release,
            counted(self.source_count, "source"),
        )
    }
}
