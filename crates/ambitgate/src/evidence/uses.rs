//! The model calls that really held a source.
//!
//! An assembly names only chunks, and its decision says which source each is from. So the search
//! goes back through the decisions that passed the source, and joins them to their assemblies.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use ambitgate_core::suggest::nearest;
use ambitgate_core::text::quote;
use ambitgate_journal::{self as journal, Elsewhere, Entry, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Log, window};
use crate::csv::csv_line;
use crate::engine::{Caller, Operation, Role};
use crate::gate::{ACCEPTED, AssemblyRecord, GateRecord, Status};
use crate::release::{ListCorpora, Listed, ReleaseRef, watch};
use crate::{Digest, Engine, Error, EvidenceId, Result, Time};

/// List the model calls that were sent a chunk of one source, the latest first. A chunk that was
/// only retrieved, or named in a refused assembly, does not count.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListUses {
    /// One that no decision names and no current release has is an error.
    pub source_id: String,
    /// By default every corpus.
    #[serde(default)]
    pub corpus: Option<String>,
    /// Calls from this time, this date in UTC, or this long ago, as in `7d`.
    #[serde(default, deserialize_with = "window::since")]
    #[schemars(with = "Option<window::Moment>")]
    pub since: Option<Time>,
    /// Up to this time, given in the same way. A date includes the whole day.
    #[serde(default, deserialize_with = "window::until")]
    #[schemars(with = "Option<window::Moment>")]
    pub until: Option<Time>,
    /// The last answer's `next`.
    #[serde(default)]
    pub before: Option<EvidenceId>,
    /// From 1 to 1,000, which is also the default.
    #[serde(default)]
    pub limit: Option<usize>,
    /// Give the page as CSV too.
    #[serde(default)]
    pub csv: bool,
}

/// One page of model calls.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Uses {
    /// The latest first.
    pub uses: Vec<Use>,
    /// Absent on the last page.
    pub next: Option<EvidenceId>,
    /// Present if this page may be short of calls because records are pruned: the search has no
    /// start, or a call in its time follows a decision that is among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<Elsewhere>,
    /// If it was asked for. Only the first page has the heading, so pages join as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csv: Option<String>,
}

/// A model call that held a source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Use {
    /// The record of the call.
    pub id: EvidenceId,
    /// When it was recorded, just before the call was made.
    pub at: Time,
    /// The PASS that admitted its chunks.
    pub decision: EvidenceId,
    /// The caller's own name for the request.
    pub request_id: String,
    /// Who made the call.
    pub caller: String,
    /// The lease that it was made under.
    pub lease_id: Option<String>,
    /// The source's corpus.
    pub corpus: String,
    /// The source's id.
    pub source_id: String,
    /// The version of the source: the digest of its bytes.
    pub source_content_sha256: String,
    /// The source's chunks in the prompt, in order.
    pub chunk_ids: Vec<String>,
    /// The release that was current at the call.
    pub release: ReleaseRef,
    /// The digest of what was sent to the model.
    pub context_sha256: Digest,
}

impl Operation for ListUses {
    const NAME: &'static str = "journal/uses";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Uses;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Uses> {
        let Self { since, until, before, .. } = self;
        let bounds = Log { since, until, before, ..Log::default() }.query()?;
        let (mut range, pruned) = engine
            .journal()
            .read(|snapshot| Result::<_>::Ok((bounds.range(snapshot)?, snapshot.elsewhere()?)))?;
        let limit = self.limit.unwrap_or(Log::PAGE).clamp(1, Log::PAGE);
        // A start among the pruned records has been refused above.
        let elsewhere = pruned.clone().filter(|_| since.is_none());
        let mut page = Uses { uses: Vec::new(), next: None, elsewhere, csv: None };
        // One more than the page shows whether another follows.
        let mut batch = limit + 1;
        while !range.is_empty() && page.uses.len() <= limit {
            range.end = self.add_latest(engine, range.clone(), batch, &mut page)?;
            batch = (batch * 2).min(Log::PAGE + 1);
        }
        let Uses { mut uses, elsewhere, .. } = page;
        if uses.is_empty() && before.is_none() {
            self.require_known(engine, pruned)?;
        }
        let has_more = uses.len() > limit;
        uses.truncate(limit);
        let next = uses.last().filter(|_| has_more).map(|last| last.id);
        let heading = before.is_none().then(|| Use::CSV_HEADING.into());
        let lines = heading.into_iter().chain(uses.iter().map(Use::csv_line));
        let csv = self.csv.then(|| lines.map(|line| line + "\n").collect());
        Ok(Uses { uses, next, elsewhere, csv })
    }
}

