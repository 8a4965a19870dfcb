//! What a proxy is given before it starts.

use std::sync::Arc;
use std::time::Duration;

use ambitgate::Engine;
use ambitgate::lease::{Action, Denial, LeaseId};

use crate::interception::Interception;
use crate::network::{self, Network};
use crate::open_files;
use crate::upstream::Upstream;

/// A proxy's settings.
pub struct Proxy {
    pub(crate) engine: Engine,
    /// The lease of every client. Without one, each client presents a lease's token.
    pub(crate) lease_id: Option<LeaseId>,
    pub(crate) upstream: Option<Upstream>,
    pub(crate) network: Arc<dyn Network>,
    pub(crate) interception: Option<Interception>,
    pub(crate) on_denial: Box<OnDenial>,
    pub(crate) on_notice: Box<dyn Fn(&str) + Send + Sync>,
    pub(crate) limits: Limits,
}

type OnDenial = dyn Fn(&Action, &Denial) + Send + Sync;

impl Proxy {
    /// Holds every client to one lease. Only that lease's processes may be able to reach it.
    pub fn for_lease(engine: Engine, lease_id: LeaseId) -> Self {
        Self { lease_id: Some(lease_id), ..Self::for_tokens(engine) }
    }

    /// Holds each client to the lease whose token it gives as the proxy password.
    pub fn for_tokens(engine: Engine) -> Self {
        Self {
            engine,
            lease_id: None,
            upstream: None,
            network: Arc::new(network::System),
            interception: None,
            on_denial: Box::new(|_, _| ()),
            on_notice: Box::new(|_| ()),
            limits: Limits::default(),
        }
    }

    /// Sends what is allowed on through another proxy.
    #[must_use]
    pub fn upstream(self, upstream: Option<Upstream>) -> Self {
        Self { upstream, ..self }
    }

    /// Lets it read the requests to hosts with a credential or a rule, which it otherwise refuses.
    #[must_use]
    pub fn interception(self, interception: Option<Interception>) -> Self {
        Self { interception, ..self }
    }

    /// Resolves and dials with `network` instead of the system.
    #[must_use]
    pub fn network(self, network: Arc<dyn Network>) -> Self {
        Self { network, ..self }
    }

    /// Calls `tell` for every denial, before the client gets it. The proxy does the recording. It runs on the
    /// proxy's thread, so it must not wait.
    #[must_use]
    pub fn on_denial(self, tell: impl Fn(&Action, &Denial) + Send + Sync + 'static) -> Self {
        Self { on_denial: Box::new(tell), ..self }
    }

    /// Calls `tell` with what the operator should know, such as that a request waits for a person. It must
    /// not wait either.
    #[must_use]
    pub fn on_notice(self, tell: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_notice: Box::new(tell), ..self }
    }

    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }
}

/// What one client, or one lease, can take from the others.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The time to send a whole request, or a whole TLS ClientHello.
    pub handshake: Duration,
    /// Clients that have yet to send a request. One more pushes out the oldest.
    pub waiting: usize,
    /// Open connections of one lease.
    pub connections: usize,
}

impl Limits {
    /// For a process that is only a proxy: lifts its limit on open files as far as it may first.
    pub fn for_whole_process() -> Self {
        open_files::raise_limit(usize::MAX);
        Self::default()
    }
}

impl Default for Limits {
    /// Leaves room within the process's limit on open files, at two for each connection.
    fn default() -> Self {
        let files = open_files::limit();
        Self {
            handshake: Duration::from_secs(10),
            waiting: (files / 4).min(1024),
            connections: (files / 4).min(2048),
        }
    }
}
