//! A request to the gate, from its bytes to its recorded decision.

use std::iter;
use std::sync::Arc;

use ambitgate_core::context::{
    Candidates, ChunkText, GateInput, Screen, StoredChunk, TextFault, limits,
};
use ambitgate_core::json::JsonError;
use ambitgate_core::text;
use ambitgate_journal::{self as journal, Tx};
use schemars::JsonSchema;
use serde::Serialize;

use super::record::{GateRecord, Screened, no_candidates};
use super::texts::Texts;
use super::{Decision, Status};
use crate::engine::{Caller, Operation, Outcome, Role, Wire};
use crate::error::encode;
use crate::gate::RecentPasses;
use crate::lease::activity::quota;
use crate::release::{LoadedRelease, watch};
use crate::source::Source;
use crate::{Engine, Error, ErrorKind, EvidenceId, Result, Time, home, lease};

/// One retrieval's complete set of candidates.
#[derive(Debug, Clone)]
pub struct GateRequest {
    /// The caller's own name for the request. It may repeat. One is made up if it is absent.
    pub request_id: Option<String>,
    /// Candidates that could not be read are a request too: the gate records its refusal.
    pub candidates: Result<Candidates, JsonError>,
    /// Decide against this corpus's active release instead of the engine's own.
    pub corpus: Option<String>,
    /// The live lease whose timeline this decision belongs to.
    pub lease_id: Option<String>,
    /// The candidates' texts, to check after a PASS. A release with an ingestion key needs them.
    pub texts: Vec<ChunkText>,
    /// What retrieval has left out as stale, for the record.
    pub screened: Vec<StoredChunk>,
    /// Leave out stale candidates here, where no activation can come before the decision.
    pub screen: Option<Screen>,
}

impl GateRequest {
    /// A request to the engine's own release.
    pub fn new(request_id: impl Into<String>, candidates: Candidates) -> Self {
        Self { request_id: Some(request_id.into()), ..Ok(candidates).into() }
    }

    /// Reads a JSON array of candidates, or `{"request_id", "candidates"}`.
    pub fn parse(json: &[u8]) -> Self {
        match text::decode(json) {
            Ok(text) => {
                let GateInput { request_id, corpus, lease_id, texts, screened, screen, candidates } =
                    GateInput::parse(&text);
                Self { request_id, candidates, corpus, lease_id, texts, screened, screen }
            }
            Err(error) => Err(error.into()).into(),
        }
    }

    /// The request's id, made up now if it has none.
    pub fn id(&mut self) -> &str {
        let made_up = || const_hex::encode(home::random::<8>().unwrap_or_default());
        self.request_id.get_or_insert_with(made_up)
    }
}

impl From<Result<Candidates, JsonError>> for GateRequest {
    fn from(candidates: Result<Candidates, JsonError>) -> Self {
        let (request_id, corpus, lease_id, texts, screened, screen) = Default::default();
        Self { request_id, candidates, corpus, lease_id, texts, screened, screen }
    }
}

impl Operation for GateRequest {
    const NAME: &'static str = "gate";
    const ROLES: &'static [Role] = &[Role::Retriever, Role::Holder];
    type Output = Decision;

    /// Never fails: whatever goes wrong is one of the four statuses.
    fn run(self, engine: &Engine, caller: &Caller) -> Result<Decision> {
        Ok(decide_together(engine, caller, vec![self]).remove(0))
    }

    fn outcome(decision: &Decision) -> Outcome {
        decision.status().into()
    }
}

/// Answers each of `requests` as [`Engine::call_as`] would, in their order. Neighbours that name
/// the same corpus share one look at its release, and one commit.
pub fn decide_each(
    engine: &Engine,
    caller: &Caller,
    requests: Vec<GateRequest>,
) -> Result<Vec<Decision>> {
    caller.may_call::<GateRequest>()?;
    let (mut requests, mut decisions) = (requests.into_iter().peekable(), Vec::new());
    while let Some(corpus) = requests.peek().map(|first| first.corpus.clone()) {
        let alike = iter::from_fn(|| requests.next_if(|next| next.corpus == corpus));
        decisions.extend(decide_together(engine, caller, alike.collect()));
    }
    Ok(decisions)
}

