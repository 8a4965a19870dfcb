//! An open tunnel: what the client sends first must name the host that was allowed.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

use super::admit::Opened;
use super::refusal::Refusal;
use super::sniff::{self, Sniffer, Traffic};
use super::{forward, headers, relay};

/// How long the start of what may be an HTTP request is held back for the rest of its line.
const LINE_WAIT: Duration = Duration::from_millis(250);
/// A fatal `access_denied` alert.
const TLS_ACCESS_DENIED: &[u8] = &[21, 3, 3, 0, 2, 2, 49];

/// Tells the client that it is `established`, and carries bytes until either end or the lease ends.
pub(super) async fn serve(
    opened: Opened,
    mut client: TcpStream,
    established: &[u8],
    received: Vec<u8>,
) {
    let session = opened.holder.session.clone();
    let carry = async {
        client.write_all(established).await?;
        Tunnel { opened, client, received, passed: 0 }.carry().await
    };
    tokio::select! {
        biased;
        () = session.ended() => {}
        _ = carry => {}
    }
}

struct Tunnel {
    opened: Opened,
    client: TcpStream,
    /// The client's first bytes, and how many of them the server has been sent.
    received: Vec<u8>,
    passed: usize,
}

impl Tunnel {
    async fn carry(mut self) -> io::Result<()> {
        let holder = self.opened.holder.clone();
        let final_reply = match self.sniff().await? {
            Traffic::Http if self.passed == 0 => {
                forward::serve_tunnel(self.opened, self.client, self.received).await;
                return Ok(());
            }
            Traffic::Http => {
                holder.deny_malformed().await;
                Refusal::Malformed("a request's first line must arrive whole").to_http()
            }
            Traffic::Tls if !self.names_the_target().await => TLS_ACCESS_DENIED.into(),
            _ => {
                self.pass_on().await?;
                let Self { mut opened, mut client, .. } = self;
                return relay::both_ways(&holder.server.pipes, &mut client, &mut opened.stream)
                    .await;
            }
        };
        drop(self.opened);
        holder.server.handshakes.close_with(self.client, &final_reply).await;
        Ok(())
    }

    /// Waits until the client's protocol shows, while the server's bytes flow freely.
    ///
    /// A protocol without lines may wait for an answer to a few letters, so those are passed on.
    /// They cannot be a whole request, and nothing follows them if they turn out to begin one.
    async fn sniff(&mut self) -> io::Result<Traffic> {
        let (mut sniffer, mut answer) =
            (Sniffer::default(), std::mem::take(&mut self.opened.early));
        loop {
            self.client.write_all(&answer).await?;
            answer.clear();
            let spaced = match sniffer.classify(&self.received) {
                Traffic::Undecided { spaced } => spaced,
                decided => return Ok(decided),
            };
            if !spaced {
                self.pass_on().await?;
            }
            self.received.reserve(relay::BUFFER);
            answer.reserve(relay::BUFFER);
            let holding = self.passed < self.received.len();
            tokio::select! {
                read = self.client.read_buf(&mut self.received) => if read? == 0 {
                    return Ok(Traffic::Opaque);
                },
                read = self.opened.stream.read_buf(&mut answer) => if read? == 0 {
                    // A server that has stopped answering may still listen.
                    self.client.shutdown().await?;
                    return self.sniff_client_alone(sniffer).await;
                },
                () = tokio::time::sleep(LINE_WAIT), if holding => self.pass_on().await?,
            }
        }
    }

    async fn sniff_client_alone(&mut self, mut sniffer: Sniffer) -> io::Result<Traffic> {
        while self.client.read_buf(&mut self.received).await? > 0 {
            match sniffer.classify(&self.received) {
                Traffic::Undecided { .. } => {}
                decided => return Ok(decided),
            }
        }
        Ok(Traffic::Opaque)
    }

    /// Reads the ClientHello, and records a denial unless it is for the target or for no name.
    async fn names_the_target(&mut self) -> bool {
        let Opened { holder, target, .. } = &self.opened;
        let hello = sniff::server_name(&mut self.client, &mut self.received);
        let Ok(Ok(name)) = holder.server.handshakes.wait(hello).await else {
            holder.deny_malformed().await;
            return false;
        };
        let Some(other) = name.and_then(|name| headers::other_than(target, name.as_bytes())) else {
            return true;
        };
        holder.deny_mismatch(other).await;
        false
    }

    async fn pass_on(&mut self) -> io::Result<()> {
        self.opened.stream.write_all(&self.received[self.passed..]).await?;
        self.passed = self.received.len();
        Ok(())
    }
}
