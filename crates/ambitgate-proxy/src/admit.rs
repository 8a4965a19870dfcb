//! The one decision behind every protocol: judge the name, then record before each step that
//! leaves this machine, the lookup and the dial.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ambitgate::check::Permit;
use ambitgate::lease::{
    Action, ActionKind, Denial, Host, Observed, Origin, Reason, RecordDenials, Target, Verdict,
};
use hyper::Uri;
use hyper::header::{self, HeaderMap, HeaderValue};
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::handshakes::Handshakes;
use super::interception::Interception;
use super::recorder::Recorder;
use super::refusal::{Denied, Refusal};
use super::relay::Pipes;
use super::session::{Session, Sessions, off_loop};
use super::settings::Proxy;
use super::upstream::{Purpose, Upstream};
use super::{headers, network, sniff};

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(15);
/// Behind a company's proxy, outside names often do not resolve at all.
const CHAINED_RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long to leave the queue alone when the process has no file descriptor to spare.
const OUT_OF_FILES_PAUSE: Duration = Duration::from_millis(20);
const MAX_ADDRESSES_TRIED: usize = 4;
const MAX_DISTINCT_NOTICES: usize = 100;

/// What all connections share.
pub(super) struct Server {
    pub settings: Proxy,
    pub handshakes: Handshakes,
    pub sessions: Sessions,
    pub recorder: Recorder,
    pub pipes: Pipes,
    notices: Mutex<HashSet<String>>,
}

/// A client that is held to a lease.
#[derive(Clone)]
pub(super) struct Holder {
    pub server: Arc<Server>,
    pub session: Arc<Session>,
}

/// A connection that was allowed, recorded and dialled.
pub(super) struct Opened {
    pub holder: Holder,
    pub target: Target,
    pub stream: TcpStream,
    /// What was already read from `stream`.
    pub early: Vec<u8>,
    /// Whether `stream` leads to the upstream proxy, and not through it.
    pub at_upstream: bool,
    pub place: OwnedSemaphorePermit,
}

/// What a client that asked for a tunnel gets.
pub(super) enum Tunnel {
    Opened(Opened),
    /// Nothing is dialled until a request in it is allowed.
    Inspected {
        holder: Holder,
        target: Target,
        identity: Arc<ServerConfig>,
        place: OwnedSemaphorePermit,
    },
}

impl Server {
    pub fn new(settings: Proxy) -> Self {
        Self {
            handshakes: Handshakes::new(settings.limits),
            sessions: Sessions::default(),
            recorder: Recorder::new(settings.engine.clone()),
            pipes: Pipes::default(),
            notices: Mutex::default(),
            settings,
        }
    }

    pub async fn accept(&self, listener: &TcpListener) -> TcpStream {
        loop {
            if let Ok((client, _)) = listener.accept().await {
                return client;
            }
            self.handshakes.evict_oldest();
            tokio::time::sleep(OUT_OF_FILES_PAUSE).await;
        }
    }

    pub async fn holder(self: &Arc<Self>, token: Option<String>) -> Result<Holder, Refusal> {
        Ok(Holder {
            server: self.clone(),
            session: self.sessions.get(&self.settings, token).await?,
        })
    }

    /// `target` is `HOST:PORT`, as the client spelled it.
    pub async fn open_tunnel(
        self: &Arc<Self>,
        target: &str,
        token: Option<String>,
    ) -> Result<Tunnel, Refusal> {
        let holder = self.holder(token).await?;
        let target = holder.judge_name(target, None).await?;
        if !holder.session.inspects(&target) {
            return holder.open(target, Purpose::Tunnel).await.map(Tunnel::Opened);
        }
        if let Some(ending) = holder.session.ending() {
            return Err(holder.deny(Action::Host(target), ending.into()).await);
        }
        let identity = holder.interception(&target.host)?.authority.server_for(&target.host)?;
        let place = holder.session.take_place()?;
        Ok(Tunnel::Inspected { holder, target, identity, place })
    }

    pub fn notify(&self, notice: &str) {
        (self.settings.on_notice)(notice);
    }

    /// For what a client can cause again and again.
    pub fn notify_once(&self, notice: &str) {
        let mut told = self.notices.lock();
        if told.len() < MAX_DISTINCT_NOTICES && told.insert(notice.into()) {
            self.notify(notice);
        }
    }

