//! A server that speaks streamable HTTP, with or without sessions.

use std::collections::HashMap;
use std::error::Error as _;
use std::fmt::Display;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ambitgate::{Error, Result};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use url::Url;

use super::bearer::{self, Bearer};
use super::events::Events;
use super::headers::Headers;
use super::{Endpoint, Link, Listener, Received, Stalled};
use crate::message::{Code, Fault, Id, Kind, MAX_MESSAGE_BYTES, Message};

const EVENT_STREAM: &str = "text/event-stream";
/// For connecting, and for a message that is only acknowledged.
const SHORT_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(1);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_QUEUE_LEN: usize = 4096;

pub(super) struct Http {
    worker: Mutex<Option<(mpsc::Sender<Message>, JoinHandle<()>)>>,
}

impl Http {
    pub fn start(endpoint: Endpoint, listener: Listener) -> Result<Self> {
        let bearer = endpoint.bearer.clone();
        let made = endpoint.into_client(SHORT_TIMEOUT);
        let (client, url) =
            made.map_err(|error| Error::unavailable("server_not_started", cause(error)))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::unavailable("server_not_started", error))?;
        let session =
            Arc::new(Session { client, url, bearer, listener, headers: Mutex::default() });
        let (queue, messages) = mpsc::channel(MAX_QUEUE_LEN);
        let thread = thread::spawn(move || {
            runtime.block_on(session.run(messages));
            runtime.shutdown_background();
        });
        Ok(Self { worker: Mutex::new(Some((queue, thread))) })
    }
}

impl Link for Http {
    fn send(&self, message: Message) -> Result<(), Stalled> {
        self.worker.lock().as_ref().ok_or(Stalled)?.0.try_send(message).map_err(|_| Stalled)
    }

    fn close(&self) {
        let worker = self.worker.lock().take();
        if let Some((queue, thread)) = worker {
            drop(queue);
            let _ = thread.join();
        }
    }
}

struct Session {
    client: Client,
    url: Url,
    bearer: Option<Arc<Bearer>>,
    listener: Listener,
    headers: Mutex<Headers>,
}

/// A request whose answer is being read.
struct Exchange {
    task: AbortHandle,
    is_stateless: bool,
}

impl Session {
    async fn run(self: Arc<Self>, mut messages: mpsc::Receiver<Message>) {
        let mut exchanges = HashMap::<Id, Exchange>::new();
        while let Some(message) = messages.recv().await {
            exchanges.retain(|_, exchange| !exchange.task.is_finished());
            if let Kind::Request(id) = &message.kind {
                let (id, is_stateless) = (id.clone(), message.version().is_some());
                let task = tokio::spawn(self.clone().ask(id.clone(), message)).abort_handle();
                exchanges.insert(id, Exchange { task, is_stateless });
                continue;
            }
            // Without sessions, closing a request's stream is what cancels it.
            let cancelled = message.cancels().map(|id| exchanges.remove(&id));
            cancelled.iter().flatten().for_each(|exchange| exchange.task.abort());
            if cancelled.is_some_and(|exchange| exchange.is_none_or(|it| it.is_stateless)) {
                continue;
            }
            // Waited for, since no request may overtake `notifications/initialized`.
            let timeout = if messages.is_closed() { CLOSING_TIMEOUT } else { SHORT_TIMEOUT };
            if self.send(self.post(&message).timeout(timeout)).await.is_err()
                && messages.is_closed()
            {
                break;
            }
            if message.method() == "notifications/initialized" {
                tokio::spawn(self.clone().listen());
            }
        }
        if self.headers.lock().has_session() {
            let _ = self.send(self.in_session(Method::DELETE).timeout(CLOSING_TIMEOUT)).await;
        }
    }

    async fn ask(self: Arc<Self>, id: Id, request: Message) {
        (self.listener)(match self.answer(&id, &request).await {
            Ok(answer) => Received::Message(self.learn(&request, answer)),
            Err(why) => Received::Failed(id, Fault::new(Code::Internal, why)),
        });
    }

    /// Notes what an answer means for the headers of later requests.
    fn learn(&self, request: &Message, answer: Message) -> Message {
        match (request.method(), answer.result()) {
            ("initialize", Some(result)) => self.headers.lock().agree_on_version(result),
            ("tools/list", Some(_)) if request.version().is_some() => {
                return answer.with_result(|result| {
                    let unusable = self.headers.lock().take_in_tools(result);
                    unusable.into_iter().for_each(|tool| (self.listener)(Received::Unusable(tool)));
                });
            }
            _ => {}
        }
        answer
    }

    async fn answer(&self, id: &Id, request: &Message) -> Result<Message, String> {
        let in_session = request.version().is_none() && self.headers.lock().has_session();
        let mut response = self.send(self.post(request)).await?;
        bearer::refusal(&response, self.bearer.as_deref()).map_or(Ok(()), Err)?;
        let status = response.status();
        if status == StatusCode::NOT_FOUND && in_session {
            (self.listener)(Received::Ended("the server has ended the session".into()));
        }
        if request.method() == "initialize" && status.is_success() {
            self.headers.lock().begin_session(response.headers());
        }
        if !is_stream(&response) {
            return match body(response).await.map(|body| answer_to(id, body)) {
                Ok(Ok(answer)) if status.is_success() || answer.error().is_some() => Ok(answer),
                Err(why) if status == StatusCode::OK => Err(why),
                _ if matches!(status.as_u16(), 404 | 405) && !in_session => Err(format!(
                    "the server answered {status}; --url needs the path of its streamable HTTP \
                     endpoint, which is often `/mcp`"
                )),
                _ => Err(format!("the server gave no answer, with HTTP status {status}")),
            };
        }
        let mut events = Events::default();
        loop {
            if let Some(answer) = self.relay(response, &mut events, Some(id)).await? {
                return Ok(answer);
            }
            let cut = || "the server closed the stream before its answer".to_owned();
            if events.last_id.is_none() || request.version().is_some() {
                return Err(cut());
            }
            response = self.resume(&mut events).await.ok_or_else(cut)?;
        }
    }

