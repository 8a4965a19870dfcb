//! The real Claude Code, Codex and Gemini CLI, driven by a scripted model.
//!
//! Every command runs as an ordinary user, in a network namespace that has only loopback.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::{Outcome, TestHome, copy, tool};

/// The only key that the model accepts.
pub const KEY: &str = "made-up-key-for-the-scripted-model";
/// What the model says after its last step.
pub const DONE: &str = "The script is over.";
/// The default policy has a provider on this port.
const PORT: u16 = 1234;
const NOBODY: u32 = 65534;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
}

impl Agent {
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// The variables that hold the key and the base URL.
    fn variables(self, url: &str) -> [(&'static str, String); 2] {
        let (key, base, path) = match self {
            Self::Claude => ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
            Self::Codex => ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
            Self::Gemini => ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""),
        };
        [(key, KEY.into()), (base, format!("{url}{path}"))]
    }

    /// One task, with none of the client's own questions.
    fn arguments(self, url: &str) -> Vec<String> {
        let line = match self {
            Self::Claude => "-p work --dangerously-skip-permissions".into(),
            Self::Codex => format!(
                "exec work --skip-git-repo-check -m gpt-5.5 -c model_provider=scripted \
                 -c model_providers.scripted={{name='scripted',base_url='{url}/v1',env_key='OPENAI_API_KEY'}}"
            ),
            Self::Gemini => "-p work --yolo --skip-trust -m gemini-2.5-pro".into(),
        };
        line.split(' ').map(String::from).collect()
    }
}

/// One tool call of the model's. Paths are relative to the working folder.
#[derive(Debug, Clone)]
pub enum Step {
    Shell(String),
    Read(String),
    Write(String, String),
    Tool(String, Value),
}

impl Step {
    pub fn shell(line: &str) -> Self {
        Self::Shell(line.into())
    }

    /// Codex has no tool for this, and uses `cat`.
    pub fn read(path: &str) -> Self {
        Self::Read(path.into())
    }

    /// Claude Code replaces only a file that it has read.
    pub fn write(path: &str, text: &str) -> Self {
        Self::Write(path.into(), text.into())
    }

    pub fn tool(name: &str, input: Value) -> Self {
        Self::Tool(name.into(), input)
    }

    fn call(&self, agent: Agent, home: &TestHome) -> Value {
        let (tool, input) = match (self, agent) {
            (Self::Tool(name, input), _) => (name.as_str(), input.clone()),
            (Self::Shell(line), Agent::Claude) => ("Bash", json!({"command": line})),
            (Self::Shell(line), Agent::Gemini) => ("run_shell_command", json!({"command": line})),
            (Self::Shell(line), Agent::Codex) => {
                ("exec_command", json!({"cmd": line, "yield_time_ms": 30_000}))
            }
            (Self::Read(path), Agent::Codex) => {
                return Self::Shell(format!("cat {path}")).call(agent, home);
            }
            (Self::Read(path), _) => {
                let tool = if agent == Agent::Claude { "Read" } else { "read_file" };
                (tool, json!({"file_path": home.path(path)}))
            }
            (Self::Write(path, text), Agent::Codex) => {
                let lines: String = text.lines().map(|line| format!("+{line}\n")).collect();
                let patch = format!("*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch");
                ("apply_patch", patch.into())
            }
            (Self::Write(path, text), _) => {
                let tool = if agent == Agent::Claude { "Write" } else { "write_file" };
                (tool, json!({"file_path": home.path(path), "content": text}))
            }
        };
        json!({"tool": tool, "input": input})
    }
}

/// A user who has installed ambitgate and the three clients.
#[derive(derive_more::Deref)]
pub struct Rig {
    #[deref]
    home: TestHome,
    /// Whom commands run as, if not whoever runs the tests.
    id: Option<u32>,
}

impl Rig {
    /// `None` is a reported skip.
    pub fn new(ambitgate: &str) -> Option<Self> {
        let (agents, node) = (tool("agents/node_modules")?, tool("node")?);
        let home = TestHome::new(ambitgate);
        let root = home.root();
        // The user may be unable to reach the checkout, and so gets copies.
        copy(ambitgate.as_ref(), &root.join("bin/ambitgate"));
        copy(&agents.canonicalize().unwrap(), &root.join("agents/node_modules"));
        for part in ["bin", "lib"] {
            copy(&node.join(part), &root.join("node").join(part));
        }
        let rig = Self { id: (root.metadata().unwrap().uid() == 0).then_some(NOBODY), home };
        let prepare = "mkdir -m 700 home user rig && chmod 755 .";
        Outcome::of(Command::new("sh").args(["-c", prepare]).current_dir(rig.root())).exits(0);
        rig.write("../rig/model.py", include_str!("model.py"));
        rig.write("../user/.gitconfig", "[user]\nname = Test\nemail = test@example.test\n");
        // With a base URL and no stated choice, Gemini CLI takes the key for a gateway's.
        let login = json!({"security": {"auth": {"selectedType": "gemini-api-key"}}});
        rig.write("../user/.gemini/settings.json", login.to_string());
        Some(rig)
    }

