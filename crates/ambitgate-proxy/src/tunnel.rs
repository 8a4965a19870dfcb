//! An open tunnel: what the client sends first must name the host that was allowed.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

use super::admit::{self, Opened};
use super::refusal::Refusal;
use super::sniff::{Sniffer, TLS_ACCESS_DENIED, Traffic};
use super::{forward, inspect, relay};

/// How long the start of what may be an HTTP request is held back for the rest of its line.
const LINE_WAIT: Duration = Duration::from_millis(250);

/// Tells the client that it is `established`, and carries bytes until either end or the lease ends.
pub(super) async fn serve(
    tunnel: admit::Tunnel,
    mut client: TcpStream,
    established: &[u8],
    received: Vec<u8>,
) {
    let (admit::Tunnel::Opened(Opened { holder, .. }) | admit::Tunnel::Inspected { holder, .. }) =
        &tunnel;
    let session = holder.session.clone();
    let carry = async {
        client.write_all(established).await?;
        match tunnel {
            admit::Tunnel::Opened(opened) => {
                Tunnel { opened, client, received, passed: 0 }.carry().await
            }
            admit::Tunnel::Inspected { holder, target, identity, place: _place } => {
                // Boxed, so that a plain tunnel's task stays small.
                Box::pin(inspect::serve(holder, target, identity, client, received)).await
            }
        }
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
            Traffic::Tls
                if !holder
                    .hello_names(&self.opened.target, &mut self.client, &mut self.received)
                    .await =>
            {
                TLS_ACCESS_DENIED.into()
            }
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

    async fn pass_on(&mut self) -> io::Result<()> {
        self.opened.stream.write_all(&self.received[self.passed..]).await?;
        self.passed = self.received.len();
        Ok(())
    }
}