/// A request on its way to the journal.
struct Pending {
    record: GateRecord,
    /// What is wrong with the request itself. A fault of the release is reported before it.
    fault: Option<Error>,
}

enum Attempt {
    Recorded(Time, Vec<(Result<EvidenceId>, Pending)>),
    /// Another release was activated since this one was loaded.
    Outdated(Vec<Pending>),
}

/// All of `requests` name one corpus.
fn decide_together(engine: &Engine, caller: &Caller, requests: Vec<GateRequest>) -> Vec<Decision> {
    let named = requests.first().and_then(|first| first.corpus.as_deref());
    let source = engine.release_settings().source(named);
    let corpus = source.as_ref().ok().map(Source::corpus);
    let pending = |request| Pending::new(GateRequest { corpus: corpus.clone(), ..request }, caller);
    let all = Vec::from_iter(requests.into_iter().map(pending));
    let ids = Vec::from_iter(all.iter().map(|it| it.record.request_id.clone()));
    record_all(engine, caller, &source, all).unwrap_or_else(|error| {
        ids.into_iter().map(|id| Decision::unrecorded(id, error.clone())).collect()
    })
}

fn record_all(
    engine: &Engine,
    caller: &Caller,
    source: &Result<Source>,
    mut all: Vec<Pending>,
) -> Result<Vec<Decision>> {
    let (quota, mut outdated) = (quota::quota(engine, caller, None)?, None);
    loop {
        let held = source.as_ref().map_err(Error::clone);
        let held = held.and_then(|source| watch::hold(engine, source, outdated.as_ref()));
        outdated = held.as_ref().ok().cloned();
        let text_faults = |Pending { record, .. }: &Pending| match &held {
            Ok(held) => record.texts.faults(held.release.text_check(), &record.candidates),
            Err(_) => Vec::new(),
        };
        let (text_faults, by) = (Vec::from_iter(all.iter().map(text_faults)), caller.clone());
        // One transaction decides and appends, so the release and the lease cannot change between.
        let attempt = engine.journal().write(move |tx| -> Result<Attempt> {
            let confirm =
                |tx: &mut Tx<'_>| held.and_then(|held| Ok((held.confirm(tx, &by)?, held)));
            let held = match quota.charge(tx, confirm) {
                Ok((false, _)) => return Ok(Attempt::Outdated(all)),
                confirmed => confirmed.map(|(_, held)| held),
            };
            let recorded = all.into_iter().zip(text_faults).map(|(mut pending, faults)| {
                let id =
                    quota.charge_if_room(tx, |tx| pending.record_in(tx, &by, &held, &faults))?;
                Ok((id, pending))
            });
            let recorded = recorded.collect::<Result<_>>()?;
            Ok(Attempt::Recorded(tx.now(), recorded))
        });
        match attempt? {
            Attempt::Outdated(again) => all = again,
            Attempt::Recorded(at, recorded) => {
                let answer = |(id, Pending { record, fault })| match id {
                    Ok(id) => {
                        let decision = record.decision(id, at, fault, engine, outdated.as_deref());
                        engine.cache::<RecentPasses>().keep(id, record);
                        decision
                    }
                    Err(refusal) => Decision::unrecorded(record.request_id, refusal),
                };
                return Ok(recorded.into_iter().map(answer).collect());
            }
        }
    }
}

impl Pending {
    fn new(mut request: GateRequest, caller: &Caller) -> Self {
        let request_id = text::shorten(request.id(), limits::VALUE_BYTES).into_owned();
        let too_long = request.request_id.is_some_and(|id| id.len() > limits::VALUE_BYTES);
        let (candidates, mut fault) = match request.candidates {
            Err(error) => (Candidates::default(), Some(invalid_candidates(&error))),
            Ok(all) if too_long => {
                let reason = format!("the request id is over {} bytes", limits::VALUE_BYTES);
                (all, Some(Error::invalid("request_invalid", reason)))
            }
            Ok(none) if none.is_empty() => (none, Some(no_candidates())),
            Ok(all) => (all, None),
        };
        let extras = Texts::new(request.texts, &candidates)
            .and_then(|texts| Ok((texts, Screened::earlier(request.screened)?)));
        let (texts, screened) = extras.unwrap_or_else(|error| {
            fault.get_or_insert(error);
            Default::default()
        });
        let own_lease = match caller {
            Caller::Holder { lease_id } => Some(lease_id.clone()),
            _ => None,
        };
        let record = GateRecord {
            status: Status::Error,
            request_id,
            caller: caller.to_string(),
            lease_id: request.lease_id.or(own_lease),
            corpus: request.corpus,
            signature_file: None,
            release: None,
            fault: None,
            denied: Vec::new(),
            refused_texts: Vec::new(),
            screen: request.screen,
            screened,
            candidates,
            texts,
        };
        Self { record, fault }
    }

