//! A request to the gate, from its bytes to its recorded decision.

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
    fn run(mut self, engine: &Engine, caller: &Caller) -> Result<Decision> {
        let request_id = text::shorten(self.id(), limits::VALUE_BYTES).into_owned();
        let decided = decide(engine, Pending::new(self, request_id.clone(), caller));
        Ok(decided.unwrap_or_else(|error| Decision::unrecorded(request_id, error)))
    }

    fn outcome(decision: &Decision) -> Outcome {
        decision.status().into()
    }
}

/// A request on its way to the journal.
struct Pending {
    record: GateRecord,
    caller: Caller,
    /// What is wrong with the request itself. A fault of the release is reported before it.
    fault: Option<Error>,
}

enum Attempt {
    Recorded {
        id: EvidenceId,
        at: Time,
        pending: Pending,
    },
    /// Another release was activated since this one was loaded.
    Outdated(Pending),
}

fn decide(engine: &Engine, mut pending: Pending) -> Result<Decision> {
    let source = engine.release_settings().source(pending.record.corpus.take().as_deref());
    pending.record.corpus = source.as_ref().ok().map(|source| source.corpus());
    let mut outdated = None;
    loop {
        let held = source.as_ref().map_err(Error::clone);
        let held = held.and_then(|source| watch::hold(engine, source, outdated.as_ref()));
        outdated = held.as_ref().ok().cloned();
        let GateRecord { texts, candidates, .. } = &pending.record;
        let faults = held.as_ref().map(|it| texts.faults(it.release.text_check(), candidates));
        let faults = faults.unwrap_or_default();
        let caller = pending.caller.clone();
        match quota::write_for(engine, &caller, None, move |tx| {
            pending.record_in(tx, held, &faults)
        })? {
            Attempt::Outdated(again) => pending = again,
            Attempt::Recorded { id, at, pending } => {
                let held = outdated.as_deref();
                let decision = pending.record.decision(id, at, pending.fault, engine, held);
                engine.cache::<RecentPasses>().keep(id, pending.record);
                return Ok(decision);
            }
        }
    }
}

impl Pending {
    fn new(request: GateRequest, request_id: String, caller: &Caller) -> Self {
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
        Self { record, caller: caller.clone(), fault }
    }

    /// Decides and appends in one transaction, so the release and the lease cannot change between.
    fn record_in(
        mut self,
        tx: &mut Tx<'_>,
        held: Result<Arc<LoadedRelease>>,
        text_faults: &[Option<TextFault>],
    ) -> Result<Attempt> {
        let at = tx.now();
        let held = match held.and_then(|held| Ok((held.confirm(tx, &self.caller)?, held))) {
            Ok((false, _)) => return Ok(Attempt::Outdated(self)),
            Ok((true, held)) => Ok(held),
            Err(error) => Err(error),
        };
        if let Some(lease_id) = &self.record.lease_id
            && let Err(error) = lease::require_live(tx, &self.caller, lease_id, at)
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
            Err(error) => self.fault = Some(error),
        }
        if let Some(fault) = &self.fault {
            self.record.refuse(fault);
        }
        let id = match tx.append(&self.record) {
            // Denials repeat their chunks' ids, so a request within its limit can outgrow a record.
            Err(error @ journal::Error::RecordTooLarge) => {
                let fault = Error::invalid("request_invalid", error).about("the request");
                let GateRecord { candidates, denied, texts, refused_texts, screened, .. } =
                    &mut self.record;
                (*candidates, *denied, *texts, *refused_texts, *screened) = Default::default();
                self.record.refuse(self.fault.insert(fault));
                tx.append(&self.record)?
            }
            id => id?,
        };
        Ok(Attempt::Recorded { id, at, pending: self })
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
