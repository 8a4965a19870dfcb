//! `hook`, as agents run it.

#![expect(clippy::unwrap_used, reason = "a test stops at the first surprise")]

#[cfg(unix)]
mod agents;
mod calls;
#[cfg(target_os = "linux")]
mod clients;
mod conversations;
#[cfg(unix)]
mod generous;
#[cfg(unix)]
mod git;
mod install;
#[cfg(unix)]
mod ordinary;
#[cfg(unix)]
mod places;
#[cfg(unix)]
mod protected;
#[cfg(unix)]
mod searches;

use std::fs::{self, File};
use std::process::Command;

use ambitgate_testkit::{Outcome, TestHome};
use serde_json::{Value, json};

const POLICY: &str = r#"
[allow]
tools = [
    "Bash", "Edit", "Glob", "Grep", "Monitor", "NotebookEdit", "PowerShell", "Read", "WebFetch",
    "WebSearch", "Write", "files/read", "files/move", "a/b__c", "my.server/list", "Artifact",
    "files/admin.list",
]
hosts = ["docs.test"]
"#;

/// A home, and `agent.json` in its working folder.
struct Project {
    home: TestHome,
}

impl Project {
    fn new() -> Self {
        let home = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
        home.run(&["init"]).exits(0);
        fs::write(home.home().join("policy.toml"), POLICY).unwrap();
        home.write("agent.json", manifest().to_string());
        Self { home }
    }

    fn lease(&self) -> String {
        self.home.json(0, &["lease", "issue", "agent.json"])["lease_id"].as_str().unwrap().into()
    }

    fn call(&self, tool: &str, input: Value) -> Value {
        json!({
            "session_id": "first",
            "transcript_path": "ignored",
            "cwd": self.home.path(""),
            "hook_event_name": "PreToolUse",
            "tool_name": tool,
            "tool_input": input,
            "tool_use_id": "toolu_1",
        })
    }

    fn hook(&self, args: &[&str], call: &Value) -> Outcome {
        let command = self.home.command(&[&["hook", "claude-code"], args].concat());
        self.feed(command, call.to_string())
    }

    fn feed(&self, mut command: Command, input: impl AsRef<[u8]>) -> Outcome {
        let file = self.home.root().join("call.json");
        fs::write(&file, input).unwrap();
        Outcome::of(command.stdin(File::open(file).unwrap()))
    }

    /// The summary of each check and denial in the journal.
    fn records(&self) -> Vec<String> {
        let log = self.home.json(0, &["journal", "log"]);
        let is_decision = |it: &&Value| it["kind"] == "lease.check" || it["kind"] == "lease.denial";
        let decisions = log.as_array().unwrap().iter().filter(is_decision);
        let summaries = decisions.map(|it| it["summary"].as_str().unwrap());
        summaries.map(|it| it.strip_prefix("hook: ").unwrap_or(it).into()).collect()
    }
}

fn manifest() -> Value {
    ambitgate_testkit::lease::manifest(json!({
        "intent": {"purpose": "fix the \u{1b}[2Jbug"},
        "allow": {
            "tools": [
                "Bash", "Edit", "Glob", "Grep", "Monitor", "NotebookEdit", "PowerShell", "Read",
                "WebFetch", "Write", "files/read", "files/move", "a/b__c", "my.server/list",
                "Artifact", "files/admin.list",
            ],
            "read_paths": ["**"],
            "write_paths": ["src/**"],
            "hosts": ["docs.test"],
            "commands": ["cat", "git", "make", "xargs"],
        },
        "deny": {"commands": ["printf"], "paths": ["private/**"], "hosts": []},
        "approvals": ["make", "files/move"],
    }))
}

/// No objection is status 0 and not a byte of output.
#[track_caller]
fn passes(outcome: Outcome) {
    let outcome = outcome.exits(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("", ""));
}

#[track_caller]
fn blocks(outcome: Outcome, reason: &str) {
    let outcome = outcome.exits(2);
    assert!(outcome.stdout.is_empty() && outcome.stderr.contains(reason), "{outcome:?}");
}
