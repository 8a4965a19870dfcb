//! What every HTTP connection of a client's starts from.

use std::io::Cursor;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::TokioTimer;
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWrite};
use tokio::net::TcpStream;

use super::head;

/// How long a kept-alive connection may take to send its next request.
const IDLE: Duration = Duration::from_secs(60);

pub(super) fn http1_server() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(4 * head::MAX_BYTES)
        .max_header_size(head::MAX_BYTES)
        .preserve_header_case(true)
        .title_case_headers(true)
        .auto_date_header(false);
    builder
}

/// The client's connection, with what was already read from it put back in front.
pub(super) fn resumed(
    client: TcpStream,
    received: Vec<u8>,
) -> impl AsyncRead + AsyncWrite + Unpin + Send + 'static {
    let (from, to) = client.into_split();
    tokio::io::join(Cursor::new(received).chain(from), to)
}
