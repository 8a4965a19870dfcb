//! `--manifest`: one lease for each conversation.

use std::process::Stdio;
use std::{fs, thread};

use ambitgate_testkit::{Outcome, eventually};
use serde_json::{Value, json};

use crate::{Project, blocks, manifest, passes};

const MANIFEST: [&str; 2] = ["--manifest", "agent.json"];

fn read(project: &Project, conversation: &str) -> Value {
    let mut call = project.call("Read", json!({"file_path": "a"}));
    call["session_id"] = conversation.into();
    call
}

fn with_budget(budget: Value) -> Project {
    let (project, mut manifest) = (Project::new(), manifest());
    manifest["budget"] = budget;
    project.home.write("agent.json", manifest.to_string());
    project
}

fn leases(project: &Project) -> usize {
    project.home.json(0, &["journal", "log", "--kind", "lease.granted"]).as_array().unwrap().len()
}

#[test]
fn a_conversation_keeps_its_lease_whatever_becomes_of_the_manifest() {
    let project = with_budget(json!({"steps": 1}));
    passes(project.hook(&MANIFEST, &read(&project, "one")));
    project.home.write("agent.json", manifest().to_string());
    blocks(project.hook(&MANIFEST, &read(&project, "one")), "the budget of steps is used up");
    passes(project.hook(&MANIFEST, &read(&project, "two")));
    blocks(project.hook(&MANIFEST, &read(&project, "")), "session_id");
    assert_eq!(leases(&project), 2);
}

#[test]
fn calls_that_start_together_share_one_lease() {
    let project = Project::new();
    let call = project.home.write("call.json", read(&project, "one").to_string());
    let hook = || {
        let mut command =
            project.home.command(&["hook", "claude-code", "--manifest", "agent.json"]);
        passes(Outcome::of(command.stdin(Stdio::from(fs::File::open(&call).unwrap()))));
    };
    thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(hook))));
    assert_eq!(leases(&project), 1);
}

#[test]
fn an_expired_lease_is_replaced_only_when_asked() {
    let project = with_budget(json!({"wall_clock_ms": 1}));
    let call = read(&project, "one");
    eventually("expiry", || {
        project.hook(&MANIFEST, &call).stderr.contains("expired").then_some(())
    });
    project.home.write("agent.json", manifest().to_string());
    blocks(project.hook(&MANIFEST, &call), "the lease has expired");
    passes(project.hook(&["--manifest", "agent.json", "--renew"], &call));
}

#[test]
fn the_workspace_is_the_project_and_not_where_the_shell_has_gone() {
    let project = Project::new();
    let mut call = project.call("Write", json!({"file_path": "a.rs"}));
    call["cwd"] = json!(project.home.write("src/a.rs", "").parent());
    let mut command = project.home.command(&["hook", "claude-code", "--manifest", "agent.json"]);
    command.env("CLAUDE_PROJECT_DIR", project.home.path(""));
    passes(project.feed(command, call.to_string()));
}
