//! The head of the first HTTP message on a connection.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt as _};

use super::headers;
use super::refusal::Refusal;

pub(super) const MAX_BYTES: usize = 64 << 10;
pub(super) const MAX_FIELDS: usize = 100;
pub(super) const ESTABLISHED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";

/// How a client begins.
pub(super) enum Opening {
    Socks,
    Connect { target: String, token: Option<String> },
    Plain,
}

/// Reads a request's head. That of a CONNECT is taken out of `received`; any other is left in.
pub(super) async fn read(
    client: &mut (impl AsyncRead + Unpin),
    received: &mut Vec<u8>,
) -> Result<Opening, Refusal> {
    loop {
        if let Some((length, opening)) = parse(received)? {
            received.drain(..length);
            return Ok(opening);
        }
        read_line(client, received).await.map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => Refusal::TooLarge,
            _ => Refusal::Malformed("the request ends in the middle of its head"),
        })?;
    }
}

/// Reads until another line ends, so that a head sent byte by byte is not parsed for each byte.
pub(super) async fn read_line(
    stream: &mut (impl AsyncRead + Unpin),
    received: &mut Vec<u8>,
) -> io::Result<()> {
    loop {
        let start = received.len();
        if start >= MAX_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        received.reserve(1024);
        if stream.take((MAX_BYTES - start) as u64).read_buf(received).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if received[start..].contains(&b'\n') {
            return Ok(());
        }
    }
}

/// The opening and how many bytes it uses up, once the head is whole.
fn parse(received: &[u8]) -> Result<Option<(usize, Opening)>, Refusal> {
    if received.starts_with(b"\r\n\r\n") || received.starts_with(b"\n\n") {
        return Err(Refusal::Malformed("the request is empty"));
    }
    let mut fields = [httparse::EMPTY_HEADER; MAX_FIELDS];
    let mut request = httparse::Request::new(&mut fields);
    let length = match request.parse(received) {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(httparse::Status::Partial) => return Ok(None),
        Err(httparse::Error::TooManyHeaders) => return Err(Refusal::TooLarge),
        Err(_) => return Err(Refusal::Malformed("this is not an HTTP/1 or SOCKS5 request")),
    };
    if request.method != Some("CONNECT") {
        return Ok(Some((0, Opening::Plain)));
    }
    let mut fields = request.headers.iter();
    let credential = fields.find(|field| field.name.eq_ignore_ascii_case("proxy-authorization"));
    let token = credential.and_then(|field| headers::token(field.value));
    let target = request.path.unwrap_or_default().to_owned();
    Ok(Some((length, Opening::Connect { target, token })))
}
