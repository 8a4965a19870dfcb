//! One connection, and the deadlines that keep a slow peer from holding it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ambitgate::Digest;
use ambitgate::api::Caller;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{self, AsyncWriteExt as _};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;

use super::Service;
use super::Stream;
use crate::limits::{HEAD_BYTES, transfer_time};
use crate::{Limits, wire};

/// How long a peer that is still sending gets to notice its answer.
const LINGER: Duration = Duration::from_secs(2);

/// What is known about a connection between its requests.
pub(crate) struct Link {
    state: Mutex<State>,
    evicted: Notify,
    wait_limit: Duration,
    idle: Duration,
}

struct State {
    /// When the next request's head is due. `None` while a request is being served.
    due: Option<Instant>,
    /// The last credentials that were good, and whose they were.
    known: Option<(Digest, Caller)>,
    evicted: bool,
}

impl Link {
    pub fn new(limits: &Limits) -> Self {
        let state =
            State { due: Some(Instant::now() + limits.wait_limit), known: None, evicted: false };
        let Limits { wait_limit, idle, .. } = *limits;
        Self { state: Mutex::new(state), evicted: Notify::new(), wait_limit, idle }
    }

    /// Who had these credentials earlier. That is reason to read a body, never to run a call.
    pub fn recognise(&self, credentials: Digest) -> Option<Caller> {
        let state = self.state.lock();
        state.known.as_ref().filter(|known| known.0 == credentials).map(|known| known.1.clone())
    }

    pub fn remember(&self, known: Option<(Digest, Caller)>) {
        self.state.lock().known = known;
    }

    /// Tells the connection to close, unless it has shown a token or is being served.
    pub fn evict_if_idle_stranger(&self) -> bool {
        let mut state = self.state.lock();
        state.evicted = state.due.is_some() && state.known.is_none();
        if state.evicted {
            self.evicted.notify_one();
        }
        state.evicted
    }

    pub fn is_evicted(&self) -> bool {
        self.state.lock().evicted
    }

    /// False if the connection is already being closed, so that the request could not be answered.
    fn begin_request(&self) -> bool {
        let mut state = self.state.lock();
        state.due = None;
        !state.evicted
    }

    fn answered(&self, bytes: usize) {
        let mut state = self.state.lock();
        let wait = if state.known.is_some() { self.idle } else { self.wait_limit };
        state.due = Some(Instant::now() + wait + transfer_time(bytes));
    }

    /// Ends when the peer has neither taken its last answer nor sent another request in time.
    /// It looks now and then, so that a request sets no timer.
    async fn overdue(&self) {
        loop {
            let (now, due) = (Instant::now(), self.state.lock().due);
            let next_look = now + self.wait_limit;
            match due {
                Some(due) if due <= now => return,
                _ => sleep_until(due.map_or(next_look, |due| due.min(next_look))).await,
            }
        }
    }
}

/// Gives the stream back if the connection was evicted, for its peer to be told.
pub(super) async fn serve(
    mut stream: Box<dyn Stream>,
    tls: Option<TlsAcceptor>,
    api: &Arc<impl Service>,
    link: &Arc<Link>,
    mut stopping: watch::Receiver<bool>,
) -> Option<Box<dyn Stream>> {
    let mut stopping = pin!(async move { drop(stopping.wait_for(|stopping| *stopping).await) });
    let (mut overdue, mut evicted) = (pin!(link.overdue()), pin!(link.evicted.notified()));
    if let Some(tls) = tls {
        stream = tokio::select! {
            secured = tls.accept(stream) => Box::new(secured.ok()?),
            () = &mut overdue => return None,
            () = &mut evicted => return None,
            () = &mut stopping => return None,
        };
    }
    let service = service_fn(|request| {
        let welcome = link.begin_request();
        Box::pin(async move {
            if !welcome {
                return Err(wire::overloaded("connections"));
            }
            let response = api.respond(request, link).await;
            link.answered(response.body().len());
            Ok(response.map(Full::new))
        })
    });
    let mut connection = http1::Builder::new()
        .max_header_size(HEAD_BYTES)
        .max_buf_size(HEAD_BYTES)
        // Otherwise an answer may be copied into a buffer that no limit counts.
        .writev(true)
        .serve_connection(TokioIo::new(stream), service);
    let mut stopped = false;
    let timed_out = loop {
        tokio::select! {
            biased;
            _ = poll_fn(|context| connection.poll_without_shutdown(context)) => break false,
            () = &mut overdue => break true,
            () = &mut evicted => break false,
            () = &mut stopping, if !stopped => {
                stopped = true;
                std::pin::Pin::new(&mut connection).graceful_shutdown();
            }
        }
    };
    let http1::Parts { io, read_buf, .. } = connection.into_parts();
    if link.is_evicted() {
        return Some(io.into_inner());
    }
    if timed_out && !read_buf.is_empty() {
        part(io.into_inner(), &wire::parting_refusal(&wire::too_slow())).await;
    } else if !stopped {
        part(io.into_inner(), &[]).await;
    }
    None
}

/// Closing on unread input resets the connection, and the peer would lose its refusal. So this
/// discards input for a moment.
pub(super) async fn part(mut stream: Box<dyn Stream>, last_words: &[u8]) {
    let _ = timeout(LINGER, async {
        stream.write_all(last_words).await?;
        stream.shutdown().await?;
        io::copy(&mut stream, &mut io::sink()).await
    })
    .await;
}