    fn record_in(
        &mut self,
        tx: &mut Tx<'_>,
        caller: &Caller,
        held: &Result<Arc<LoadedRelease>>,
        text_faults: &[Option<TextFault>],
    ) -> Result<EvidenceId> {
        let at = tx.now();
        if let Some(lease_id) = &self.record.lease_id
            && let Err(error) = lease::require_live(tx, caller, lease_id, at)
        {
            // Nobody may write into the timeline of a lease that is out of their reach.
            if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::NotFound) {
                self.record.lease_id = None;
            }
            self.fault.get_or_insert(error);
        }
        match held {
            Ok(held) => {
                self.record.release = Some(held.release.reference().clone());
                self.record.signature_file.clone_from(&held.signature_file);
                if self.fault.as_ref().is_none_or(|fault| *fault == no_candidates()) {
                    self.fault = self.record.judge(held.release.manifest(), text_faults, at);
                }
            }
            Err(error) => self.fault = Some(error.clone()),
        }
        if let Some(fault) = &self.fault {
            self.record.refuse(fault);
        }
        match tx.append(&self.record) {
            // Denials repeat their chunks' ids, so a request within its limit can outgrow a record.
            Err(error @ journal::Error::RecordTooLarge) => {
                let fault = Error::invalid("request_invalid", error).about("the request");
                let GateRecord { candidates, denied, texts, refused_texts, screened, .. } =
                    &mut self.record;
                (*candidates, *denied, *texts, *refused_texts, *screened) = Default::default();
                self.record.refuse(self.fault.insert(fault));
                Ok(tx.append(&self.record)?)
            }
            id => Ok(id?),
        }
    }
}

pub(super) fn invalid_candidates(error: &JsonError) -> Error {
    Error::invalid(super::record::CANDIDATE_INVALID, error).help(
        "each candidate has exactly chunk_id, source_id, source_content_sha256 and \
         context_release_id, as strings, and its own chunk_id",
    )
}

/// Decide on the complete set of candidates of one retrieval. Only a PASS may be assembled.
#[derive(Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Body<'a> {
    /// The caller's own name for the request. It may repeat.
    request_id: Option<&'a str>,
    /// Defaults to the server's own release.
    corpus: Option<&'a str>,
    /// The live lease whose timeline this decision belongs to.
    lease_id: Option<&'a str>,
    /// Each candidate's text, to check after a PASS; one that is refused makes the answer an ERROR.
    /// Without these, nothing can be assembled under a release that names an ingestion key.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    texts: &'a [ChunkText],
    /// What retrieval has left out as stale, for the record.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    screened: &'a [StoredChunk],
    /// Leave out stale candidates, record them, and judge the rest. Use only `admitted_chunk_ids`.
    #[serde(skip_serializing_if = "Option::is_none")]
    screen: Option<Screen>,
    /// Last, so that a fault in it leaves the members above readable.
    #[schemars(required, description = "Every chunk that was retrieved.")]
    candidates: Option<&'a Candidates>,
}

impl Wire for GateRequest {
    fn encode(&self) -> Result<Vec<u8>> {
        encode(&Body {
            request_id: self.request_id.as_deref(),
            corpus: self.corpus.as_deref(),
            lease_id: self.lease_id.as_deref(),
            texts: &self.texts,
            screened: &self.screened,
            screen: self.screen,
            candidates: self.candidates.as_ref().ok(),
        })
    }

    fn decode(body: &[u8]) -> Result<Self> {
        Ok(Self::parse(body))
    }
}

ambitgate_core::json_schema_by!(GateRequest, Body::json_schema);