    /// Records a request that could not be read, if it is known whose it is.
    pub async fn note_malformed(self: &Arc<Self>, refusal: Refusal) -> Refusal {
        if !matches!(refusal, Refusal::Slow)
            && let Ok(holder) = self.holder(None).await
        {
            holder.deny_malformed().await;
        }
        refusal
    }
}

impl Holder {
    /// Judges a target by its name alone, so that a denied name is never looked up.
    pub async fn judge_name(&self, text: &str, port: Option<u16>) -> Result<Target, Refusal> {
        let target = text.parse().map(|it: Target| Target { port: it.port.or(port), ..it });
        let Some(target) = target.ok().filter(|target| target.port.is_some()) else {
            return Err(self.deny_malformed().await);
        };
        match self.session.grant.check_host(&target) {
            Ok(()) => Ok(target),
            Err(denial) => Err(self.deny(Action::Host(target), denial).await),
        }
    }

    /// Connects to a target that has passed [`Self::judge_name`].
    pub async fn open(&self, target: Target, purpose: Purpose) -> Result<Opened, Refusal> {
        let place = self.session.take_place()?;
        if let Some(ending) = self.session.ending() {
            let action = Action::Host(target.clone());
            if !self.session.flood.itemises(&action) {
                return Err(self.denied(action, ending.into()));
            }
        }
        let upstream = self.upstream_for(&target.host);
        let (stream, early) = match upstream {
            Some(upstream) => self.through(upstream, &target, purpose).await?,
            None => (self.direct(&target).await?, Vec::new()),
        };
        let at_upstream = upstream.is_some() && purpose == Purpose::PlainHttp;
        Ok(Opened { holder: self.clone(), target, stream, early, at_upstream, place })
    }

    /// Fails unless the proxy can read the requests to `host`.
    pub fn interception(&self, host: &Host) -> Result<&Interception, Refusal> {
        let interception = self.server.settings.interception.as_ref();
        interception.filter(|it| it.authority.covers(host)).ok_or_else(|| {
            let refusal = Refusal::NotCovered(host.clone());
            self.server.notify_once(&refusal.to_string());
            refusal
        })
    }

    /// Refuses a request that names another host than `target`, anywhere.
    pub async fn require_target(
        &self,
        target: &Target,
        uri: &Uri,
        fields: &HeaderMap,
    ) -> Result<(), Refusal> {
        let hosts = fields.get_all(header::HOST).iter().map(HeaderValue::as_bytes);
        let mut named = hosts.chain(uri.authority().map(|it| it.as_str().as_bytes()));
        match named.find_map(|named| headers::other_than(target, named)) {
            Some(other) => Err(self.deny_observed(other, Reason::HostMismatch).await),
            None => Ok(()),
        }
    }

    /// Reads the ClientHello, and records a denial unless it is for `target` or for no name.
    pub async fn hello_names(
        &self,
        target: &Target,
        client: &mut TcpStream,
        received: &mut Vec<u8>,
    ) -> bool {
        let Ok(Ok(name)) = self.server.handshakes.wait(sniff::server_name(client, received)).await
        else {
            self.deny_malformed().await;
            return false;
        };
        let Some(other) = name.and_then(|name| headers::other_than(target, name.as_bytes())) else {
            return true;
        };
        self.deny_observed(other, Reason::HostMismatch).await;
        false
    }

    /// Refuses for a reason that only the traffic shows, and that the lease's matcher cannot know.
    pub async fn deny_observed(&self, action: Action, reason: Reason) -> Refusal {
        let denial = Denial::from(reason);
        if self.session.flood.itemises(&action) {
            let (engine, lease_id) =
                (self.server.settings.engine.clone(), self.session.watch.lease_id);
            let observed = Observed { action: action.clone(), denial: denial.clone(), repeats: 0 };
            let denials = RecordDenials {
                lease_id,
                denials: vec![observed],
                unrecorded: 0,
                origin: Origin::Proxy,
            };
            if let Err(error) = off_loop(move || engine.call(denials)).await.flatten() {
                return error.into();
            }
        }
        self.denied(action, denial)
    }

    pub async fn deny_malformed(&self) -> Refusal {
        self.deny(Action::Malformed(ActionKind::Host), Reason::MalformedRequest.into()).await
    }

