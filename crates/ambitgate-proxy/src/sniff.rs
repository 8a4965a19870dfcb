//! What a client's first bytes in a tunnel are, and which host they name.

use std::io;

use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt as _};

use super::head;

/// The record types of TLS. A server may skip other records to get to a ClientHello.
const TLS_RECORDS: std::ops::RangeInclusive<u8> = 20..=24;
/// A fatal `access_denied` alert.
pub(super) const TLS_ACCESS_DENIED: &[u8] = &[21, 3, 3, 0, 2, 2, 49];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Traffic {
    Tls,
    Http,
    /// A protocol that names no host, as far as is known.
    Opaque,
    /// Text whose first line has not ended. `spaced` says that a word of it has.
    Undecided {
        spaced: bool,
    },
}

/// Reads a stream's start, each byte once. It takes for HTTP all that a lenient server might.
#[derive(Default)]
pub(super) struct Sniffer {
    seen: usize,
    started: bool,
    spaced: bool,
    /// The last five bytes, in upper case.
    recent: [u8; 5],
}

impl Sniffer {
    /// `received` is all that the client has sent so far.
    pub fn classify(&mut self, received: &[u8]) -> Traffic {
        if received.first().is_some_and(|first| TLS_RECORDS.contains(first)) {
            return Traffic::Tls;
        }
        for &byte in &received[self.seen..] {
            self.recent.rotate_left(1);
            self.recent[4] = byte.to_ascii_uppercase();
            match byte {
                _ if self.spaced && &self.recent == b"HTTP/" => return Traffic::Http,
                b'\n' if self.started => return Traffic::Opaque,
                b' ' | b'\t' | b'\n' | b'\x0b' | b'\x0c' | b'\r' => self.spaced = self.started,
                // A method is printable ASCII. What follows it can be anything.
                _ if !self.spaced && !byte.is_ascii_graphic() => return Traffic::Opaque,
                _ => self.started = true,
            }
        }
        self.seen = received.len();
        match (self.seen >= head::MAX_BYTES, self.spaced || !self.started) {
            (false, _) => Traffic::Undecided { spaced: self.spaced },
            (true, true) => Traffic::Http,
            (true, false) => Traffic::Opaque,
        }
    }
}

/// Reads a whole ClientHello into `received`, and returns the server name in it.
///
/// The acceptor refuses a handshake message of more than 64 KiB.
pub(super) async fn server_name(
    client: &mut (impl AsyncRead + Unpin),
    received: &mut Vec<u8>,
) -> io::Result<Option<String>> {
    let (mut acceptor, mut given) = (Acceptor::default(), 0);
    loop {
        if given == received.len() {
            received.reserve(2048);
            if given > 2 * head::MAX_BYTES || client.read_buf(received).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        given += acceptor.read_tls(&mut &received[given..])?;
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
            return Ok(accepted.client_hello().server_name().map(String::from));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_is_the_same_however_the_bytes_are_split() {
        let cases: [(&[u8], Traffic); 9] = [
            (b"GET / HTTP/1.1\r\n", Traffic::Http),
            (b"\r\n\r\nget \t/\x01  http/1.0\n", Traffic::Http),
            (b"PRI * HTTP/2.0\r\n", Traffic::Http),
            (b"\x16\x03\x01", Traffic::Tls),
            (b"\x15\x03\x01", Traffic::Tls),
            (b"SSH-2.0-OpenSSH_9.2 Debian\r\nGET / HTTP/1.1", Traffic::Opaque),
            (b"\0\0\0\x08\x04\xd2\x16\x2f", Traffic::Opaque),
            (b"ping", Traffic::Undecided { spaced: false }),
            (b"GET /long", Traffic::Undecided { spaced: true }),
        ];
        for (bytes, expected) in cases {
            assert_eq!(Sniffer::default().classify(bytes), expected, "{bytes:?}");
            let mut sniffer = Sniffer::default();
            let mut steps = (1..=bytes.len()).map(|end| sniffer.classify(&bytes[..end]));
            let decided = steps.find(|step| !matches!(step, Traffic::Undecided { .. }));
            assert_eq!(decided.unwrap_or_else(|| sniffer.classify(bytes)), expected, "{bytes:?}");
        }
    }

    #[test]
    fn a_line_without_end_is_http_only_if_it_could_be() {
        let classify = |start: &[u8], filler| {
            Sniffer::default().classify(&[start, &[filler; head::MAX_BYTES]].concat())
        };
        assert_eq!(classify(b"", b'x'), Traffic::Opaque);
        assert_eq!(classify(b"GET /", b'x'), Traffic::Http);
        assert_eq!(classify(b"", b'\n'), Traffic::Http);
    }
}
