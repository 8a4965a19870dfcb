//! The MCP gateway. A client sees and can call only the tools that its lease grants.
//!
//! The client speaks to the gateway as to any stdio server. `relay` judges what it sends, and
//! `client` handles what comes back. The protocol era is theirs and the server's to agree on.

#![forbid(unsafe_code)]

mod allowed;
mod calls;
mod client;
mod definitions;
mod forward;
mod guard;
mod lines;
mod message;
mod names;
mod need;
mod pins;
mod relay;
mod request;
mod server;
mod survey;
mod tasks;

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ambitgate::api::Backend;
use ambitgate::lease::Authority;
use ambitgate::{Error, Result};
use ambitgate_run::{Job, Launcher, Variable};

use self::client::Client;
#[doc(hidden)]
pub use self::forward::Forwarder;
use self::guard::Guard;
pub use self::lines::Lines;
pub use self::message::MAX_MESSAGE_BYTES;
use self::message::{Code, Fault};
pub use self::names::{ServerName, Unusable};
use self::relay::Relay;
pub use self::server::{Endpoint, Events, Server, TokenSource};
use self::server::{Link, confined};
pub use self::survey::{Offer, Offered, survey};

const TICK: Duration = Duration::from_millis(100);
/// How long calls in flight may still be answered once the client has closed its end.
const DRAIN: Duration = Duration::from_secs(10);
/// How long requests are still answered after the client has learnt that the server is gone.
const LINGER: Duration = Duration::from_secs(1);

/// One server behind one lease.
pub struct Gateway {
    pub backend: Backend,
    pub authority: Authority,
    pub name: ServerName,
    pub server: Server,
    /// Runs the server in the lease's sandbox.
    pub confinement: Option<Confinement>,
    /// How long the server may take over a request without reporting progress.
    pub timeout: Duration,
}

/// A sandbox for the server, and what it gets there beyond its lease, as in a [`Job`].
pub struct Confinement {
    pub launcher: Launcher,
    pub variables: Vec<Variable>,
    pub state: Option<String>,
}

impl Gateway {
    /// Serves one client until it closes `input` or `stop` is set. Fails if the server ends first.
    pub fn serve(
        self,
        input: impl Read + Send + 'static,
        output: impl Write + Send + 'static,
        stop: &AtomicBool,
    ) -> Result<()> {
        let guard = Arc::new(Guard::new(self.backend, self.authority, self.name)?);
        let client = Arc::new(Client::new(guard.clone(), Box::new(output), self.timeout));
        guard.shortfall().inspect(|shortfall| client.log(shortfall));
        guard.warnings().iter().for_each(|it| client.log(format_args!("warning: {it}")));
        let served = open(self.server, self.confinement, &guard, &client).and_then(|link| {
            let relay = Arc::new(Relay::new(guard.clone(), client.clone(), link));
            let served = watch(&relay, &client, input, stop);
            relay.close();
            served
        });
        served.and(guard.finish(|notice| client.log(&notice), || !stop.load(Ordering::Relaxed)))
    }
}

fn open(
    server: Server,
    confinement: Option<Confinement>,
    guard: &Guard,
    client: &Arc<Client>,
) -> Result<Box<dyn Link>> {
    let (receiver, logger) = (client.clone(), client.clone());
    let listener = Arc::new(move |received| receiver.receive(received));
    match (server, confinement) {
        (server, None) => server.open(listener),
        (Server::Command { line, .. }, Some(Confinement { launcher, variables, state })) => {
            let job = Job { variables, state, ..Job::new(guard.lease()?.id, line) };
            confined::open(launcher, &guard.backend, job, listener, move |line| logger.log(line))
        }
        (Server::Http(_), Some(_)) => {
            Err(Error::invalid("usage", "only a server that the gateway starts can be confined"))
        }
    }
}

/// Starts reading from the client, and keeps time until there is a reason to stop.
fn watch(
    relay: &Arc<Relay>,
    client: &Client,
    input: impl Read + Send + 'static,
    stop: &AtomicBool,
) -> Result<()> {
    let reader = relay.clone();
    let reader = thread::spawn(move || Lines::new(input).for_each(|line| reader.take(line)));
    let (mut closed_at, mut polled_at) = (None, Instant::now());
    while !stop.load(Ordering::Relaxed) {
        thread::sleep(TICK);
        relay.cancel_overdue_calls();
        if polled_at.elapsed() >= ambitgate::check::watch::INTERVAL {
            polled_at = Instant::now();
            relay.cancel_calls_of_ended_leases();
        }
        let has_closed = reader.is_finished();
        let calls = client.calls();
        if let Some(end) = &calls.end
            && end.told_at.is_some_and(|at| has_closed || at.elapsed() >= LINGER)
        {
            return Err(Error::unavailable("server_ended", &end.why));
        }
        drop(calls);
        if has_closed {
            let undecided = client.calls().abandon_undecided();
            let fault = Fault::new(Code::Denied, "the client left before a person had answered");
            undecided.into_iter().for_each(|id| client.send(&fault.to(Some(id))));
            let waited = closed_at.get_or_insert_with(Instant::now).elapsed();
            if !client.calls().awaits_answers() || waited >= DRAIN {
                break;
            }
        }
    }
    Ok(())
}