    /// Relays what the server says outside any request, for as long as it offers a stream.
    async fn listen(self: Arc<Self>) {
        let mut events = Events::default();
        let mut stream = self.stream(&events).await;
        while let Some(response) = stream
            && self.relay(response, &mut events, None).await.is_ok()
        {
            stream = self.resume(&mut events).await;
        }
    }

    /// Relays a stream's messages, until it ends or answers `awaited`.
    async fn relay(
        &self,
        mut response: Response,
        events: &mut Events,
        awaited: Option<&Id>,
    ) -> Result<Option<Message>, String> {
        while let Ok(Some(piece)) = response.chunk().await {
            for data in events.read(&piece).map_err(|_| too_large())? {
                let other = match (parse(data), awaited) {
                    (Ok(message), Some(id)) => match answer_to(id, message) {
                        Ok(answer) => return Ok(Some(answer)),
                        Err(other) => *other,
                    },
                    (Ok(message), None) => message,
                    (Err(why), Some(_)) => return Err(why),
                    (Err(_), None) => continue,
                };
                (self.listener)(Received::Message(other));
            }
        }
        Ok(None)
    }

    async fn resume(&self, events: &mut Events) -> Option<Response> {
        events.restart();
        let pause = events.retry.unwrap_or(Duration::from_secs(1));
        tokio::time::sleep(pause.max(Duration::from_millis(10))).await;
        self.stream(events).await
    }

    async fn stream(&self, events: &Events) -> Option<Response> {
        let mut request = self.in_session(Method::GET).header(ACCEPT, EVENT_STREAM);
        if let Some(id) = &events.last_id {
            request = request.header("last-event-id", &id[..]);
        }
        self.send(request).await.ok().filter(is_stream)
    }

    /// A server has done nothing with a request that it answers with 401, so that is sent once more
    /// if there is a new token.
    async fn send(&self, request: RequestBuilder) -> Result<Response, String> {
        let Some((bearer, first)) =
            self.bearer.clone().and_then(|it| Some((it, request.try_clone()?)))
        else {
            return request.send().await.map_err(unreachable);
        };
        let token = bearer.header();
        let response = first.header(AUTHORIZATION, &token).send().await.map_err(unreachable)?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewal = tokio::task::spawn_blocking(move || bearer.renew(&token));
        let failed = |why: &dyn Display| {
            format!("the server refused the token, and renewing it failed: {why}")
        };
        let renewed =
            tokio::time::timeout(RENEWAL_TIMEOUT, renewal).await.map_err(|it| failed(&it))?;
        match renewed.map_err(|it| failed(&it))?.map_err(|it| failed(&it))? {
            Some(token) => request.header(AUTHORIZATION, token).send().await.map_err(unreachable),
            None => Ok(response),
        }
    }

    fn post(&self, message: &Message) -> RequestBuilder {
        let request = self.client.post(self.url.clone()).headers(self.headers.lock().of(message));
        let request = request.header(ACCEPT, "application/json, text/event-stream");
        request.header(CONTENT_TYPE, "application/json").body(message.line().to_owned())
    }

    fn in_session(&self, method: Method) -> RequestBuilder {
        self.client.request(method, self.url.clone()).headers(self.headers.lock().session())
    }
}

/// An error that names no request answers the one that it came back on.
fn answer_to(id: &Id, message: Message) -> Result<Message, Box<Message>> {
    match (&message.kind, message.error()) {
        (Kind::Response(Some(answered)), _) if answered == id => Ok(message),
        (Kind::Response(_), Some(error)) => Ok(Message::failure(Some(id.clone()), error)),
        _ => Err(Box::new(message)),
    }
}

fn is_stream(response: &Response) -> bool {
    let media_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    response.status().is_success()
        && media_type.is_some_and(|it| it.to_ascii_lowercase().starts_with(EVENT_STREAM))
}

async fn body(mut response: Response) -> Result<Message, String> {
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(unreachable)? {
        if body.len() + piece.len() > MAX_MESSAGE_BYTES {
            return Err(too_large());
        }
        body.extend(piece);
    }
    parse(body)
}

fn parse(bytes: Vec<u8>) -> Result<Message, String> {
    Message::parse(bytes).map_err(|it| format!("the server's answer is invalid: {}", it.fault))
}

fn too_large() -> String {
    format!("the server's answer is larger than {} MiB", MAX_MESSAGE_BYTES >> 20)
}

fn unreachable(error: reqwest::Error) -> String {
    let cause = cause(error);
    let remedy = match cause.contains("UnknownIssuer") {
        true => "; to trust its CA, start the gateway with SSL_CERT_FILE naming that PEM file",
        false => "",
    };
    format!("the connection to the server failed: {cause}{remedy}")
}

/// The innermost error, which is the one that says what happened.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(error.source(), |&error| error.source()).last();
    innermost.unwrap_or(&error).to_string()
}
