//! One call of an operation: who is asking, their body, and the engine's answer.

use std::sync::Arc;

use ambitgate::api::{Caller, Operation as _};
use ambitgate::gate::{self, GateRequest};
use ambitgate::{Digest, Error, ErrorKind, Result};
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::batches::Batches;
use super::body::Body;
use super::routes::{Answer, Route};
use super::workers::panicked;
use super::{Api, Lane, for_strangers};
use crate::limits::SMALL_BODY;
use crate::net::Link;
use crate::telemetry::{Facts, Observation};
use crate::wire;

/// A request, apart from its body.
struct Call {
    api: Arc<Api>,
    route: Route,
    head: Parts,
    /// The digest of the `Authorization` header.
    credentials: Option<Digest>,
    link: Arc<Link>,
    observation: Observation,
}

/// Requests to the gate, by their credentials and their corpus.
pub(super) type GateBatches = Batches<(Digest, Option<String>), (GateRequest, Waiting)>;

/// A call in a batch. It runs to its end and keeps its place, even if the client leaves.
pub(super) struct Waiting {
    call: Arc<Call>,
    answer: oneshot::Sender<Response<Bytes>>,
    _place: OwnedSemaphorePermit,
}

impl Api {
    pub(super) async fn call(
        self: Arc<Self>,
        route: Route,
        request: Request<Incoming>,
        link: Arc<Link>,
    ) -> Response<Bytes> {
        let (head, body) = request.into_parts();
        let observation = Observation::start(
            route.name,
            &head.headers,
            self.settings.scheme(),
            self.settings.traces.clone(),
        );
        let credentials = head.headers.get(AUTHORIZATION).map(Digest::of);
        let call = Arc::new(Call { api: self, route, head, credentials, link, observation });
        call.serve(body).await.unwrap_or_else(|error| call.finish(None, Err(error)))
    }
}

impl Call {
    async fn serve(self: &Arc<Self>, body: Incoming) -> Result<Response<Bytes>> {
        let Api { workers, bodies, .. } = &*self.api;
        let known = self.credentials.and_then(|credentials| self.link.recognise(credentials));
        // A refusal is left to a fresh check, which tells a revoked token from one of another role.
        let caller = match known.filter(|caller| (self.route.admits)(caller).is_ok()) {
            Some(caller) => caller,
            None => {
                let call = self.clone();
                workers.run(Lane::Stranger, move || call.authenticate()).await??
            }
        };
        let body = match (self.route.admits)(&caller) {
            Ok(()) => bodies.read(body, caller.role()).await,
            Err(error) => Err(error),
        };
        let response = match body {
            Ok(body) => self.dispatch(body, Lane::Role(caller.role())).await,
            Err(error) => Err(error),
        };
        Ok(response.unwrap_or_else(|error| self.finish(Some(&caller), Err(error))))
    }

    async fn dispatch(self: &Arc<Self>, body: Body, lane: Lane) -> Result<Response<Bytes>> {
        let (Api { workers, gate_batches, .. }, call) = (&*self.api, self.clone());
        let Some((credentials, request)) = self.credentials.zip(self.quick_gate_request(&body))
        else {
            return workers.run(lane, move || call.run(body)).await;
        };
        let (_place, (answer, answered)) = (workers.place(lane).await?, oneshot::channel());
        let key = (credentials, request.corpus.clone());
        gate_batches.add(key, (request, Waiting { call, answer, _place }), run_gate_batch);
        answered.await.map_err(|_| panicked())
    }

    /// `None` for a request to the gate that would hold up a batch, and for any other call.
    fn quick_gate_request(&self, body: &Body) -> Option<GateRequest> {
        let is_small = (1..=SMALL_BODY).contains(&body.bytes.len());
        let request = (self.route.name == GateRequest::NAME && is_small)
            .then(|| GateRequest::parse(&body.bytes))?;
        request.texts.iter().all(|text| text.chunk_signature.is_none()).then_some(request)
    }

    /// The token is checked here whatever was checked before, so a revocation holds even for a
    /// call whose body was still arriving.
    fn run(&self, body: Body) -> Response<Bytes> {
        let Api { engine, backlog, .. } = &*self.api;
        match self.authenticate() {
            Ok(caller) => {
                let room = backlog.has_room(caller.role());
                self.answer(
                    &caller,
                    room.and_then(|()| (self.route.run)(engine, &caller, &body.bytes)),
                )
            }
            Err(error) => self.finish(None, Err(error)),
        }
    }

    fn answer(&self, caller: &Caller, answer: Result<Answer>) -> Response<Bytes> {
        self.finish(Some(caller), answer).map(|json| self.api.backlog.count(caller.role(), json))
    }

    fn authenticate(&self) -> Result<Caller> {
        let Api { engine, settings, lookups, .. } = &*self.api;
        let caller = match self.head.headers.get(AUTHORIZATION).zip(self.credentials) {
            Some((header, credentials)) => bearer(header).map(|token| {
                lookups.share(credentials, || ambitgate::token::authenticate(engine, token))
            }),
            None => settings.console.caller(&self.head.headers),
        };
        let caller = caller.unwrap_or_else(|| Err(no_token()));
        self.link.remember(self.credentials.zip(caller.as_ref().ok().cloned()));
        caller
    }

    fn finish(&self, caller: Option<&Caller>, answer: Result<Answer>) -> Response<Bytes> {
        let (response, facts) = match answer {
            Ok(Answer { outcome, json, facts }) => {
                let status = match facts.outage {
                    Some(_) => StatusCode::SERVICE_UNAVAILABLE,
                    None => wire::outcome_status(outcome),
                };
                let mut response = wire::response(status, wire::JSON, json);
                let outcome = HeaderValue::from_static(wire::outcome_name(outcome));
                response.headers_mut().insert(wire::OUTCOME, outcome);
                (response, facts)
            }
            Err(error) => {
                let facts = Facts::of_error(&error);
                let hide = caller.is_none() && error.code == "evidence_unavailable";
                (wire::refusal(&if hide { for_strangers(error) } else { error }), facts)
            }
        };
        self.observation.end(&self.api.metrics, caller, response.status(), &facts);
        response
    }
}

/// As [`Call::run`] for each. They have one token, which is checked after the last has arrived.
fn run_gate_batch(batch: Vec<(GateRequest, Waiting)>) {
    let (requests, calls): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
    let Some(first) = calls.first().map(|first| first.call.clone()) else { return };
    let caller = match first.authenticate() {
        Ok(caller) => caller,
        Err(error) => {
            return calls.into_iter().for_each(|waiting| {
                waiting.call.link.remember(None);
                waiting.end(|call| call.finish(None, Err(error.clone())));
            });
        }
    };
    let room = first.api.backlog.has_room(caller.role());
    let decided = room.and_then(|()| gate::decide_each(&first.api.engine, &caller, requests));
    for (at, waiting) in calls.into_iter().enumerate() {
        let decision = decided.as_ref().map(|all| &all[at]).map_err(Error::clone);
        waiting.end(|call| call.answer(&caller, decision.and_then(Answer::of::<GateRequest>)));
    }
}

impl Waiting {
    fn end(self, respond: impl FnOnce(&Call) -> Response<Bytes>) {
        let _ = self.answer.send(respond(&self.call));
    }
}

fn bearer(header: &HeaderValue) -> Option<&str> {
    let (scheme, token) = header.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn no_token() -> Error {
    Error::new(ErrorKind::Unauthenticated, "token_missing", "the call has no token")
        .help("set AMBITGATE_TOKEN, or send `Authorization: Bearer TOKEN`; see `token create`")
}
