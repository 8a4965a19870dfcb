//! Deciding everything again, read-only, at the recorded times.
//!
//! Records are judged on all cores; what depends on their order is then checked in order.

mod judge;
mod related;
mod tally;

use std::ops::Range;

use ambitgate_journal::{Elsewhere, Entry, LogVerifier, MemoryTables, Snapshot};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::judge::Judge;
use self::tally::Tally;
use crate::approval::Arguments;
use crate::check::kept;
use crate::engine::{Caller, Operation, Outcome, Role};
use crate::evidence::{explain, window};
use crate::gate::{AssemblyRecord, ModelCallRecord};
use crate::release::Anchor;
use crate::{Digest, Engine, Error, EvidenceId, Result, Time, keys};

/// Decide again, and compare with what was recorded. Nothing is written.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    /// The signers to trust. By default, those in the configuration; never those in the evidence.
    pub trust: Vec<Anchor>,
    /// Decisions from this time, this date in UTC, or this long ago, as in `7d`.
    #[serde(deserialize_with = "window::since")]
    #[schemars(with = "Option<window::Moment>")]
    pub since: Option<Time>,
    /// Up to this time, given in the same way. A date includes the whole day.
    #[serde(deserialize_with = "window::until")]
    #[schemars(with = "Option<window::Moment>")]
    pub until: Option<Time>,
    /// This one decision. Only the records that bear on it are read, as the search index finds them.
    pub evidence_id: Option<EvidenceId>,
    /// Prompts that were kept, to check against their assembly records.
    pub contexts: Vec<KeptContext>,
    /// Inputs that were kept, to match against the rules again.
    pub inputs: Vec<KeptInput>,
    /// The public keys to check the journal's head with, instead of the home's own.
    pub log_keys: Vec<String>,
}

/// A prompt that its sender kept, to compare with the record.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeptContext {
    /// An assembly, the decision that it came from, or a model call.
    pub evidence_id: EvidenceId,
    /// The digest of what is sent to the model.
    pub context_sha256: Digest,
}

/// The input of a check or of a request, which the journal has only as a digest.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeptInput {
    /// The check or the request.
    pub evidence_id: EvidenceId,
    /// A check's arguments, or a request's `{"method", "path", "headers"}`.
    pub input: Arguments,
}

/// What came of deciding again.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReplayReport {
    /// Decisions, including those counted below.
    pub replayed: u64,
    /// The record, or an assembly from it, is not what the rules give.
    pub mismatched: u64,
    /// It cannot be shown to be good: a PASS with no assembly, or a signer that is not known.
    pub incomplete: u64,
    /// No log key was known, so nothing shows that this is the journal that was written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub head_unchecked: bool,
    /// The pruned records, if the replay would have covered any. Their decisions are not counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<Elsewhere>,
    /// The first hundred of each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

/// A decision that did not replay, or whose evidence has a gap.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// Absent if the journal itself is damaged.
    pub id: Option<EvidenceId>,
    /// False if it is only incomplete.
    pub mismatched: bool,
    /// One line for people.
    pub reason: String,
}

impl Operation for Replay {
    const NAME: &'static str = "journal/replay";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = ReplayReport;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<ReplayReport> {
        window::require_order(self.since, self.until)?;
        let given = keys::parse_log_keys(&self.log_keys)?;
        if given.is_empty() && !keys::knows_log_key(engine.home()) {
            return Ok(ReplayReport { head_unchecked: true, ..self.under(None, engine, caller)? });
        }
        let is_whole = |report: &ReplayReport| report.problems.iter().all(|it| it.id.is_some());
        keys::with_log_keys(engine, &given, |keys| self.under(Some(keys), engine, caller), is_whole)
    }

    fn outcome(report: &ReplayReport) -> Outcome {
        match (report.mismatched, report.incomplete) {
            (0, 0) => Outcome::Yes,
            (0, _) => Outcome::Incomplete,
            _ => Outcome::No,
        }
    }
}

impl Replay {
    /// With `keys`, only records that one of them has signed count.
    fn under(
        &self,
        keys: Option<&[LogVerifier]>,
        engine: &Engine,
        caller: &Caller,
    ) -> Result<ReplayReport> {
        let is_done = |report: &Result<_>| !report.as_ref().is_err_and(Error::is_pruned);
        engine.journal().despite_prunes(|| self.once(keys, engine, caller), is_done)
    }

