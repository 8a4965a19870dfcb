//! All open connections: how many there may be, and closing them at shutdown.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::{Semaphore, watch};

use super::connection::{self, Link};
use super::{Listener, Tls};
use crate::api::Api;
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
    stopping: watch::Sender<bool>,
}

impl Connections {
    pub fn new(most: usize) -> Self {
        let most = within_file_limit(most);
        Self { most, open: Mutex::default(), closed: Condvar::new(), stopping: Default::default() }
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    pub async fn accept(self: Arc<Self>, listener: Listener, tls: Option<Arc<Tls>>, api: Arc<Api>) {
        let parting = Arc::new(Semaphore::new(PARTING));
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
            let link = Arc::new(Link::new(&api.settings.limits));
            if let Some(place) = self.admit(number, &link) {
                let (tls, api) = (tls.as_ref().map(|tls| tls.acceptor()), api.clone());
                let stopping = self.stopping.subscribe();
                tokio::spawn(async move {
                    connection::serve(stream, tls, api, link, stopping).await;
                    drop(place);
                });
                continue;
            }
            api.metrics.refuse_connection();
            if let (None, Ok(permit)) = (&tls, parting.clone().try_acquire_owned()) {
                tokio::spawn(async move {
                    let refusal = wire::parting_refusal(&wire::overloaded("connections"));
                    connection::part(stream, &refusal).await;
                    drop(permit);
                });
            }
        }
    }

    /// Stops accepting, and waits for calls under way. Returns how many connections did not end.
    pub fn drain(&self, limit: Duration) -> usize {
        self.stopping.send_replace(true);
        let mut open = self.open.lock();
        self.closed.wait_while_for(&mut open, |open| !open.is_empty(), limit);
        open.len()
    }

    fn admit(self: &Arc<Self>, number: u64, link: &Arc<Link>) -> Option<Place> {
        let mut open = self.open.lock();
        if open.len() >= self.most {
            // Otherwise anyone could lock out the holders of tokens, by connecting and waiting.
            let (&oldest, _) = open.iter().find(|(_, link)| link.is_idle_stranger())?;
            open.remove(&oldest)?.evict();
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
#[cfg(unix)]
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

#[cfg(not(unix))]
fn within_file_limit(wanted: usize) -> usize {
    wanted
}