impl ListUses {
    /// Adds every use from some place to the end of `range`, and returns that place. It reads
    /// about `batch` decisions and as many assemblies.
    fn add_latest(
        &self,
        engine: &Engine,
        range: Range<u64>,
        batch: usize,
        page: &mut Uses,
    ) -> Result<u64> {
        let journal = engine.journal();
        let latest = |terms, any_of, range| Query {
            terms,
            any_of,
            newest_first: true,
            limit: batch,
            ..among(range)
        };
        let mut terms = self.terms();
        terms.push(term("status", Status::Pass));
        let pass = |entry: Entry| Ok((entry.id, Pass::read(&entry, self)?));
        let found = journal.search_map(&latest(terms, Vec::new(), range.clone()), pass)?;
        let mut found = found.into_iter().collect::<Result<Vec<_>>>()?;
        let start = found.get(batch - 1).map_or(range.start, |(id, _)| id.index());
        let earlier = decisions_before(engine, start..range.end)?;
        journal.read(|snapshot| {
            for id in earlier {
                match snapshot.entry(id) {
                    Err(journal::Error::Pruned(elsewhere)) => page.elsewhere = Some(elsewhere),
                    entry => found.extend(entry?.map(pass).transpose()?),
                }
            }
            Result::<_>::Ok(())
        })?;
        let passes: HashMap<_, _> =
            found.into_iter().filter_map(|(id, pass)| Some((id, pass?))).collect();
        if passes.is_empty() {
            return Ok(start);
        }

        let decisions = passes.keys().map(|id| term("decision", id)).collect();
        let query = latest(vec![term("status", ACCEPTED)], decisions, start..range.end);
        let calls = journal.search_map(&query, |entry| {
            let call = entry.event::<AssemblyRecord>()?;
            let held = call.and_then(|call| passes.get(&call.decision)?.used_by(&entry, &call));
            Ok((entry.id.index(), held))
        })?;
        let calls = calls.into_iter().collect::<Result<Vec<_>>>()?;
        let start = calls.get(batch - 1).map_or(start, |(index, _)| *index);
        page.uses.extend(calls.into_iter().filter_map(|(_, held)| held));
        Ok(start)
    }

    fn terms(&self) -> Vec<(String, String)> {
        let corpus = self.corpus.iter().map(|name| term("corpus", name));
        corpus.chain([term("source", &self.source_id)]).collect()
    }

    /// A mistyped id would find nothing, which reads as a page that was never used.
    fn require_known(&self, engine: &Engine, pruned: Option<Elsewhere>) -> Result<()> {
        let named = Query { terms: self.terms(), limit: 1, ..Query::default() };
        if !engine.journal().search_map(&named, drop)?.is_empty() {
            return Ok(());
        }
        let corpora = match &self.corpus {
            Some(name) => vec![Some(name.clone())],
            None => engine.call(ListCorpora {})?.into_iter().map(Some).chain([None]).collect(),
        };
        let mut help = "ids are compared whole, and letter case counts".to_owned();
        for held in corpora.iter().flat_map(|it| watch::reported_release(engine, it.as_deref())) {
            let manifest = held.release.manifest();
            let left_out = Listed::find(held.owners(engine)?, manifest, &self.source_id).reasons;
            if manifest.source(&self.source_id).is_some() || !left_out.is_empty() {
                return Ok(());
            }
            if let Some(id) = nearest(&self.source_id, manifest.sources().map(|it| it.source_id)) {
                help = format!("did you mean {}?", quote(id));
            }
        }
        let place = self.corpus.as_ref().map(|name| format!(" in corpus {}", quote(name)));
        let (source, place) = (quote(&self.source_id), place.unwrap_or_default());
        let pruned = pruned.map(|it| format!(", but {it}")).unwrap_or_default();
        let reason = format!(
            "no decision here and no current release names the source {source}{place}{pruned}"
        );
        Err(Error::not_found("source_unknown", reason).help(help))
    }
}