    fn once(
        &self,
        keys: Option<&[LogVerifier]>,
        engine: &Engine,
        caller: &Caller,
    ) -> Result<ReplayReport> {
        let only =
            self.evidence_id.map(|id| explain::visible_entry(engine, id, caller)).transpose()?;
        let (wanted, pruned, tables) = match engine.journal().read(|all| self.scope(all)) {
            Err(error) if error.code == "journal_damaged" => {
                return Tally::new(engine, 0..0, Default::default())?.cut_short(error.reason);
            }
            scope => scope?,
        };
        let start = pruned.as_ref().map_or(0, |pruned| pruned.records);
        let elsewhere =
            pruned.filter(|it| only.is_none() && self.since.is_none_or(|since| since <= it.until));
        // Damage anywhere can stop a search. A scan then tells which record is at fault.
        let related =
            only.and_then(|it| related::records(engine, keys, it, &tables).ok().flatten());
        let judge = Judge::new(engine, self.trust.clone(), start, wanted.clone())?;
        let mut tally = Tally::new(engine, wanted, tables)?;

        // Records before the wanted ones build the tables; those after may hold their assemblies.
        let step = |entry| judge.step(entry);
        let count = |step: Result<Option<_>>| step?.map_or(Ok(()), |step| tally.count(step));
        let scanned = match related {
            // A search says nothing of the records that a prune has taken meanwhile.
            Some(related) => engine
                .journal()
                .read(|all| Result::<_>::Ok(all.require_unpruned(start)?))
                .and_then(|()| related.map(step).try_for_each(count)),
            None => {
                let _turn = engine.turn_to_scan();
                engine.journal().read(|all| {
                    keys.map(|keys| all.require_signer(keys)).transpose()?;
                    all.scan(start..all.size(), step, count)
                })
            }
        };
        match scanned {
            Err(error) if error.code == "journal_damaged" => return tally.cut_short(error.reason),
            scanned => scanned?,
        }
        for kept in &self.contexts {
            let entry = explain::visible_entry(engine, kept.evidence_id, caller)?;
            kept.check(engine, keys, &entry, &mut tally)?;
        }
        for KeptInput { evidence_id, input } in &self.inputs {
            let entry = explain::visible_entry(engine, *evidence_id, caller)?;
            prove(engine, keys, [entry.id])?;
            if let Some(reason) = kept::objection(engine, &entry, input)? {
                tally.mismatch(entry.id, reason);
            }
        }
        Ok(ReplayReport { elsewhere, ..tally.finish()? })
    }

    /// The places of the decisions to replay, what is pruned, and the tables as that left them.
    fn scope(&self, all: &Snapshot<'_>) -> Result<(Range<u64>, Option<Elsewhere>, MemoryTables)> {
        let pruned = all.elsewhere()?;
        let wanted = match (self.evidence_id, &pruned) {
            (Some(id), _) => {
                all.require_unpruned(id.index()).map(|()| id.index()..id.index() + 1)?
            }
            // To replay nothing would read as a clean audit.
            (None, Some(pruned)) if self.until.is_some_and(|until| until <= pruned.until) => {
                return Err(ambitgate_journal::Error::Pruned(pruned.clone()).into());
            }
            (None, _) => {
                let after = |until: Time| all.index_at(Time::from_micros(until.micros() + 1));
                let start = self.since.map_or_else(|| all.start(), |since| all.index_at(since))?;
                start..self.until.map_or(Ok(u64::MAX), after)?
            }
        };
        Ok((wanted, pruned, all.tables_at_start()?))
    }
}

/// Checks records against the head, where no scan does.
fn prove(
    engine: &Engine,
    keys: Option<&[LogVerifier]>,
    ids: impl IntoIterator<Item = EvidenceId>,
) -> Result<()> {
    let mut signed = None;
    for id in ids {
        // It leads to its checkpoint, so each checkpoint's signature needs checking only once.
        let receipt = engine.journal().prove(id)?;
        if signed.as_ref() != Some(&receipt.checkpoint)
            && keys.is_some_and(|keys| keys.iter().all(|key| receipt.check(key).is_err()))
        {
            return Err(Error::refused(
                "journal_damaged",
                "the head is not signed by the log's key",
            ));
        }
        signed = Some(receipt.checkpoint);
    }
    Ok(())
}

impl KeptContext {
    fn check(
        &self,
        engine: &Engine,
        keys: Option<&[LogVerifier]>,
        entry: &Entry,
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        let call = entry.event::<ModelCallRecord>()?.filter(|it| it.refusal.is_none());
        if call.is_some_and(|it| it.call.context_sha256 == self.context_sha256) {
            return prove(engine, keys, [entry.id]);
        }
        let mut decision = entry.id;
        for record in explain::follow_ups(engine, entry, usize::MAX)?.iter().chain([entry]) {
            // A refused assembly names whatever id its caller gave, which may be no record at all.
            let assembly = record.event::<AssemblyRecord>()?.filter(|it| it.refusal.is_none());
            if let Some(assembly) = assembly {
                if assembly.context_sha256 == self.context_sha256 {
                    // With one decision to replay, nothing else has checked it against the head.
                    return prove(engine, keys, [record.id]);
                }
                decision = assembly.decision.min(entry.id);
            }
        }
        let reason =
            format!("no accepted assembly has the kept prompt's digest, {}", self.context_sha256);
        tally.mismatch(decision, reason);
        Ok(())
    }
}
