//! A session's connections to the servers whose requests are read. They are kept for reuse.

use std::error::Error as _;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use ambitgate::lease::Target;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::Upload;
use crate::admit::{Holder, Opened, Server};
use crate::refusal::Refusal;
use crate::session::Session;
use crate::upstream::Purpose;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const TLS_TIMEOUT: Duration = Duration::from_secs(15);

/// A server is offered HTTP/2 only for a client that speaks it, so each kind has its own.
#[derive(Default)]
pub(crate) struct Pool([OnceLock<Client<Connector, Upload>>; 2]);

impl Pool {
    /// A new connection is decided and recorded as any other.
    pub(super) async fn send(
        &self,
        holder: &Holder,
        request: Request<Upload>,
        offers_http2: bool,
    ) -> Result<Response<Incoming>, Refusal> {
        let client = self.0[usize::from(offers_http2)].get_or_init(|| {
            let (server, session) =
                (Arc::downgrade(&holder.server), Arc::downgrade(&holder.session));
            Client::builder(holder.session.spawner())
                .timer(TokioTimer::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .http1_preserve_header_case(true)
                .http1_title_case_headers(true)
                .build(Connector { server, session, offers_http2 })
        });
        client.request(request).await.map_err(|error| match error.source() {
            Some(cause) => cause.downcast_ref().cloned().unwrap_or(Refusal::no_answer(cause)),
            None => Refusal::no_answer(error),
        })
    }
}

/// The session owns the pool, so this must not own the session.
#[derive(Clone)]
struct Connector {
    server: Weak<Server>,
    session: Weak<Session>,
    offers_http2: bool,
}

impl Connector {
    async fn connect(self, origin: Uri) -> Result<TokioIo<Link>, Refusal> {
        let gone = || Refusal::no_answer("the proxy is stopping");
        let (server, session) =
            self.server.upgrade().zip(self.session.upgrade()).ok_or_else(gone)?;
        let is_tls = origin.scheme_str() == Some("https");
        let (port, purpose) =
            if is_tls { (443, Purpose::Tunnel) } else { (80, Purpose::PlainHttp) };
        let holder = Holder { server, session };
        let authority = origin.authority().map_or("", |authority| authority.as_str());
        let target = holder.judge_name(authority, Some(port)).await?;
        let Opened { target, stream, at_upstream, place, .. } =
            holder.open(target, purpose).await?;
        let (stream, is_http2): (Box<dyn Stream>, _) = if is_tls {
            let config = holder.interception(&target.host)?.client(self.offers_http2);
            let stream = verified(config.into(), &target, stream).await?;
            let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            (Box::new(stream), is_http2)
        } else {
            (Box::new(stream), false)
        };
        Ok(TokioIo::new(Link {
            stream,
            is_http2,
            at_upstream,
            _session: holder.session,
            _place: place,
        }))
    }
}

async fn verified<S: Stream>(
    connector: TlsConnector,
    target: &Target,
    stream: S,
) -> Result<tokio_rustls::client::TlsStream<S>, Refusal> {
    let connecting = async {
        let name =
            ServerName::try_from(target.host.as_str().to_owned()).map_err(io::Error::other)?;
        timeout(TLS_TIMEOUT, connector.connect(name, stream)).await?
    };
    connecting.await.map_err(|error| Refusal::Unreachable(format!("TLS with {target}: {error}")))
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Link>;
    type Error = Refusal;
    type Future = BoxFuture<'static, Result<Self::Response, Refusal>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, origin: Uri) -> Self::Future {
        Box::pin(self.clone().connect(origin))
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// An open connection. It keeps its session, and so the watch on its lease, until it closes.
struct Link {
    stream: Box<dyn Stream>,
    is_http2: bool,
    at_upstream: bool,
    _session: Arc<Session>,
    _place: OwnedSemaphorePermit,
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
