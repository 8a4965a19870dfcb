//! What the proxy keeps for each lease in use, and the watch that ends its connections.

use std::collections::HashMap;
use std::sync::Arc;

use ambitgate::api::Caller;
use ambitgate::check::watch::{INTERVAL, Watch};
use ambitgate::lease::{
    GetStatus, Grant, HostPattern, LeaseId, Liveness, Origin, Reason, RecordDenials, Status, Target,
};
use ambitgate::{Engine, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::credentials::Held;
use super::flood::Flood;
use super::pool::Pool;
use super::refusal::{Refusal, failed};
use super::settings::Proxy;

const POLLS_IN_A_SECOND: u128 = 1000 / INTERVAL.as_millis();
/// Wrong tokens are never remembered, so each costs a read. This keeps them to a few threads.
const LOOKUPS_AT_ONCE: usize = 4;
/// The most bytes of model calls that one lease has in memory.
const MAX_BUFFERED: usize = 512 << 20;
/// Each request that waits for a person has a thread.
const MAX_APPROVALS: usize = 64;
const SSH_PORT: u16 = 22;

/// The clients that present one token, or all clients if the proxy has one lease.
pub(super) struct Session {
    pub watch: Watch,
    pub grant: Arc<Grant>,
    pub flood: Arc<Flood>,
    /// Shared by all of a lease's tokens, as `flood` is: a holder can make more of those.
    room: Arc<Semaphore>,
    pub memory: Arc<Semaphore>,
    pub approvals: Arc<Semaphore>,
    pub held: Vec<Arc<Held>>,
    inspected: Vec<HostPattern>,
    pub pool: Pool,
    ending: watch::Sender<Option<Reason>>,
}

impl Session {
    /// Why the session is over, as of the last poll. Only the journal can allow anything.
    pub fn ending(&self) -> Option<Reason> {
        *self.ending.borrow()
    }

    /// Returns when the lease or the token has ended, or when that cannot be ruled out.
    pub async fn ended(&self) {
        let _ = self.ending.subscribe().wait_for(Option::is_some).await;
    }

    /// Whether requests to `target` are read. SSH has none, and is open only if the policy says so.
    pub fn inspects(&self, target: &Target) -> bool {
        target.port != Some(SSH_PORT) && self.inspected.iter().any(|it| it.covers(&target.host))
    }

    pub fn spawner(&self) -> Spawner {
        Spawner(self.ending.subscribe())
    }

    /// A place among the lease's open connections.
    pub fn take_place(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        self.room.clone().try_acquire_owned().map_err(|_| Refusal::Busy)
    }

    pub fn check_token(&self, engine: &Engine) -> Result<()> {
        self.watch
            .token
            .as_ref()
            .map_or(Ok(()), |token| ambitgate::token::authenticate(engine, token).map(drop))
    }

    fn note(&self, polled: Result<Status>) {
        let ending = polled.map_or(Some(Reason::CannotBeChecked), Status::denial_reason);
        self.ending.send_if_modified(|was| std::mem::replace(was, ending) != ending);
    }
}

/// Starts tasks that end with their session.
#[derive(Clone)]
pub(super) struct Spawner(watch::Receiver<Option<Reason>>);

impl Spawner {
    pub fn spawn(&self, task: impl Future + Send + 'static) {
        let mut ending = self.0.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = ending.wait_for(Option::is_some) => {}
                _ = task => {}
            }
        });
    }
}

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        self.spawn(task);
    }
}

pub(super) struct Sessions {
    by_token: Mutex<HashMap<Option<String>, Arc<Session>>>,
    lookups: Semaphore,
}

impl Default for Sessions {
    fn default() -> Self {
        Self { by_token: Mutex::default(), lookups: Semaphore::new(LOOKUPS_AT_ONCE) }
    }
}

