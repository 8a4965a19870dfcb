//! The sources that make requests fail.

use std::collections::HashMap;

use ambitgate_core::context::Reasons;
use ambitgate_journal::Query;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Operation, Role};
use crate::gate::GateRecord;
use crate::release::{ExclusionReason, Listed, Selection, watch};
use crate::{Engine, EvidenceId, Result, Time};

/// List the sources that were denied in the most gate decisions, among all that are not pruned.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListFailures {
    /// By default every corpus, each counted by itself.
    pub corpus: Option<String>,
    /// Only this owner's sources, by their corpus's current release.
    pub owner: Option<String>,
    /// As for `release/expiring`.
    pub search: Option<String>,
    /// At most 100; by default 10.
    pub limit: Option<usize>,
}

/// A source whose chunks have failed requests.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FailingSource {
    /// One of over 1,024 bytes with its corpus is cut short, and has no `latest`.
    pub source_id: String,
    /// Its corpus.
    pub corpus: String,
    /// By the corpus's current release.
    pub owners: Vec<String>,
    /// Why that release's build left it out, if it did.
    pub left_out: Vec<ExclusionReason>,
    /// How many, among the decisions that are not pruned.
    pub failed_requests: u64,
    /// The last of them.
    pub latest: Option<Failure>,
}

/// A decision that denied a source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SourceFailure")]
pub struct Failure {
    /// The decision.
    pub id: EvidenceId,
    /// When it was made.
    pub at: Time,
    /// The corpus.
    pub corpus: Option<String>,
    /// Why it fails.
    pub reasons: Reasons,
}

impl Operation for ListFailures {
    const NAME: &'static str = "journal/failures";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Vec<FailingSource>;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Vec<FailingSource>> {
        let limit = self.limit.unwrap_or(10).min(100);
        let mut selection = Selection::new(self.owner.as_deref(), self.search.as_deref());
        // With no corpus named, the owner may be of any.
        if self.owner.is_some() && self.corpus.is_some() {
            let held = watch::reported_release(engine, self.corpus.as_deref())?;
            selection = selection.within(held.owners(engine)?)?;
        }
        let mut releases = HashMap::new();
        // The index ranks the sources of all corpora and owners, so it is asked for more and more.
        let mut depth = limit;
        loop {
            let top = engine.journal().top_terms(GateRecord::DENIED_SOURCE, depth)?;
            let mut found = Vec::new();
            for (term, failed_requests) in &top {
                let (corpus, source_id) = term.split_once('\0').unwrap_or(("", term));
                if found.len() == limit || self.corpus.as_ref().is_some_and(|it| it != corpus) {
                    continue;
                }
                // A corpus whose release is broken still has its failures.
                let held = releases
                    .entry(corpus.to_owned())
                    .or_insert_with(|| watch::reported_release(engine, Some(corpus)).ok());
                let source = match held {
                    Some(it) => Listed::find(it.owners(engine)?, it.release.manifest(), source_id),
                    None => Listed::unknown(source_id),
                };
                found.extend(selection.has(source).then(|| FailingSource {
                    source_id: source_id.into(),
                    corpus: corpus.into(),
                    owners: source.owners().into(),
                    left_out: source.reasons.into(),
                    failed_requests: *failed_requests,
                    latest: None,
                }));
            }
            if found.len() == limit || top.len() < depth {
                return found.into_iter().map(|source| source.with_latest(engine)).collect();
            }
            depth = depth.saturating_mul(32);
        }
    }
}

impl FailingSource {
    fn with_latest(self, engine: &Engine) -> Result<Self> {
        let Self { source_id, corpus, .. } = &self;
        let terms = vec![(GateRecord::DENIED_SOURCE.into(), format!("{corpus}\0{source_id}"))];
        let query = Query { terms, newest_first: true, limit: 1, ..Query::default() };
        let Some(entry) = engine.journal().search(&query)?.pop() else { return Ok(self) };
        let latest = entry.event()?.map(|GateRecord { denied, candidates, corpus, .. }| {
            let is_own =
                |chunk_id| candidates.find(chunk_id).is_some_and(|it| it.source_id == source_id);
            let own = denied.iter().filter(|denial| is_own(&denial.chunk_id));
            let reasons = own.flat_map(|denial| denial.reasons.iter()).collect();
            Failure { id: entry.id, at: entry.at, corpus, reasons }
        });
        Ok(Self { latest, ..self })
    }
}
