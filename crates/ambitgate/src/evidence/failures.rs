//! The sources that make requests fail.

use ambitgate_core::context::Reasons;
use ambitgate_journal::Query;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Operation, Role};
use crate::gate::GateRecord;
use crate::{Engine, EvidenceId, Result, Time};

/// The search term of each source that had a chunk denied.
const DENIED_SOURCE: &str = "denied_source";

/// List the sources that were denied in the most gate decisions, over the whole journal.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListFailures {
    /// At most 100; by default 10.
    pub limit: Option<usize>,
}

/// A source whose chunks have failed requests.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FailingSource {
    /// One of over 1,024 bytes is cut short, and has no `latest`.
    pub source_id: String,
    /// How many, in the whole journal.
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
        let top = engine.journal().top_terms(DENIED_SOURCE, self.limit.unwrap_or(10).min(100))?;
        let describe = |(source_id, failed_requests): (String, u64)| {
            Ok(FailingSource { latest: latest(engine, &source_id)?, source_id, failed_requests })
        };
        top.into_iter().map(describe).collect()
    }
}

fn latest(engine: &Engine, source_id: &str) -> Result<Option<Failure>> {
    let terms = vec![(DENIED_SOURCE.into(), source_id.into())];
    let query = Query { terms, newest_first: true, limit: 1, ..Query::default() };
    let Some(entry) = engine.journal().search(&query)?.pop() else { return Ok(None) };
    Ok(entry.event().map(|record| {
        let GateRecord { denied, candidates, corpus, .. } = record?;
        let is_own =
            |chunk_id| candidates.find(chunk_id).is_some_and(|it| it.source_id == source_id);
        let own = denied.iter().filter(|denial| is_own(&denial.chunk_id));
        let reasons = own.flat_map(|denial| denial.reasons.iter()).collect();
        Some(Failure { id: entry.id, at: entry.at, corpus, reasons })
    })?)
}
