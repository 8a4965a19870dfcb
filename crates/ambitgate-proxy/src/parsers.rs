//! The proxy's parsers without its sockets, for fuzzing.

use std::fmt::Debug;

use tokio::io::AsyncRead;

use super::head::{self, Opening};
use super::sniff::{self, Sniffer, Traffic};
use super::socks;

/// The target and the token of a CONNECT.
pub async fn connect(mut client: impl AsyncRead + Unpin) -> Option<(String, Option<String>)> {
    match head::read(&mut client, &mut Vec::new()).await.ok()? {
        Opening::Connect { target, token } => Some((target, token)),
        Opening::Socks | Opening::Plain => None,
    }
}

/// The target of a SOCKS5 request.
pub async fn socks_target(mut client: impl AsyncRead + Unpin) -> Option<String> {
    socks::target(&mut client).await.ok()
}

/// The server name in a ClientHello.
pub async fn server_name(mut client: impl AsyncRead + Unpin) -> Option<String> {
    sniff::server_name(&mut client, &mut Vec::new()).await.ok()?
}

/// What a tunnel is taken to carry, if its first `cut` bytes come before the rest.
pub fn traffic(bytes: &[u8], cut: usize) -> impl Debug + PartialEq + use<> {
    let mut sniffer = Sniffer::default();
    match sniffer.classify(&bytes[..cut]) {
        Traffic::Undecided { .. } => sniffer.classify(bytes),
        decided => decided,
    }
}
