//! A session's connections to the servers whose requests are read. They are kept for reuse.

use std::error::Error as _;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::rt::Executor;
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::refusal::Refusal;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// A request's body as it streams, or one that had to be read whole.
pub(super) type Upload = Either<Incoming, Full<Bytes>>;
pub(super) type Connecting = BoxFuture<'static, Result<TokioIo<Link>, Refusal>>;

/// A server is offered HTTP/2 only for a client that speaks it, so each kind has its own.
#[derive(Default)]
pub(super) struct Pool([OnceLock<Client<Connector, Upload>>; 2]);

/// Opens a connection to an origin.
#[derive(Clone)]
pub(super) struct Connector(pub Arc<dyn Fn(Uri) -> Connecting + Send + Sync>);

impl Pool {
    /// `set_up` is called for the first request of each kind.
    pub async fn send<E>(
        &self,
        request: Request<Upload>,
        offers_http2: bool,
        set_up: impl FnOnce() -> (E, Connector),
    ) -> Result<Response<Incoming>, Refusal>
    where
        E: Executor<BoxFuture<'static, ()>> + Clone + Send + Sync + 'static,
    {
        let client = self.0[usize::from(offers_http2)].get_or_init(|| {
            let (executor, connector) = set_up();
            Client::builder(executor)
                .timer(TokioTimer::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .http1_preserve_header_case(true)
                .http1_title_case_headers(true)
                .build(connector)
        });
        client.request(request).await.map_err(|error| match error.source() {
            Some(cause) => cause.downcast_ref().cloned().unwrap_or(Refusal::no_answer(cause)),
            None => Refusal::no_answer(error),
        })
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Link>;
    type Error = Refusal;
    type Future = Connecting;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, origin: Uri) -> Self::Future {
        self.0(origin)
    }
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// An open connection.
pub(super) struct Link {
    pub stream: Box<dyn Stream>,
    pub is_http2: bool,
    /// Whether it leads to the upstream proxy, and not through it.
    pub at_upstream: bool,
    /// What must last until it closes.
    pub _kept: Box<dyn Send>,
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.at_upstream);
        if self.is_http2 { connected.negotiated_h2() } else { connected }
    }
}

impl AsyncRead for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
