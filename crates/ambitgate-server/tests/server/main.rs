//! A server in this process, reached over real sockets.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod client;
mod console;
mod gate;
mod limits;
mod roles;

use std::fs;

use ambitgate::api::Role;
use ambitgate::lease::Issue;
use ambitgate::release::{Activate, TrustSettings};
use ambitgate::token::{CreateLeaseToken, CreateToken};
use ambitgate::{Engine, Home};
use ambitgate_server::{Limits, Server, Settings};
use ambitgate_testkit::http::Connection;
use ambitgate_testkit::release::{FRESH, STALE, Signer, candidate, manifest};
use ambitgate_testkit::repository;
use serde_json::{Value, json};
use tempfile::TempDir;

struct Fixture {
    server: Server,
    engine: Engine,
    signer: Signer,
    folder: TempDir,
}

impl Fixture {
    /// With release `r1` active.
    fn new() -> Self {
        Self::limited(Limits::default())
    }

    fn limited(limits: Limits) -> Self {
        let fixture = Self::start(|_| Settings { limits, ..on_any_port() });
        fixture.engine.call(fixture.activation("r1")).unwrap();
        fixture
    }

    /// With no release.
    fn start(settings: impl FnOnce(&TempDir) -> Settings) -> Self {
        let folder = TempDir::new().unwrap();
        let engine =
            Engine::open(Home::locate(Some(&folder.path().join("home"))).unwrap()).unwrap();
        let signer = Signer::new(folder.path().join("docs.pub"));
        let server = Server::start(engine.clone(), settings(&folder)).unwrap();
        Self { server, engine, signer, folder }
    }

    fn activation(&self, release_id: &str) -> Activate {
        let folder = self.folder.path().join(release_id);
        let manifest = manifest(release_id, &[("fresh.md", FRESH), ("stale.md", STALE)]);
        self.signer.publish(&folder, manifest.to_string());
        let trust =
            TrustSettings { key: Some(self.signer.public_key.clone()), ..Default::default() };
        let (manifest, signature) =
            (folder.join("manifest.json"), folder.join("manifest.sigstore.json"));
        Activate::from_files(&manifest, &signature, trust.load().unwrap()).unwrap()
    }

    fn connect(&self) -> Connection {
        Connection::open(self.server.url())
    }

    fn token(&self, role: Role) -> String {
        match role {
            Role::Holder => self.lease().1,
            role => self.engine.call(CreateToken { role, name: None }).unwrap().token,
        }
    }

    /// A new root lease's id and token.
    fn lease(&self) -> (String, String) {
        let workspace = self.folder.path().join("work");
        fs::create_dir_all(&workspace).unwrap();
        let issue = Issue::new(example("agent.json")).in_workspace(&workspace).unwrap();
        let lease = json!(self.engine.call(issue).unwrap().into_lease().unwrap());
        let lease_id = lease["lease_id"].as_str().unwrap().to_owned();
        let token = self.engine.call(CreateLeaseToken { lease_id: lease_id.clone() }).unwrap();
        (lease_id, token.token)
    }

    fn records(&self) -> u64 {
        self.engine
            .raw_journal()
            .read(|snapshot| Ok::<_, ambitgate::Error>(snapshot.size()))
            .unwrap()
    }
}

fn on_any_port() -> Settings {
    Settings { listen: "127.0.0.1:0".parse().unwrap(), ..Settings::default() }
}

fn example(name: &str) -> Value {
    serde_json::from_slice(&fs::read(repository().join("examples").join(name)).unwrap()).unwrap()
}

/// A request to the gate for one chunk of `source`, indexed under `r1`.
fn asking_for(source: &str) -> Value {
    json!({"request_id": "q", "candidates": [candidate("r1", source)]})
}
