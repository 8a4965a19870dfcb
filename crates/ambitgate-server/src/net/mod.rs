//! Sockets: listening, TLS, and the life of a connection.

mod connection;
mod connections;
mod listener;
mod tls;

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
