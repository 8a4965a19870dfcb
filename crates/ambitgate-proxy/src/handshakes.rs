//! Bounds the clients that the proxy is waiting for, so that slow ones cannot fill it.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::io::{self, AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::refusal::Refusal;
use super::settings::Limits;

/// How much of a refused request is read and dropped.
const MAX_DRAINED: u64 = 1 << 20;

pub(super) struct Handshakes {
    limits: Limits,
    /// Oldest first. Dropping one evicts its client.
    slots: Mutex<VecDeque<oneshot::Sender<()>>>,
}

enum Claim {
    EvictIfFull,
    /// For a client that is leaving. If it evicted another, that one would evict the next.
    IfFree,
}

impl Handshakes {
    pub fn new(limits: Limits) -> Self {
        Self { limits, slots: Mutex::default() }
    }

    /// Gives `work`, which waits on a client, until the deadline or until its slot is needed.
    pub async fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, Refusal> {
        self.in_slot(work, Claim::EvictIfFull).await
    }

    /// Sends a client its final reply. Closing on unread bytes would reset the connection, and
    /// the reply could be lost, so what it still sends is drained.
    pub async fn close_with(&self, mut client: TcpStream, reply: &[u8]) {
        let closing = async { client.write_all(reply).await.and(client.shutdown().await) };
        if let Ok(Ok(())) = timeout(self.limits.handshake, closing).await {
            let (mut rest, mut sink) = (client.take(MAX_DRAINED), io::sink());
            let _ = self.in_slot(io::copy(&mut rest, &mut sink), Claim::IfFree).await;
        }
    }

    pub fn evict_oldest(&self) {
        let mut slots = self.slots.lock();
        while slots.pop_front().is_some_and(|slot| slot.is_closed()) {}
    }

    async fn in_slot<T>(&self, work: impl Future<Output = T>, claim: Claim) -> Result<T, Refusal> {
        let deadline = async {
            let _ = timeout(self.limits.handshake, self.take_slot(claim)).await;
        };
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = deadline => Err(Refusal::Slow),
        }
    }

    fn take_slot(&self, claim: Claim) -> oneshot::Receiver<()> {
        let (slot, evicted) = oneshot::channel();
        let mut slots = self.slots.lock();
        if slots.len() >= self.limits.waiting {
            slots.retain(|slot| !slot.is_closed());
        }
        if slots.len() >= self.limits.waiting {
            match claim {
                Claim::EvictIfFull => drop(slots.pop_front()),
                Claim::IfFree => return evicted,
            }
        }
        slots.push_back(slot);
        evicted
    }
}
