//! A home, a lease, a stub network and a running proxy.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use ambitgate::evidence::{Log, LogEntry};
use ambitgate::lease::{Issue, LeaseId, Reason};
use ambitgate::{Engine, Home};
use ambitgate_proxy::{Network, Pending, Proxy, Running};
use ambitgate_testkit::lease::manifest;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::wire::Wire;

/// What `ok.test` and `other.test` resolve to. The stub never dials it.
pub const PUBLIC: &str = "93.184.216.34";
pub const TIMEOUT: Duration = Duration::from_secs(60);

const POLICY: &str = r#"
providers = []
allow.hosts = ["*"]
egress.resolve = { "wiki.test" = "10.0.0.7" }
"#;

pub struct Rig {
    pub engine: Engine,
    pub lease_id: LeaseId,
    pub network: Arc<Stub>,
    pub denials: Arc<Mutex<Vec<Reason>>>,
    address: SocketAddr,
    running: Option<Running>,
    folder: TempDir,
}

impl Rig {
    /// A lease on every public host but `bad.test` and `xn--bcher-kva.test`.
    pub fn new() -> Self {
        Self::with(Proxy::for_lease)
    }

    pub fn with(make: impl FnOnce(Engine, LeaseId) -> Proxy) -> Self {
        Self::under(POLICY, make)
    }

    pub fn under(policy: &str, make: impl FnOnce(Engine, LeaseId) -> Proxy) -> Self {
        let folder = TempDir::new().unwrap();
        let engine = Engine::open(Home::locate(Some(&folder.path().join("home"))).unwrap());
        let engine = engine.unwrap();
        fs::write(engine.home().policy_file(), policy).unwrap();
        let lease_id = issue(&engine, &folder, "*", json!({}));
        let network = Arc::new(Stub { engine: engine.clone(), state: Mutex::default() });
        network.name("ok.test", &[PUBLIC]);
        network.name("other.test", &[PUBLIC]);
        let denials = Arc::<Mutex<Vec<_>>>::default();
        let told = denials.clone();
        let proxy = make(engine.clone(), lease_id)
            .network(network.clone())
            .on_denial(move |_, denial| told.lock().push(denial.code));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let running = Some(proxy.start(listener).unwrap());
        Self { engine, lease_id, network, denials, address, running, folder }
    }

    pub fn issue(&self, host: &str, budget: Value) -> LeaseId {
        issue(&self.engine, &self.folder, host, budget)
    }

    pub fn client(&self) -> Wire {
        Wire::new(TcpStream::connect(self.address).unwrap())
    }

    /// Makes the stub lead `address` to a loopback server that runs `serve` for each connection.
    pub fn server(&self, address: &str, serve: impl Fn(Wire) + Send + Copy + 'static) {
        let listener = self.listener(address);
        thread::spawn(move || {
            for stream in listener.incoming() {
                thread::spawn(move || serve(Wire::new(stream.unwrap())));
            }
        });
    }

    pub fn listener(&self, address: &str) -> TcpListener {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let route = (address.parse().unwrap(), listener.local_addr().unwrap());
        self.network.state.lock().routes.extend([route]);
        listener
    }

    pub fn stop(&mut self) {
        self.running.take().unwrap().stop().unwrap();
    }

    /// The checks and denials in the journal, such as `deny host bad.test:443 (host_denied)`.
    pub fn records(&self) -> Vec<String> {
        decisions(&self.engine).iter().map(seen).collect()
    }
}

/// The summary of a record, which must say that the proxy saw the act.
fn seen(entry: &LogEntry) -> String {
    entry.summary.strip_prefix("proxy: ").unwrap().into()
}

fn issue(engine: &Engine, folder: &TempDir, host: &str, budget: Value) -> LeaseId {
    let (allow, deny) =
        (json!({"hosts": [host]}), json!({"hosts": ["bad.test", "xn--bcher-kva.test"]}));
    let manifest = manifest(json!({"allow": allow, "deny": deny, "budget": budget}));
    let issue = Issue::new(manifest).in_workspace(folder.path()).unwrap();
    engine.call(issue).unwrap().into_lease().unwrap().lease_id
}

pub fn decisions(engine: &Engine) -> Vec<LogEntry> {
    let mut entries = engine.call(Log::default()).unwrap();
    entries.retain(|entry| ["lease.check", "lease.denial"].contains(&entry.kind.as_str()));
    entries
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    ambitgate_testkit::eventually("the condition", || holds().then_some(()));
}

/// Notes what the proxy asks for. It opens sockets only to servers that the test has started.
pub struct Stub {
    engine: Engine,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    names: HashMap<String, Vec<IpAddr>>,
    routes: HashMap<SocketAddr, SocketAddr>,
    pub queries: Vec<String>,
    pub dials: Vec<String>,
    /// The journal's latest decision at the time of each dial.
    pub recorded_before: Vec<String>,
}

impl Stub {
    pub fn name(&self, name: &str, addresses: &[&str]) {
        let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
        self.state.lock().names.insert(name.into(), addresses);
    }

    pub fn queries(&self) -> Vec<String> {
        self.state.lock().queries.clone()
    }

    pub fn dials(&self) -> Vec<String> {
        self.state.lock().dials.clone()
    }
}

impl Network for Stub {
    fn resolve<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>> {
        let mut state = self.state.lock();
        state.queries.push(name.into());
        let found = state.names.get(name).cloned().ok_or(io::ErrorKind::NotFound.into());
        Box::pin(async { found })
    }

    fn connect(&self, address: SocketAddr) -> Pending<'_, tokio::net::TcpStream> {
        let latest = Log { newest_first: true, limit: Some(1), ..Log::default() };
        let mut state = self.state.lock();
        state.dials.push(address.to_string());
        state.recorded_before.extend(self.engine.call(latest).unwrap().first().map(seen));
        let own_server = state.routes.get(&address).copied();
        Box::pin(async move {
            tokio::net::TcpStream::connect(own_server.ok_or(io::ErrorKind::HostUnreachable)?).await
        })
    }
}
