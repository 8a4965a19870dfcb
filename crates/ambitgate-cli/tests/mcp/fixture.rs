//! A home, a manifest, and servers to put behind the gateway.

use std::fs;
use std::io::{BufRead as _, BufReader};
use std::ops::Deref;
use std::process::{Child, Command, Stdio};

use ambitgate_testkit::lease::manifest;
use ambitgate_testkit::{TestHome, eventually};
use serde_json::{Value, json};

use crate::session::Session;

pub const AMBITGATE: &str = env!("CARGO_BIN_EXE_ambitgate");
pub const MOCK: [&str; 3] = ["--", "python3", "mock.py"];

/// The manifest `agent.json` and the policy both grant some tools of the server `s`.
pub struct Fixture(TestHome);

impl Fixture {
    /// Of the mock's tools, `secret` is not granted and `danger` needs an approval.
    pub fn new() -> Self {
        Self::granting(&["echo", "danger", "ask", "twin"], &["danger"])
    }

    pub fn granting(tools: &[&str], approvals: &[&str]) -> Self {
        let entries = |names: &[&str]| names.iter().map(|it| format!("s/{it}")).collect::<Vec<_>>();
        let (mut tools, home) = (entries(tools), TestHome::new(AMBITGATE));
        tools.push("run".into());
        fs::create_dir(home.home()).unwrap();
        fs::write(home.home().join("policy.toml"), format!("allow.tools = {tools:?}\n")).unwrap();
        let manifest = manifest(json!({
            "intent": {"purpose": "Try the gateway."},
            "allow": {
                "tools": tools,
                "commands": ["node", "python3", "sh"],
                "read_paths": ["**"],
                "write_paths": ["received.jsonl"],
            },
            "deny": {"paths": ["private/**"]},
            "approvals": entries(approvals),
        }));
        home.write("agent.json", manifest.to_string());
        home.write("mock.py", include_str!("peers/mock.py"));
        home.write("received.jsonl", "");
        Self(home)
    }

    pub fn with_policy(self, line: &str) -> Self {
        let file = self.home().join("policy.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap() + line).unwrap();
        self
    }

    pub fn with_budget(self, budget: Value) -> Self {
        let mut manifest: Value =
            serde_json::from_slice(&fs::read(self.path("agent.json")).unwrap()).unwrap();
        manifest["budget"] = budget;
        self.write("agent.json", manifest.to_string());
        self
    }

    /// `ambitgate mcp` with a lease of its own.
    pub fn gateway(&self, rest: &[&str]) -> Command {
        self.command(&[&["mcp", "--manifest", "agent.json", "--name", "s"], rest].concat())
    }

    pub fn mock(&self) -> Session {
        self.mock_with(&[])
    }

    pub fn mock_with(&self, options: &[&str]) -> Session {
        Session::start(self.gateway(&[options, &MOCK].concat()))
    }

    pub fn mock_over_http(&self) -> Listening {
        self.mock_over("http")
    }

    pub fn mock_over(&self, scheme: &str) -> Listening {
        Listening::start(
            Command::new("python3").args(["mock.py", scheme]).current_dir(self.path("")),
        )
    }

    /// All that has reached the mock.
    pub fn received(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.path("received.jsonl")).unwrap();
        text.lines().map_while(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn receives(&self, is_it: impl Fn(&Value) -> bool) -> Value {
        eventually("a message at the server", || self.received().into_iter().find(&is_it))
    }

    /// The ids of the tool calls that have reached the mock.
    pub fn calls_received(&self) -> Vec<i64> {
        let calls = self.received().into_iter().filter(|message| message["method"] == "tools/call");
        calls.map(|call| call["id"].as_i64().unwrap()).collect()
    }

    pub fn records(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(self.json(0, &["journal", "log", "--kind", kind])).unwrap()
    }

    /// `allow`, or the code of a denial, for each check.
    pub fn verdicts(&self) -> Vec<String> {
        let word = |check: &Value| {
            check.get("code").unwrap_or(&check["decision"]).as_str().map(Into::into)
        };
        self.records("lease.check").iter().filter_map(word).collect()
    }

    /// The newest root lease, as `lease show` has it.
    pub fn lease(&self) -> Value {
        self.json(0, &["lease", "show", &self.lease_id()])
    }

    pub fn lease_id(&self) -> String {
        self.json(0, &["lease", "list"])[0]["lease_id"].as_str().unwrap().into()
    }

    /// Waits until `count` requests wait for a person, and returns them.
    pub fn queue_of(&self, count: usize) -> Vec<Value> {
        eventually("the queue of approvals", || {
            self.json(0, &["approvals", "list"]).as_array().filter(|it| it.len() == count).cloned()
        })
    }

    pub fn answer(&self, verb: &str, request: &Value) {
        self.run(&["approvals", verb, request["id"].as_str().unwrap()]).exits(0);
    }
}

impl Deref for Fixture {
    type Target = TestHome;

    fn deref(&self) -> &TestHome {
        &self.0
    }
}

/// A server on loopback, whose first line of output ends in its URL.
pub struct Listening {
    pub child: Child,
    pub url: String,
}

impl Listening {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self { child, url: line.rsplit(' ').next().unwrap().into() }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
