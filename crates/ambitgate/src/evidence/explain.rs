//! One record in full: expected against actual, and the remedy.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use ambitgate_core::context::Reason;
use ambitgate_journal::{Entry, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Log, LogEntry};
use crate::engine::{Caller, Finding, Operation, Role};
use crate::error::PRUNED;
use crate::gate::{AssemblyRecord, GateRecord, own_decision};
use crate::records::registry;
use crate::{Digest, Engine, Error, EvidenceId, Result, files};

/// Explain one record. A retriever or an agent can ask only about its own.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Explain {
    /// The record.
    pub evidence_id: EvidenceId,
}

/// A record, with what was wrong and what came of it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    /// The whole record.
    pub record: LogEntry,
    /// Empty if nothing was wrong.
    pub findings: Vec<Finding>,
    /// For a PASS: its assemblies, or its abandonment.
    pub followed_by: Vec<LogEntry>,
    /// For a decision with findings: the owners of each of its sources that has any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owners: BTreeMap<String, Vec<String>>,
    /// For an assembly: the chunks that it names, in order. A refused one sent none of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chunks: Vec<AssembledChunk>,
}

/// A chunk that an assembly names, and what its decision says of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AssembledChunk {
    /// As the assembly gives it.
    pub chunk_id: String,
    /// Absent if it was not a candidate of the decision.
    pub source_id: Option<String>,
    /// The version of that source.
    pub source_content_sha256: Option<String>,
    /// The corpus of the decision.
    pub corpus: Option<String>,
}

impl Operation for Explain {
    const NAME: &'static str = "explain";
    const ROLES: &'static [Role] = &[Role::Auditor, Role::Retriever, Role::Holder];
    type Output = Explanation;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Explanation> {
        let entry = visible_entry(engine, self.evidence_id, caller)?;
        let event = registry().decode(&entry)?;
        let mut findings = event.findings(engine, entry.at)?;
        findings.extend(event.fault().map(|fault| Finding {
            subject: fault.reason.clone(),
            code: fault.code.to_string(),
            remedy: fault.help.clone(),
            ..Finding::default()
        }));
        let record = LogEntry::expanded(engine, &entry, &*event)?.parsed(&entry)?;
        let followed_by = follow_ups(engine, &entry, Log::PAGE)?;
        let followed_by = followed_by.iter().filter(|entry| is_visible(entry, caller));
        let followed_by = followed_by.map(LogEntry::abridged).collect::<Result<_>>()?;
        let decision = if findings.is_empty() { None } else { entry.event::<GateRecord>()? };
        let owners = decision.map(|it| it.owners(engine)).transpose()?.unwrap_or_default();
        let chunks = match entry.event()?.map(|it| chunks(engine, it, caller)).transpose() {
            Err(error) if error.is_pruned() => {
                let subject = "its decision, which names its sources, has been pruned".into();
                let (code, remedy) = (PRUNED.into(), error.help);
                findings.push(Finding { subject, code, remedy, ..Finding::default() });
                None
            }
            chunks => chunks?,
        };
        Ok(Explanation {
            record,
            findings,
            followed_by,
            owners,
            chunks: chunks.unwrap_or_default(),
        })
    }
}

fn chunks(
    engine: &Engine,
    assembly: AssemblyRecord,
    caller: &Caller,
) -> Result<Vec<AssembledChunk>> {
    let decision = own_decision(engine, assembly.decision, caller)?;
    let describe = |chunk_id: String| {
        let candidate = decision.as_ref().and_then(|it| it.candidates.find(&chunk_id));
        AssembledChunk {
            source_id: candidate.map(|it| it.source_id.into()),
            source_content_sha256: candidate.map(|it| it.source_content_sha256.into()),
            corpus: candidate.and_then(|_| decision.as_ref()?.corpus.clone()),
            chunk_id,
        }
    };
    Ok(assembly.chunk_ids.into_iter().map(describe).collect())
}

impl Explanation {
    /// Looks at the sources under `root`, and says so where a digest differs by line endings alone.
    pub fn inspect_sources(&mut self, root: &Path) {
        let mismatch = Reason::SourceDigestMismatch.to_string();
        for finding in self.findings.iter_mut().filter(|finding| finding.code == mismatch) {
            if let Some((indexed, released)) = finding.line_endings(root) {
                finding.remedy = Some(format!(
                    "only the line endings differ: it was indexed with {indexed} and released with \
                     {released}; check out the same bytes for both, as with `eol=lf` in .gitattributes"
                ));
            }
        }
    }
}

impl Finding {
    fn line_endings(&self, root: &Path) -> Option<(&'static str, &'static str)> {
        let source = Path::new(self.source_id.as_ref()?);
        let path = root.join(source);
        if !source.components().all(|part| matches!(part, Component::Normal(_))) || !path.is_file()
        {
            return None;
        }
        let bytes = files::read(&path, files::SMALL).ok()?;
        let lines: Vec<_> =
            bytes.split(|&b| b == b'\n').map(|it| it.strip_suffix(b"\r").unwrap_or(it)).collect();
        let spellings = [("LF", &b"\n"[..]), ("CRLF", b"\r\n")]
            .map(|(name, end)| (name, Digest::of(lines.join(end))));
        let name = |digest: &Option<String>| {
            let digest = digest.as_ref()?.parse::<Digest>().ok()?;
            spellings.iter().find(|(_, it)| *it == digest).map(|(name, _)| *name)
        };
        name(&self.actual)
            .zip(name(&self.expected))
            .filter(|(indexed, released)| indexed != released)
    }
}

/// The record, if it is the caller's to see. One that is not looks like one that is not there.
pub(crate) fn visible_entry(engine: &Engine, id: EvidenceId, caller: &Caller) -> Result<Entry> {
    let visible = |entry: &Entry| is_visible(entry, caller);
    let entry = engine.journal().read(|snapshot| snapshot.entry(id));
    // Where the archive is concerns only those who may see every record.
    if matches!(entry, Err(ambitgate_journal::Error::Pruned(_))) && !caller.may_see("") {
        return Err(Error::not_found(PRUNED, format!("record {id} has been pruned"))
            .help("an auditor can read it in the archive"));
    }
    entry?.filter(visible).ok_or_else(|| {
        Error::not_found("evidence_unknown", format!("there is no record {id}"))
            .help("`journal log` lists the records; is this the same home?")
    })
}

/// The first `limit` records that cite a gate decision.
pub(super) fn follow_ups(engine: &Engine, decision: &Entry, limit: usize) -> Result<Vec<Entry>> {
    if decision.kind != <GateRecord as ambitgate_journal::Event>::KIND {
        return Ok(Vec::new());
    }
    let terms = vec![("decision".into(), decision.id.to_string())];
    Ok(engine.journal().search(&Query { terms, limit, ..Query::default() })?)
}

fn is_visible(entry: &Entry, caller: &Caller) -> bool {
    #[derive(Deserialize)]
    struct Owned {
        caller: String,
    }
    let owner = serde_json::from_str::<Owned>(entry.body()).map(|owned| owned.caller);
    caller.may_see(&owner.unwrap_or_default())
}
