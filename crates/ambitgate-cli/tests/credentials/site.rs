//! A user whose policy has credentials for a TLS server on loopback, `api.test`.

use std::io::{BufRead as _, BufReader, Lines};
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use ambitgate_testkit::lease::manifest;
use ambitgate_testkit::{Outcome, TestHome, tool};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

pub const KEY: &str = "real-key-0123456789abcdef";
/// What the server answers to the key, as an agent sees it.
pub const ACCEPTED: &str = "accepted *************************";

pub const HOSTS: [&str; 3] = ["api.test", "open.test", "127.0.0.1"];

pub struct Site {
    home: TestHome,
    server: Child,
    requests: Lines<BufReader<ChildStdout>>,
    pub port: u16,
    pub url: String,
    tools: Vec<PathBuf>,
    path: Vec<PathBuf>,
}

impl Site {
    /// `tools` are recipes whose programs the agent finds. `None` is a reported skip.
    pub fn new(tools: &[&str]) -> Option<Self> {
        let home = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
        let mut path = vec![home.root().join("bin")];
        let tools = tools.iter().map(|name| Some(tool(name)?.canonicalize().unwrap()));
        let tools: Vec<_> = tools.collect::<Option<_>>()?;
        path.extend(tools.iter().map(|tool| tool.join("bin")));
        path.extend(env::split_paths(&env::var_os("PATH").unwrap()));
        for folder in ["bin", "user"] {
            fs::create_dir(home.root().join(folder)).unwrap();
        }
        symlink(env!("CARGO_BIN_EXE_ambitgate"), home.root().join("bin/ambitgate")).unwrap();
        certify(home.root(), &HOSTS);
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/credentials/server.mjs");
        let mut server = home.program(tool("node/bin/node")?);
        server.arg(script).arg(home.root()).arg(KEY).stdout(Stdio::piped());
        let mut server = server.spawn().unwrap();
        let mut requests = BufReader::new(server.stdout.take().unwrap()).lines();
        let port = requests.next().unwrap().unwrap().parse().unwrap();
        let site = Self {
            home,
            server,
            requests,
            port,
            url: format!("https://api.test:{port}"),
            tools,
            path,
        };
        site.run(&["init"]).exits(0);
        site.policy(r#"env = "API_KEY""#, "");
        Some(site)
    }

    /// `source` is the start of `[credentials.api]`.
    pub fn policy(&self, source: &str, more: &str) {
        let (port, tools) = (self.port, &self.tools);
        let mut text = format!(
            r#"
            providers = ["https://api.test:{port}", "https://open.test:{port}", "https://127.0.0.1:{port}"]
            egress.resolve = {{ "api.test" = "127.0.0.1", "open.test" = "127.0.0.1" }}
            allow.commands = ["sh", "cat", "curl", "fetch", "git", "grep", "java", "node", "python3"]
            deny.commands = []
            sandbox.read_only = {tools:?}
            prices.some-model = {{ input = 3, output = 15, cache_read = 0.3 }}
            {more}
            [credentials.api]
            {source}
            hosts = ["api.test", "127.0.0.1"]
            "#
        );
        for meter in ["anthropic", "openai", "gemini"] {
            let env = format!("{}_API_KEY", meter.to_uppercase());
            text += &format!(
                "[credentials.{meter}]\nenv = {env:?}\nmeter = {meter:?}\nhosts = ['api.test']\n"
            );
        }
        fs::write(self.home().join("policy.toml"), text).unwrap();
    }

    /// Saves `agent.json`, which holds `credentials` and has `changes`.
    pub fn manifest(&self, credentials: &[&str], mut changes: Value) {
        let tools =
            credentials.iter().map(|name| format!("credential:{name}")).chain(["run".into()]);
        changes["allow"] = json!({
            "tools": Vec::from_iter(tools),
            "hosts": HOSTS,
            "commands": ["sh", "cat", "curl", "fetch", "git", "grep", "java", "node", "python3"],
            "read_paths": ["**"],
            "write_paths": ["**"],
        });
        self.write("agent.json", manifest(changes).to_string());
    }

    /// The command as the user runs it: with the real keys, and trusting the server.
    pub fn ambitgate(&self, args: &[&str]) -> Command {
        let mut command = self.command(args);
        let keys = ["API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"];
        command.envs(keys.map(|name| (name, KEY))).env("SSL_CERT_FILE", self.root().join("ca.pem"));
        command.env("PATH", env::join_paths(&self.path).unwrap()).env("URL", &self.url);
        command
    }

    /// Runs a script under `agent.json`, with the server's URL in `$URL`.
    pub fn sh_command(&self, script: &str) -> Command {
        self.ambitgate(&["run", "agent.json", "--env", "URL", "--", "sh", "-ec", script])
    }

    pub fn sh(&self, script: &str) -> Outcome {
        Outcome::of(&mut self.sh_command(script))
    }

    pub fn outside(&self, script: &str) -> Outcome {
        let mut shell = self.program("sh");
        Outcome::of(shell.env("PATH", env::join_paths(&self.path).unwrap()).args(["-ec", script]))
            .exits(0)
    }

    pub fn records(&self, kind: &str) -> Vec<Value> {
        let mut all: Vec<Value> =
            serde_json::from_value(self.json(0, &["journal", "log"])).unwrap();
        all.retain(|record| record["kind"] == kind);
        all
    }

    /// Stops the server, and returns its line for each request. No file of the home has the key.
    pub fn finish(mut self) -> Vec<Value> {
        self.run(&["journal", "verify"]).exits(0);
        self.run(&["journal", "replay"]).exits(0);
        Outcome::of(Command::new("grep").args(["-r", KEY]).arg(self.home())).exits(1);
        self.server.kill().unwrap();
        self.requests.by_ref().map(|line| line.unwrap().parse().unwrap()).collect()
    }
}

impl Deref for Site {
    type Target = TestHome;

    fn deref(&self) -> &TestHome {
        &self.home
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// Writes `ca.pem`, and the server's certificate and key.
pub fn certify(folder: &Path, hosts: &[&str]) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "the test's own CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let names = Vec::from_iter(hosts.iter().map(|host| host.to_string()));
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(names).unwrap().signed_by(&key, &authority).unwrap();
    fs::write(folder.join("ca.pem"), authority.pem()).unwrap();
    fs::write(folder.join("server.pem"), leaf.pem()).unwrap();
    fs::write(folder.join("server.key"), key.serialize_pem()).unwrap();
}