/// The decisions from before `range` that accepted assemblies inside it follow.
///
/// Such an assembly is nearer to the start of the range than to its decision, and the index knows
/// that distance roughly. So this reads about as many records as there were requests under way.
fn decisions_before(engine: &Engine, range: Range<u64>) -> Result<BTreeSet<EvidenceId>> {
    let mut decisions = BTreeSet::new();
    if range.is_empty() || range.start == 0 {
        return Ok(decisions);
    }
    for class in 0..=range.end.ilog(AssemblyRecord::GAP_BASE) {
        let widest_gap = AssemblyRecord::GAP_BASE.saturating_pow(class + 1);
        let near = range.start..range.end.min(range.start.saturating_add(widest_gap));
        let query = Query { terms: vec![term(AssemblyRecord::GAP, class)], ..among(near) };
        let decision = |entry: Entry| Ok(entry.event::<AssemblyRecord>()?.map(|it| it.decision));
        for id in engine.journal().search_map::<Result<_>>(&query, decision)? {
            decisions.extend(id?.filter(|id| id.index() < range.start));
        }
    }
    Ok(decisions)
}

fn among(range: Range<u64>) -> Query {
    Query { after: range.start.checked_sub(1), before: Some(range.end), ..Query::default() }
}

fn term(field: &str, value: impl ToString) -> (String, String) {
    (field.into(), value.to_string())
}

/// What a PASS says of one source. A decision may be huge, so only this much of it is kept.
pub(super) struct Pass {
    request_id: String,
    corpus: String,
    source_id: String,
    version: String,
    chunk_ids: BTreeSet<String>,
}

impl Pass {
    fn read(entry: &Entry, wanted: &ListUses) -> Result<Option<Self>> {
        let (source_id, corpus) = (&wanted.source_id, wanted.corpus.as_deref());
        Ok(entry.event()?.and_then(|decision| Self::of(&decision, source_id, corpus)))
    }

    /// `None` unless `decision` admitted a chunk of the source.
    pub fn of(decision: &GateRecord, source_id: &str, corpus: Option<&str>) -> Option<Self> {
        let is_wanted = |own: &&String| corpus.is_none_or(|name| name == *own);
        let corpus = decision.corpus.as_ref().filter(is_wanted)?.clone();
        let chunks = decision.candidates.iter().filter(|it| it.source_id == source_id);
        // They all have the release's digest, or it would not be a PASS.
        let version = chunks.clone().next()?.source_content_sha256.into();
        (decision.status == Status::Pass).then(|| Self {
            request_id: decision.request_id.clone(),
            corpus,
            source_id: source_id.into(),
            version,
            chunk_ids: chunks.map(|it| it.chunk_id.into()).collect(),
        })
    }

    /// `None` unless `call`, which follows this PASS, was sent a chunk of the source.
    pub fn used_by(&self, entry: &Entry, call: &AssemblyRecord) -> Option<Use> {
        let held = call.chunk_ids.iter().filter(|id| self.chunk_ids.contains(*id));
        let chunk_ids = Vec::from_iter(held.cloned());
        let release =
            call.release.as_ref().filter(|_| call.refusal.is_none() && !chunk_ids.is_empty())?;
        Some(Use {
            id: entry.id,
            at: entry.at,
            decision: call.decision,
            request_id: self.request_id.clone(),
            caller: call.caller.clone(),
            lease_id: call.lease_id.clone(),
            corpus: self.corpus.clone(),
            source_id: self.source_id.clone(),
            source_content_sha256: self.version.clone(),
            chunk_ids,
            release: release.clone(),
            context_sha256: call.context_sha256,
        })
    }
}

impl Use {
    const CSV_HEADING: &str = "at,evidence_id,request_id,corpus,source_id,source_content_sha256,\
        chunk_ids,release_id,manifest_sha256,context_sha256,decision,caller,lease_id";

    fn csv_line(&self) -> String {
        csv_line([
            &self.at.to_string(),
            &self.id.to_string(),
            &self.request_id,
            &self.corpus,
            &self.source_id,
            &self.source_content_sha256,
            &self.chunk_ids.join("; "),
            &self.release.release_id,
            &self.release.manifest_sha256.to_string(),
            &self.context_sha256.to_string(),
            &self.decision.to_string(),
            &self.caller,
            &self.lease_id.clone().unwrap_or_default(),
        ])
    }
}
