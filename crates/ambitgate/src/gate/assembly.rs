//! Each model call that used a PASS.

use std::sync::Arc;

use ambitgate_core::context::{Candidate, Manifest, limits};
use ambitgate_core::text::{counted, quote};
use ambitgate_journal::{Event, Tx};
use ambitgate_signing::TextCheck;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::explain::Pages;
use super::{Abandonment, GateRecord, Status, texts};
use crate::engine::{Caller, Evidence, EvidenceRef, Operation, Outcome, Role};
use crate::gate::RecentPasses;
use crate::lease::activity::quota;
use crate::release::{LoadedRelease, ReleaseRef, watch};
use crate::{Digest, Engine, Error, EvidenceId, Result, Time, lease};

pub(crate) const ACCEPTED: &str = "accepted";
pub(super) const REFUSED: &str = "refused";

/// Record one model call before it is made. Unless it is accepted, the call must not be made.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assemble {
    /// The PASS that admitted the chunks.
    pub evidence_id: EvidenceId,
    /// In prompt order.
    pub chunk_ids: Vec<String>,
    /// The digest of what is sent to the model.
    pub context_sha256: Digest,
    /// The program marked this call as needing no PASS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ungated: bool,
    /// How many messages of the conversation were left out of this call.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub withheld_messages: usize,
}

impl Assemble {
    /// The record of an ordinary model call.
    pub fn new(evidence_id: EvidenceId, chunk_ids: Vec<String>, context_sha256: Digest) -> Self {
        Self { evidence_id, chunk_ids, context_sha256, ungated: false, withheld_messages: 0 }
    }
}

/// The answer to [`Assemble`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Assembly {
    /// The digest of what is sent to the model.
    pub context_sha256: Digest,
    /// The record of this answer.
    pub evidence: EvidenceRef,
    /// Present if the assembly was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Error>,
}

impl Assembly {
    /// Turns a refusal into an error.
    pub fn accepted(mut self) -> Result<Self> {
        self.refusal.take().map_or(Ok(self), Err)
    }
}

impl Operation for Assemble {
    const NAME: &'static str = "assemble";
    const ROLES: &'static [Role] = &[Role::Retriever, Role::Holder];
    type Output = Assembly;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Assembly> {
        let too_long = |id: &String| id.len() > limits::VALUE_BYTES;
        if self.chunk_ids.len() > limits::CANDIDATES || self.chunk_ids.iter().any(too_long) {
            let (count, bytes) = (limits::CANDIDATES, limits::VALUE_BYTES);
            let reason =
                format!("an assembly has at most {count} chunk ids, of {bytes} bytes each");
            return Err(Error::invalid("request_invalid", reason));
        }
        let Cited { decision, pass } = Cited::find(engine, self.evidence_id, caller)?;
        let source = pass.as_ref().map_err(Error::clone).and_then(|pass| {
            let (corpus, release) =
                pass.corpus.as_ref().zip(pass.release.as_ref()).ok_or_else(unknown)?;
            watch::recall_source(engine, corpus, pass.signature_file.as_deref(), release)
        });
        let mut record = AssemblyRecord {
            decision: self.evidence_id,
            request_id: decision.as_ref().map(|it| it.request_id.clone()),
            lease_id: decision.as_ref().and_then(|it| it.lease_id.clone()),
            caller: caller.to_string(),
            chunk_ids: self.chunk_ids,
            context_sha256: self.context_sha256,
            ungated: self.ungated,
            withheld_messages: self.withheld_messages,
            release: None,
            refusal: None,
            refused_source: None,
        };
        let mut outdated = None;
        loop {
            let held = source.as_ref().map_err(Error::clone);
            let held = held.and_then(|source| watch::hold(engine, source, outdated.as_ref()));
            outdated = held.as_ref().ok().cloned();
            // Signatures are slow, so they are checked outside the transaction.
            let texts = match (&pass, &held) {
                (Ok(pass), Ok(held)) => record.check_texts(pass, held.release.text_check()),
                _ => Ok(()),
            };
            let (pass, by) = (pass.clone(), caller.clone());
            let attempt = quota::write_for(engine, caller, None, move |tx| {
                match pass.and_then(|pass| record.check_in(tx, &pass, &*held?, texts, &by)) {
                    Ok(false) => return Ok::<_, Error>((None, record)),
                    Ok(true) => {}
                    Err(refusal) => record.refusal = Some(refusal),
                }
                Ok((Some(tx.append(&record)?), record))
            });
            match attempt? {
                (None, again) => record = again,
                (Some(id), AssemblyRecord { context_sha256, mut refusal, refused_source, .. }) => {
                    if let Some((source_id, held)) = refused_source.zip(outdated) {
                        let pages = Pages::of(&held, engine);
                        refusal = refusal.map(|it| pages.name_owner(it, &source_id));
                    }
                    return Ok(Assembly { context_sha256, evidence: EvidenceRef { id }, refusal });
                }
            }
        }
    }

