//! All open connections: how many there may be, and closing them at shutdown.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::{Semaphore, watch};

use super::Service;
use super::connection::{self, Link};
use super::{Listener, Stream, Tls};
use crate::wire;

/// Connections over the limit that are being told so. Any more are just closed.
const PARTING: usize = 64;
/// Descriptors for the journal's connections, and for releases being read.
const OTHER_FILES: u64 = 512;

pub(crate) struct Connections {
    most: usize,
    /// By order of arrival.
    open: Mutex<BTreeMap<u64, Arc<Link>>>,
    closed: Condvar,
    parting: Semaphore,
    stopping: watch::Sender<bool>,
}

impl Connections {
    pub fn new(most: usize) -> Self {
        let (open, closed, stopping) = Default::default();
        Self {
            most: within_file_limit(most),
            open,
            closed,
            parting: Semaphore::new(PARTING),
            stopping,
        }
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    pub async fn accept(
        self: Arc<Self>,
        listener: Listener,
        tls: Option<Arc<Tls>>,
        api: Arc<impl Service>,
    ) {
        let mut stopping = self.stopping.subscribe();
        for number in 0.. {
            let accepted = tokio::select! {
                biased;
                _ = stopping.wait_for(|stopping| *stopping) => return,
                accepted = listener.accept() => accepted,
            };
            let stream = match accepted {
                Ok(stream) => stream,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let link = Arc::new(Link::new(api.limits()));
            let place = self.admit(number, &link);
            let (all, api, tls) = (self.clone(), api.clone(), tls.as_deref().map(Tls::acceptor));
            tokio::spawn(async move {
                let unwanted = match place {
                    Some(_) => {
                        connection::serve(stream, tls, &api, &link, all.stopping.subscribe()).await
                    }
                    // A refusal is not worth a handshake.
                    None => tls.is_none().then_some(stream),
                };
                if place.is_none() || link.is_evicted() {
                    api.note_refused_connection();
                }
                if let Some(stream) = unwanted {
                    all.turn_away(stream).await;
                }
            });
        }
    }

    /// Stops accepting, and waits for calls under way. Returns how many connections did not end.
    pub fn drain(&self, limit: Duration) -> usize {
        self.stopping.send_replace(true);
        let mut open = self.open.lock();
        self.closed.wait_while_for(&mut open, |open| !open.is_empty(), limit);
        open.len()
    }

    async fn turn_away(&self, stream: Box<dyn Stream>) {
        if let Ok(_parting) = self.parting.try_acquire() {
            let refusal = wire::parting_refusal(&wire::overloaded("connections"));
            connection::part(stream, &refusal).await;
        }
    }

    fn admit(self: &Arc<Self>, number: u64, link: &Arc<Link>) -> Option<Place> {
        let mut open = self.open.lock();
        if open.len() >= self.most {
            // Otherwise anyone could lock out the holders of tokens, by connecting and waiting.
            let (&oldest, _) = open.iter().find(|(_, link)| link.evict_if_idle_stranger())?;
            open.remove(&oldest);
        }
        open.insert(number, link.clone());
        Some(Place { connections: self.clone(), number })
    }
}

/// A connection's place in the count.
struct Place {
    connections: Arc<Connections>,
    number: u64,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.connections.open.lock().remove(&self.number);
        self.connections.closed.notify_all();
    }
}

/// Raises the soft limit on open files, which is often 1,024, and keeps connections from using up
/// what the journal needs.
fn within_file_limit(wanted: usize) -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else {
        return wanted;
    };
    let needed = (wanted as u64).saturating_add(4 * OTHER_FILES);
    let raised = needed.min(maximum.unwrap_or(u64::MAX)).max(current);
    let set = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum });
    let files = set.map_or(current, |()| raised);
    let room = files.saturating_sub(OTHER_FILES).max(files / 2) as usize;
    if room < wanted {
        tracing::warn!(connections = room, "the limit on open files allows fewer connections");
    }
    room.min(wanted)
}
