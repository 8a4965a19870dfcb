//! A model call on its way through: read before it is sent, and settled however it ends.

use std::borrow::Cow;

use ambitgate::check::http::{Admitted, CallEnd, Cost, ModelCall, Settlement};
use ambitgate::{Digest, EvidenceId};
use ambitgate_core::lease::meter::{Api, Endpoint, Meter, ModelRequest, UsageReader};
use ambitgate_core::text::quote;
use bytes::Bytes;
use http_body_util::{BodyExt as _, Either, Full};
use hyper::body::{Body as _, Incoming};
use hyper::http::{request, response};
use hyper::{Method, Request, header};
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::Route;
use crate::admit::Holder;
use crate::pool::Upload;
use crate::refusal::Refusal;
use crate::session::{Session, off_loop};

/// Above every provider's own limit on a request.
const MAX_BODY: usize = 128 << 20;
/// A larger body is parsed away from the event loop.
const MAX_PARSED_INLINE: usize = 64 << 10;

/// What a request to a metered host turns out to be.
pub(super) struct Reading {
    pub cost: Option<Cost>,
    pub body: Upload,
    pub model: Option<Unsent>,
    /// Why its cost cannot be counted.
    pub uncounted: Option<String>,
}

/// A model call that is not decided yet.
pub(super) struct Unsent {
    request: ModelRequest,
    body: Bytes,
}

impl Reading {
    pub fn free(body: Incoming) -> Self {
        Self { cost: None, body: Either::Left(body), model: None, uncounted: None }
    }

    fn unmetered(body: Upload, why: String) -> Self {
        Self { cost: Some(Cost::Unmetered), body, model: None, uncounted: Some(why) }
    }
}

/// The provider whose errors the client expects, if the host is metered.
pub(super) fn form(meter: Option<Meter>, head: &request::Parts) -> Option<Meter> {
    meter.map(|meter| match Endpoint::of("POST", head.uri.path()) {
        Endpoint::Model(api) => api.meter(),
        _ => meter,
    })
}

/// Only the body of a model call is read whole, since its model and its limits can be anywhere.
pub(super) async fn read(
    route: &Route,
    head: &request::Parts,
    body: Incoming,
) -> Result<Reading, Refusal> {
    let path = head.uri.path();
    let is_websocket = head.headers.contains_key(header::UPGRADE);
    if is_websocket && Endpoint::of("POST", path) == Endpoint::Model(Api::Responses) {
        return Err(Refusal::UseHttp);
    }
    // A header can tell some servers to take a GET with a body for a POST.
    let is_disguised = head.method != Method::POST && !body.is_end_stream();
    let api = match Endpoint::of(head.method.as_str(), path) {
        Endpoint::Model(api) if !is_websocket => api,
        Endpoint::Free if !is_websocket && !is_disguised => return Ok(Reading::free(body)),
        endpoint => {
            let why = match endpoint {
                _ if is_websocket => "it opens a WebSocket".into(),
                Endpoint::Free => format!("it is a {} with a body", head.method),
                _ => format!("{} {} is not a call that is metered", head.method, quote(path)),
            };
            return Ok(Reading::unmetered(Either::Left(body), why));
        }
    };
    let body = collect(&route.holder.session, body).await?;
    let (path, bytes) = (path.to_owned(), body.clone());
    let parse = move || ModelRequest::parse(api, &path, &bytes).map(|it| (it, Digest::of(&bytes)));
    let parsed = if body.len() > MAX_PARSED_INLINE { off_loop(parse).await? } else { parse() };
    let upload = Either::Right(Full::new(body.clone()));
    Ok(match parsed {
        Ok((request, request_sha256)) => Reading {
            cost: Some(Cost::Metered(ModelCall {
                estimate: request.estimate.clone(),
                request_sha256,
            })),
            body: upload,
            model: Some(Unsent { request: request.for_host(&route.target.host), body }),
            uncounted: None,
        },
        Err(why) => Reading::unmetered(upload, why),
    })
}