    fn outcome(assembly: &Assembly) -> Outcome {
        assembly.refusal.is_none().into()
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct AssemblyRecord {
    pub decision: EvidenceId,
    pub request_id: Option<String>,
    pub lease_id: Option<String>,
    pub caller: String,
    pub chunk_ids: Vec<String>,
    pub context_sha256: Digest,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ungated: bool,
    #[serde(default, skip_serializing_if = "is_zero")]
    withheld_messages: usize,
    /// The release that was current at assembly, which may be later than the decision's.
    pub release: Option<ReleaseRef>,
    pub refusal: Option<Error>,
    refused_source: Option<String>,
}

/// Why an assembly is refused, and the source at fault if there is one.
type Refusal = (Error, Option<String>);

impl AssemblyRecord {
    /// The search term for how many records ago the decision was, as a logarithm rounded down.
    /// With it, the calls that follow a decision from before some place are quick to find.
    pub const GAP: &str = "gap";
    pub const GAP_BASE: u64 = 4;

    /// `Ok(false)` if `held` is no longer the active release.
    fn check_in(
        &mut self,
        tx: &mut Tx<'_>,
        pass: &GateRecord,
        held: &LoadedRelease,
        texts: Result<(), Refusal>,
        caller: &Caller,
    ) -> Result<bool> {
        if !held.confirm(tx, caller)? {
            return Ok(false);
        }
        self.release = Some(held.release.reference().clone());
        Abandonment::forbids(tx, self.decision)?;
        if let Some(lease_id) = &pass.lease_id {
            lease::require_live(tx, &Caller::Operator, lease_id, tx.now())?;
        }
        let checked = self.check_sources(pass, held.release.manifest(), tx.now()).and(texts);
        checked.map(|()| true).map_err(|(refusal, source_id)| {
            self.refused_source = source_id;
            refusal
        })
    }

    /// The whole rule, for a replay.
    pub fn check(
        &self,
        decision: &GateRecord,
        current: &Manifest,
        texts: &TextCheck,
        now: Time,
    ) -> Result<()> {
        let sources = self.check_sources(decision, current, now);
        sources.and_then(|()| self.check_texts(decision, texts)).map_err(|(refusal, _)| refusal)
    }

    /// The release's ingestion key, which may be newer than the decision, signed each chunk.
    fn check_texts(&self, decision: &GateRecord, check: &TextCheck) -> Result<(), Refusal> {
        if !check.has_key() {
            return Ok(());
        }
        // Naming no chunk is no way round the check.
        let unchecked = decision.candidates.iter().next().filter(|_| decision.texts.is_empty());
        let named = self.chunk_ids.iter().filter_map(|id| decision.candidates.find(id));
        named.chain(unchecked).try_for_each(|chunk| match decision.texts.fault(check, chunk) {
            Some(fault) => Err((texts::refusal(chunk, fault), Some(chunk.source_id.into()))),
            None => Ok(()),
        })
    }

    /// A PASS admitted each chunk, and its source is still fresh and unchanged.
    fn check_sources(
        &self,
        decision: &GateRecord,
        current: &Manifest,
        now: Time,
    ) -> Result<(), Refusal> {
        require_pass(decision).map_err(|refusal| (refusal, None))?;
        for (position, chunk_id) in self.chunk_ids.iter().enumerate() {
            let Some(candidate) = decision.candidates.find(chunk_id) else {
                let reason =
                    format!("chunk {}, at position {position}, was not admitted", quote(chunk_id));
                let help = "gate the complete set of chunks, after everything that adds to it";
                return Err((Error::refused("chunk_not_admitted", reason).help(help), None));
            };
            // A new release may keep the source, and then its chunks are still good.
            let restamped = Candidate { context_release_id: current.release_id(), ..candidate };
            let reasons = current.objections(restamped, now);
            if !reasons.is_empty() {
                let (chunk, source) = (quote(chunk_id), quote(candidate.source_id));
                let reason = format!("chunk {chunk} of {source} no longer passes: {reasons}");
                let refusal = Error::refused("chunk_stale", reason).help("retrieve and gate again");
                return Err((refusal, Some(candidate.source_id.into())));
            }
        }
        Ok(())
    }
}

impl Event for AssemblyRecord {
    const KIND: &'static str = "assembly";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("decision", &self.decision.to_string());
        add("status", status(self.refusal.as_ref()));
        self.request_id.iter().for_each(|id| add("request", id));
        self.lease_id.iter().for_each(|id| add("lease", id));
    }

    fn terms_at(&self, index: u64, add: &mut dyn FnMut(&'static str, &str)) {
        if self.refusal.is_none() {
            let gap = index.saturating_sub(self.decision.index());
            add(Self::GAP, &gap.max(1).ilog(Self::GAP_BASE).to_string());
        }
    }

    fn blobs(&self) -> Vec<Digest> {
        self.release.as_ref().map(ReleaseRef::blobs).unwrap_or_default()
    }
}

impl Evidence for AssemblyRecord {
    fn statuses() -> Vec<String> {
        vec![ACCEPTED.into(), REFUSED.into()]
    }

    fn summary(&self) -> String {
        let Self { decision, context_sha256, .. } = self;
        match &self.refusal {
            None => format!(
                "{} of {decision} sent as {context_sha256:.12}{}",
                counted(self.chunk_ids.len(), "chunk"),
                remarks(self.ungated, self.withheld_messages)
            ),
            Some(refusal) => {
                let request =
                    self.request_id.as_ref().map(|id| format!(" for request {}", quote(id)));
                format!(
                    "assembly from {decision}{} refused: {refusal}",
                    request.unwrap_or_default()
                )
            }
        }
    }

    fn fault(&self) -> Option<&Error> {
        self.refusal.as_ref()
    }
}

/// What a summary adds about a model call.
pub(super) fn remarks(ungated: bool, withheld_messages: usize) -> String {
    let withheld = match withheld_messages {
        0 => String::new(),
        count => format!(", with {} withheld", counted(count, "message")),
    };
    format!("{}{withheld}", if ungated { ", ungated" } else { "" })
}

pub(super) fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// The search status of a model call, with or without chunks.
pub(super) fn status(refusal: Option<&Error>) -> &'static str {
    if refusal.is_some() { REFUSED } else { ACCEPTED }
}

/// The decision with this id, if it is the caller's.
pub(crate) fn own_decision(
    engine: &Engine,
    id: EvidenceId,
    caller: &Caller,
) -> Result<Option<Arc<GateRecord>>> {
    let mut record = engine.cache::<RecentPasses>().get(id);
    if record.is_none() {
        let entry = engine.journal().read(|snapshot| snapshot.entry(id))?;
        record = entry.map(|it| it.event::<GateRecord>()).transpose()?.flatten().map(Arc::new);
    }
    Ok(record.filter(|record| caller.may_see(&record.caller)))
}

/// The decision that an assembly or an abandonment names.
pub(super) struct Cited {
    pub decision: Option<Arc<GateRecord>>,
    /// The same if it is a PASS, or else why nothing may follow from it.
    pub pass: Result<Arc<GateRecord>>,
}

impl Cited {
    pub fn find(engine: &Engine, id: EvidenceId, caller: &Caller) -> Result<Self> {
        let decision = match own_decision(engine, id, caller) {
            Err(error) if error.is_pruned() => Err(pruned()),
            decision => decision?.ok_or_else(unknown),
        };
        let pass = decision.clone().and_then(|it| require_pass(&it).map(|()| it));
        Ok(Self { decision: decision.ok(), pass })
    }
}

fn require_pass(decision: &GateRecord) -> Result<()> {
    match decision.status {
        Status::Pass => Ok(()),
        status => Err(Error::refused("decision_not_pass", format!("the decision was {status}"))
            .help("nothing from a request that did not pass may be used")),
    }
}

pub(super) fn pruned() -> Error {
    Error::refused("decision_pruned", "the decision is so old that its record has been pruned")
        .help("retrieve and gate again")
}

fn unknown() -> Error {
    Error::refused("decision_unknown", "this caller has no gate decision with that id")
        .help("give the whole evidence id that the gate answered with, and use the same token")
}