impl Sessions {
    /// The session of a client that presents `token`.
    pub async fn get(
        &self,
        settings: &Proxy,
        token: Option<String>,
    ) -> Result<Arc<Session>, Refusal> {
        let (engine, fixed) = (&settings.engine, settings.lease_id);
        let token = token.filter(|_| fixed.is_none());
        if let Some(session) = self.by_token.lock().get(&token) {
            return Ok(session.clone());
        }
        let _turn = self.lookups.acquire().await;
        let (engine, secret) = (engine.clone(), token.clone());
        let (grant, Liveness { lease_id, status, expires_at }) = off_loop(move || {
            let lease_id = fixed.map_or_else(|| lease_of(&engine, secret), Ok)?;
            Ok::<_, Refusal>((
                ambitgate::lease::grant(&engine, lease_id)?,
                engine.call(GetStatus { lease_id })?,
            ))
        })
        .await??;
        let mut sessions = self.by_token.lock();
        let sibling = sessions.values().find(|other| other.watch.lease_id == lease_id);
        let flood = sibling.map_or_else(Arc::default, |other| other.flood.clone());
        let [room, memory, approvals] = match sibling {
            Some(other) => [&other.room, &other.memory, &other.approvals].map(Arc::clone),
            None => [settings.limits.connections, MAX_BUFFERED, MAX_APPROVALS]
                .map(|size| Semaphore::new(size).into()),
        };
        let held = settings.interception.iter().flat_map(|it| it.vault.held_by(&grant)).collect();
        let (inspected, pool) = (grant.inspected_hosts(), Pool::default());
        let ending = watch::Sender::new(status.denial_reason());
        let backend = settings.engine.clone().into();
        let watch = Watch { backend, lease_id, expires_at, token: token.clone() };
        let session =
            Session { watch, grant, flood, room, memory, approvals, held, inspected, pool, ending };
        Ok(sessions.entry(token).or_insert(session.into()).clone())
    }
}

fn lease_of(engine: &Engine, token: Option<String>) -> Result<LeaseId, Refusal> {
    let token = token.ok_or(Refusal::Unauthenticated("this proxy needs a lease's token"))?;
    let lease_id = match ambitgate::token::authenticate(engine, &token)? {
        Caller::Holder { lease_id } => lease_id.parse().ok(),
        _ => None,
    };
    lease_id.ok_or(Refusal::Unauthenticated("the token is a role's, not a lease's"))
}

impl Sessions {
    /// Polls the leases in use, for ever. It only reads, so a busy journal cannot hold it up.
    pub async fn watch(&self, engine: &Engine) {
        for round in (1..=POLLS_IN_A_SECOND).cycle() {
            tokio::time::sleep(INTERVAL).await;
            if round == POLLS_IN_A_SECOND {
                self.each_second(engine);
            }
            let sessions = self.all();
            if !sessions.is_empty() {
                let watches = Vec::from_iter(sessions.iter().map(|it| it.watch.clone()));
                let poll = move || Watch::poll_all(&watches, |at, found| sessions[at].note(found));
                let _ = off_loop(poll).await;
            }
        }
    }

    /// Records how many denials were counted and not recorded one by one.
    pub fn record_floods(&self, engine: &Engine) -> Result<()> {
        self.all().iter().try_for_each(|session| record_flood(engine, session))
    }

    fn each_second(&self, engine: &Engine) {
        self.by_token.lock().retain(|_, it| Arc::strong_count(it) > 1 || !it.flood.is_calm());
        for session in self.all().into_iter().filter(|session| session.flood.is_counting()) {
            let engine = engine.clone();
            tokio::task::spawn_blocking(move || record_flood(&engine, &session));
        }
    }

    fn all(&self) -> Vec<Arc<Session>> {
        self.by_token.lock().values().cloned().collect()
    }
}

fn record_flood(engine: &Engine, session: &Session) -> Result<()> {
    session.flood.report(|unrecorded| {
        let (lease_id, origin) = (session.watch.lease_id, Origin::Proxy);
        match engine.call(RecordDenials { lease_id, denials: Vec::new(), unrecorded, origin }) {
            // A lease that is past its quota will never have another record.
            Err(error) if error.kind != ErrorKind::Refused => Err(error),
            _ => Ok(()),
        }
    })
}

/// Runs a call of the engine's, which blocks, away from the event loop.
pub(super) async fn off_loop<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(failed)
}