/// A body, with its share of the memory that one lease's bodies may take.
#[derive(derive_more::AsRef)]
struct Buffered(#[as_ref([u8])] Vec<u8>, OwnedSemaphorePermit);

async fn collect(session: &Session, mut body: Incoming) -> Result<Bytes, Refusal> {
    let room = |bytes: usize| {
        session.memory.clone().try_acquire_many_owned(bytes as u32).map_err(|_| Refusal::Busy)
    };
    let mut buffered = Buffered(Vec::new(), room(0)?);
    while buffered.0.len() as u64 + body.size_hint().lower() <= MAX_BODY as u64 {
        let Some(frame) = body.frame().await else { return Ok(Bytes::from_owner(buffered)) };
        let frame = frame.map_err(|_| Refusal::Malformed("the request ends within its body"))?;
        let data = frame.into_data().unwrap_or_default();
        buffered.1.merge(room(data.len())?);
        buffered.0.extend_from_slice(&data);
    }
    Err(Refusal::BodyTooLarge)
}

impl Unsent {
    /// The call, and the body that keeps it within what is held.
    pub fn start(self, holder: Holder, admitted: &Admitted) -> (Call, Upload) {
        let changed = admitted.hold.and_then(|hold| self.request.within(&hold, &self.body));
        let call = Call {
            record: Some(admitted.evidence),
            holder,
            request: self.request,
            connection: None,
            answer: Answer::Awaited,
            settled: None,
        };
        (call, Either::Right(Full::new(changed.map_or(self.body, Bytes::from))))
    }
}

/// A call that holds some of the budget. Dropping it settles it.
pub(super) struct Call {
    /// Taken when it is settled.
    record: Option<EvidenceId>,
    holder: Holder,
    request: ModelRequest,
    connection: Option<CaptureConnection>,
    answer: Answer,
    settled: Option<oneshot::Receiver<()>>,
}

enum Answer {
    Awaited,
    Error,
    Success(UsageReader),
}

impl Call {
    /// A call that never gets a connection has cost nothing.
    pub fn watch(&mut self, request: &mut Request<Upload>) {
        self.connection = Some(capture_connection(request));
    }

    pub fn answered(&mut self, head: &mut response::Parts) {
        if !head.status.is_success() {
            self.answer = Answer::Error;
            return self.settle();
        }
        let kind = head.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let is_stream =
            kind.is_some_and(|it| it.to_ascii_lowercase().starts_with("text/event-stream"));
        let reader = UsageReader::new(&self.request, is_stream);
        if reader.changes_answer() {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        self.answer = Answer::Success(reader);
    }

    /// Returns what to pass on. The settlement is queued before the client sees the last event,
    /// so its next call finds the budget as it really is.
    pub fn read(&mut self, bytes: Bytes, is_last: bool) -> Bytes {
        let Answer::Success(reader) = &mut self.answer else { return bytes };
        let mut passed = match reader.read(&bytes) {
            Cow::Borrowed(_) => bytes.clone(),
            Cow::Owned(changed) => changed.into(),
        };
        if is_last && let rest @ [_, ..] = &reader.finish()[..] {
            passed = [&passed, rest].concat().into();
        }
        if (is_last || reader.is_final()) && self.record.is_some() {
            self.queue_settlement();
            // The recorder's thread would take this core before the piece is written.
            let server = self.holder.server.clone();
            tokio::spawn(async move { server.recorder.flush() });
        }
        passed
    }

    /// Returns once the journal has had the settlement. If it failed, what was held stays charged.
    pub async fn finish(mut self) {
        self.settle();
        if let Some(settled) = self.settled.take() {
            let _ = settled.await;
        }
    }

    fn settle(&mut self) {
        self.queue_settlement();
        self.holder.server.recorder.flush();
    }

    fn queue_settlement(&mut self) {
        let Some(allowed_by) = self.record.take() else { return };
        let was_sent =
            self.connection.as_ref().is_some_and(|it| it.connection_metadata().is_some());
        let (end, usage) = match &self.answer {
            Answer::Success(reader) if reader.is_final() => (CallEnd::Complete, reader.usage()),
            Answer::Success(reader) => (CallEnd::Broken, reader.usage()),
            Answer::Awaited if was_sent => (CallEnd::Broken, None),
            Answer::Awaited | Answer::Error => (CallEnd::Failed, None),
        };
        let lease_id = self.holder.session.watch.lease_id;
        let settlement = Settlement { lease_id, allowed_by, end, usage };
        self.settled = Some(self.holder.server.recorder.settle(settlement));
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.settle();
    }
}
