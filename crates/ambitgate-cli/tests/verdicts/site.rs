//! A home with one lease, its files, and a server on loopback that every test name leads to.

use std::cell::OnceCell;
use std::fs;
use std::io::{BufRead as _, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use ambitgate_testkit::TestHome;
use ambitgate_testkit::lease::manifest;
use serde_json::json;

pub struct Site {
    server: OnceCell<(Process, String)>,
    proxy: OnceCell<(Process, String)>,
    origin: TcpListener,
    pub home: TestHome,
    pub lease: String,
    pub token: String,
}

impl Site {
    pub fn new() -> Self {
        let home = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
        let origin = TcpListener::bind("127.0.0.1:0").unwrap();
        let tools = ["run", "Bash", "Read", "WebFetch", "Write", "files/echo", "files/danger"];
        let (port, hosts) = (origin.local_addr().unwrap().port(), ["ok.test", "*.wild.test"]);
        let policy = format!(
            r#"providers = []
            allow = {{ tools = {tools:?}, hosts = {hosts:?} }}
            egress.ports = [{port}]
            egress.resolve = {{ "ok.test" = "127.0.0.1", "a.wild.test" = "127.0.0.1" }}"#
        );
        let manifest = manifest(json!({
            "allow": {
                "tools": tools,
                "read_paths": ["src/**"],
                "write_paths": ["src/*.ts"],
                "hosts": hosts,
                "commands": ["bash", "ls", "touch"],
            },
            "deny": {"commands": ["mv"], "paths": [], "hosts": ["bad.wild.test"]},
            "approvals": ["touch", "files/danger"],
        }));
        home.run(&["init"]).exits(0);
        fs::write(home.home().join("policy.toml"), policy).unwrap();
        home.write("agent.json", manifest.to_string());
        for file in ["src/a.ts", "src/.env", "notes.md"] {
            home.write(file, "text\n");
        }
        std::os::unix::fs::symlink(".env", home.path("src/link")).unwrap();
        let line = |args: &[&str]| home.run(args).exits(0).stdout.trim().to_owned();
        let lease = line(&["lease", "issue", "agent.json", "--quiet"]);
        let token = line(&["lease", "token", &lease]);
        Self { server: OnceCell::new(), proxy: OnceCell::new(), origin, home, lease, token }
    }

    pub fn target(&self, host: &str) -> String {
        host.replace("PORT", &self.origin.local_addr().unwrap().port().to_string())
    }

    /// The URL of `serve`.
    pub fn server(&self) -> &str {
        &self.server.get_or_init(|| self.listening("serve")).1
    }

    /// The address of `proxy`.
    pub fn proxy(&self) -> &str {
        &self.proxy.get_or_init(|| self.listening("proxy")).1
    }

    /// The code of each denial in the journal.
    pub fn denials(&self) -> Vec<String> {
        let log = self.home.json(0, &["journal", "log", "--status", "deny"]);
        let codes = log.as_array().unwrap().iter().filter_map(|record| record["code"].as_str());
        codes.map(String::from).collect()
    }

    /// Rejects what waits for a person, and says whether anything did.
    pub fn reject_pending(&self) -> bool {
        let pending = self.home.json(0, &["approvals", "list"]);
        let id = pending[0]["id"].as_str();
        id.map(|id| self.home.run(&["approvals", "reject", id]).exits(0)).is_some()
    }

    fn listening(&self, command: &str) -> (Process, String) {
        let mut command = self.home.command(&[command, "--listen", "127.0.0.1:0"]);
        let mut process = Process::start(&mut command);
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        (process, line.trim().strip_prefix("listening on ").unwrap().into())
    }
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        Self(command.spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