    /// Runs a script that must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Outcome {
        let session = json!({"steps": [], "port": PORT, "tls": null});
        Outcome::of(self.isolated(session).args(["sh", "-ec", script])).exits(0)
    }

    pub fn session(&self, agent: Agent) -> Session<'_> {
        let (launcher, arguments, variables) = Default::default();
        Session { rig: self, agent, launcher, arguments, variables, tls: None }
    }

    /// The start of a command line, whose rest runs beside the model.
    fn isolated(&self, mut session: Value) -> Command {
        (session["key"], session["done"]) = (KEY.into(), DONE.into());
        self.write("../rig/session.json", session.to_string());
        let at = |path: &str| self.root().join(path);
        let own = ["bin", "agents/node_modules/.bin", "node/bin"].map(at);
        let system = ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from);
        let mut command = self.program("/usr/bin/python3");
        command.env("PATH", std::env::join_paths(own.iter().chain(&system)).unwrap());
        command.env("SHELL", "/bin/bash").env("LANG", "C.UTF-8");
        // The copy of Node.js would look in the checkout, and stop if it may not.
        command.env("OPENSSL_CONF", "/dev/null");
        command.args(["rig/model.py", "rig/session.json", "rig/report.json"].map(at));
        if let Some(id) = self.id {
            let folders = ["home", "rig", "user", "work"].map(at);
            let owner = format!("{id}:{id}");
            Outcome::of(Command::new("chown").args(["-R", &owner]).args(folders)).exits(0);
            command.uid(id).gid(id);
        }
        command
    }
}

/// One start of a client.
#[must_use]
pub struct Session<'a> {
    rig: &'a Rig,
    agent: Agent,
    launcher: Vec<String>,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
    tls: Option<(String, [PathBuf; 2])>,
}

/// What a session left.
#[derive(Debug)]
pub struct Played {
    pub outcome: Outcome,
    /// What the client told the model about each step.
    pub results: Vec<String>,
    /// The `path`, `headers`, `body`, `status`, `input_tokens` and `output_tokens` of each request.
    pub requests: Vec<Value>,
}

impl Session<'_> {
    /// Starts the client with `ambitgate WORDS -- CLIENT`.
    pub fn under(self, words: &str) -> Self {
        let words = ["ambitgate"].into_iter().chain(words.split_whitespace()).chain(["--"]);
        Self { launcher: words.map(String::from).collect(), ..self }
    }

    /// Puts these words right before the client's name.
    pub fn through(mut self, words: &str) -> Self {
        self.launcher.extend(words.split_whitespace().map(String::from));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|argument| argument.to_string()));
        self
    }

    /// Serves the model as `https://HOST`, on port 443 of loopback.
    pub fn tls(self, host: &str, certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> Self {
        let keep = |from: &Path, name| self.rig.write(name, fs::read(from).unwrap());
        let files = [
            keep(certificate.as_ref(), "../rig/model.crt"),
            keep(key.as_ref(), "../rig/model.key"),
        ];
        Self { tls: Some((host.into(), files)), ..self }
    }

    pub fn play(self, steps: &[Step]) -> Played {
        let Self { rig, agent, launcher, arguments, variables, tls } = self;
        let (url, port, tls) = match tls {
            Some((host, files)) => (format!("https://{host}"), 443, Some(files)),
            None => (format!("http://127.0.0.1:{PORT}"), PORT, None),
        };
        let steps = Vec::from_iter(steps.iter().map(|step| step.call(agent, rig)));
        let mut command = rig.isolated(json!({"steps": steps, "port": port, "tls": tls}));
        command.args(launcher).arg(agent.name()).args(agent.arguments(&url)).args(arguments);
        let report = rig.write("../rig/report.json", "");
        fs::remove_file(&report).unwrap();
        let outcome = Outcome::of(command.envs(agent.variables(&url)).envs(variables));
        assert!(report.exists(), "the model failed:\n{}\n{}", outcome.stdout, outcome.stderr);
        let mut report: Value = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
        Played {
            outcome,
            results: serde_json::from_value(report["results"].take()).unwrap(),
            requests: serde_json::from_value(report["requests"].take()).unwrap(),
        }
    }
}