    async fn direct(&self, target: &Target) -> Result<TcpStream, Refusal> {
        let mut failure = None;
        for address in self.addresses(target).await? {
            let permit = self.record(Action::Connect { target: target.clone(), address }).await?;
            match network::dial(&*self.server.settings.network, permit).await {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = Some(format!("cannot connect to {target}: {error}")),
            }
        }
        Err(Refusal::Unreachable(failure.unwrap_or(format!("{} does not resolve", target.host))))
    }

    /// The upstream proxy is given the name, so the name is what is recorded. An address that
    /// can be seen from here is judged all the same.
    async fn through(
        &self,
        upstream: &Upstream,
        target: &Target,
        purpose: Purpose,
    ) -> Result<(TcpStream, Vec<u8>), Refusal> {
        let permit = self.record(Action::Host(target.clone())).await?;
        let addresses = match self.session.grant.known_address(&target.host) {
            Some(known) => vec![known],
            None => self.resolve(&permit, CHAINED_RESOLVE_TIMEOUT).await,
        };
        for address in addresses {
            if let Err(denial) = self.session.grant.check_connection(target, address) {
                let action = Action::Connect { target: target.clone(), address };
                return Err(self.deny(action, denial).await);
            }
        }
        let dialled = upstream.dial(&*self.server.settings.network, permit, purpose).await;
        dialled.map_err(|error| Refusal::Unreachable(format!("the upstream proxy: {error}")))
    }

    /// The addresses of `target` that the grant allows. It is a denial if it allows none of them.
    async fn addresses(&self, target: &Target) -> Result<Vec<IpAddr>, Refusal> {
        let resolved = match self.session.grant.known_address(&target.host) {
            Some(known) => vec![known],
            None => {
                let permit = self.record(Action::Host(target.clone())).await?;
                self.resolve(&permit, RESOLVE_TIMEOUT).await
            }
        };
        let judge = |address| self.session.grant.check_connection(target, address);
        let allowed = resolved.iter().copied().filter(|&address| judge(address).is_ok());
        let allowed: Vec<_> = allowed.take(MAX_ADDRESSES_TRIED).collect();
        if let ([], [address, ..]) = (&allowed[..], &resolved[..])
            && let Err(denial) = judge(*address)
        {
            let action = Action::Connect { target: target.clone(), address: *address };
            return Err(self.deny(action, denial).await);
        }
        Ok(allowed)
    }

    /// A query carries its name out of this machine, so it needs a permit as a connection does.
    async fn resolve(&self, permit: &Permit, wait: Duration) -> Vec<IpAddr> {
        let Action::Host(Target { host, .. }) = permit.action() else { return Vec::new() };
        let found = timeout(wait, self.server.settings.network.resolve(host.as_str())).await;
        found.into_iter().flatten().flatten().map(|address| address.to_canonical()).collect()
    }

    /// This machine, and names whose address the policy gives, are never the upstream's to find.
    pub fn upstream_for(&self, host: &Host) -> Option<&Upstream> {
        let vouched = host.address().is_none() && self.session.grant.known_address(host).is_some();
        let upstream = self.server.settings.upstream.as_ref();
        upstream.filter(|upstream| !host.is_local() && !vouched && !upstream.is_bypassed_for(host))
    }

    async fn record(&self, action: Action) -> Result<Permit, Refusal> {
        self.server.recorder.check(&self.session, action).await?.map_err(|decision| match decision
            .verdict
        {
            Verdict::Deny(denial) => self.denied(decision.action, denial),
            _ => self.denied(decision.action, Reason::CannotBeChecked.into()),
        })
    }

    /// Records what the grant has denied. The journal may know a graver reason, such as expiry.
    pub async fn deny(&self, action: Action, denial: Denial) -> Refusal {
        if self.session.flood.itemises(&action)
            && let Err(refusal) = self.record(action.clone()).await
        {
            return refusal;
        }
        self.denied(action, denial)
    }

    pub fn denied(&self, action: Action, denial: Denial) -> Refusal {
        (self.server.settings.on_denial)(&action, &denial);
        let reason = self.session.grant.explain(&action, &denial);
        Refusal::Denied(Box::new(Denied { action, code: denial.code, reason, form: None }))
    }
}
