//! Sockets: listening, TLS, and the life of a connection.

mod connection;
mod connections;
mod listener;
mod tls;

use std::sync::Arc;

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::{Request, Response};

use crate::Limits;
pub(crate) use connection::Link;
pub(crate) use connections::Connections;
pub use listener::Address;
pub(crate) use listener::Listener;
pub(crate) use tls::Tls;
pub use tls::TlsFiles;
use tokio::io::{AsyncRead, AsyncWrite};

/// A TCP or unix connection, with or without TLS.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What answers the requests on a connection.
pub(crate) trait Service: Send + Sync + 'static {
    fn limits(&self) -> &Limits;

    fn note_refused_connection(&self);

    fn respond(
        self: &Arc<Self>,
        request: Request<Incoming>,
        link: &Arc<Link>,
    ) -> impl Future<Output = Response<Bytes>> + Send;
}
