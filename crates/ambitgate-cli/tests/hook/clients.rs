//! The real Claude Code, Codex and Gemini CLI, with the hook as `hook install` leaves it.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt as _;
use std::os::unix::process::CommandExt as _;
use std::time::Duration;
use std::{fs, thread};

use ambitgate_testkit::Outcome;
use ambitgate_testkit::agents::{Agent, DONE, KEY, Played, Rig, Step};
use ambitgate_testkit::lease::manifest;
use serde_json::{Value, json};

/// A repository with the hook installed, by a copy of the program that a test can break.
fn installed(agent: Agent, scope: &str) -> Option<Rig> {
    let rig = Rig::new(env!("CARGO_BIN_EXE_ambitgate"))?;
    let tools = "Bash EnterWorktree Read Write apply_patch read_file run_shell_command write_file";
    let allow = json!({
        "tools": Vec::from_iter(tools.split(' ')),
        "read_paths": ["**"],
        "write_paths": ["src/**"],
        "commands": ["cat", "seq", "touch"],
    });
    let deny = json!({"commands": [], "paths": ["secret.txt"], "hosts": []});
    let declared = manifest(json!({"allow": allow, "deny": deny, "approvals": ["touch"]}));
    rig.write("agent.json", declared.to_string());
    rig.sh(&format!(
        r#"mkdir src tools ~/.codex; echo hunter2 > secret.txt; touch src/a; git init -q; git add src; git commit -qm one
        printf '[projects."%s"]\ntrust_level = "trusted"\n' "$PWD" > ~/.codex/config.toml
        cp "$(command -v ambitgate)" tools
        tools/ambitgate hook install --agent {} --scope {scope} --manifest agent.json"#,
        agent.name()
    ));
    Some(rig)
}

/// Runs the program as the rig's user, beside a session.
fn operator(rig: &Rig, args: &[&str]) -> Value {
    let owner = rig.home().metadata().unwrap();
    let mut command = rig.program(rig.root().join("bin/ambitgate"));
    Outcome::of(command.uid(owner.uid()).gid(owner.gid()).arg("--json").args(args)).exits(0).json()
}

/// Plays the steps, while a person approves the first request and rejects the others.
fn play(rig: &Rig, agent: Agent, steps: &[Step]) -> Played {
    // Codex's own sandbox is not what is tested.
    let args: &[_] = if agent == Agent::Codex { &["-s", "danger-full-access"] } else { &[] };
    thread::scope(|scope| {
        let session = rig.session(agent).args(args).env("GEMINI_CLI_TRUST_WORKSPACE", "true");
        let session = scope.spawn(|| session.play(steps));
        let mut answer = "approve";
        while !session.is_finished() {
            thread::sleep(Duration::from_millis(300));
            if let Some(id) = operator(rig, &["approvals", "list"])[0]["id"].as_str() {
                operator(rig, &["approvals", std::mem::replace(&mut answer, "reject"), id]);
            }
        }
        session.join().unwrap()
    })
}

fn allows_denies_asks_and_fails_closed(agent: Agent, scope: &str) -> Option<(Rig, Played)> {
    let rig = installed(agent, scope)?;
    operator(&rig, &["init"]);
    let steps = [
        Step::write("src/allowed", "text"),
        Step::read("secret.txt"),
        Step::write("denied", "text"),
        Step::shell("touch src/approved"),
        Step::shell("touch src/rejected"),
        Step::shell("seq 1 > src/last"),
    ];
    let played = play(&rig, agent, &steps);
    let results = &played.results;
    assert!(played.outcome.stdout.contains(DONE), "{:?}", played.outcome);
    assert!(
        results[1].contains("the path is denied") && !results[1].contains("hunter2"),
        "{results:#?}"
    );
    assert!(results[2].contains("`denied` in allow.write_paths"), "{results:#?}");
    let made = ["src/allowed", "denied", "src/approved", "src/rejected", "src/last"];
    // Claude Code puts the question itself, and with no terminal the answer is no.
    let (is_queued, question) = (agent != Agent::Claude, "needs your approval of command touch");
    assert_eq!(
        made.map(|it| rig.path(it).exists()),
        [true, false, is_queued, false, true],
        "{results:#?}"
    );
    assert!(results[4].contains(if is_queued { "rejected" } else { question }), "{results:#?}");
    assert_eq!(operator(&rig, &["journal", "replay"])["mismatched"], 0);

    // A hook that ends with status 1 and says nothing would let the call through by itself.
    fs::remove_file(rig.path("tools/ambitgate")).unwrap();
    rig.sh("printf '#!/bin/sh\\nexit 1\\n' > tools/ambitgate; chmod +x tools/ambitgate");
    let failed = play(&rig, agent, &[Step::shell("seq 1 > src/unjudged")]);
    assert!(
        failed.results.len() == 1 && !rig.path("src/unjudged").exists(),
        "{:#?}",
        failed.results
    );
    Some((rig, played))
}

/// Asserts that the default policy and the agent's profile have each tool that it offers.
fn are_all_granted(rig: &Rig, agent: Agent, offered: BTreeSet<&str>, at_least: usize) {
    assert!(offered.len() >= at_least, "{offered:?}");
    let profile = ambitgate_testkit::repository()
        .join(format!("crates/ambitgate-run/profiles/{}.toml", agent.name()));
    for list in [rig.home().join("policy.toml"), profile] {
        let text = fs::read_to_string(&list).unwrap();
        let tools = text.split_once("\ntools = [").unwrap().1.split_once(']').unwrap().0;
        let lacking =
            Vec::from_iter(offered.iter().filter(|it| !tools.contains(&format!("\"{it}\""))));
        assert!(lacking.is_empty(), "{} lacks {lacking:?}", list.display());
    }
}

/// The names in a list of tools, and in the groups that it has.
fn names(tools: &Value) -> Vec<&str> {
    let each = tools.as_array().into_iter().flatten();
    each.flat_map(|tool| match tool.get("tools").or(tool.get("functionDeclarations")) {
        Some(group) => names(group),
        None => Vec::from_iter(tool["name"].as_str()),
    })
    .collect()
}

fn offered(played: &Played) -> BTreeSet<&str> {
    played.requests.iter().flat_map(|request| names(&request["body"]["tools"])).collect()
}

#[test]
fn claude_code() {
    let Some((rig, played)) = allows_denies_asks_and_fails_closed(Agent::Claude, "local") else {
        return;
    };
    // Tools that are loaded on demand are listed in the prompt, one on each line.
    let prompt = json!(played.requests).to_string();
    let deferred = prompt.split_once("before calling them:\\n").map_or("", |it| it.1);
    let deferred = deferred.split("\\n").take_while(|name| name.starts_with(char::is_uppercase));
    let mut tools = offered(&played);
    tools.extend(deferred);
    tools.remove("DeferredToolPlaceholder");
    are_all_granted(&rig, Agent::Claude, tools, 20);
}

#[test]
fn codex() {
    let Some((rig, played)) = allows_denies_asks_and_fails_closed(Agent::Codex, "local") else {
        return;
    };
    // Its default model gets other tools, and most of those inside a script's tool.
    rig.sh(&format!(
        "KEY={KEY} codex exec work -c model_provider=m \
         -c 'model_providers.m={{name=\"m\",base_url=\"http://127.0.0.1:1234/v1\",env_key=\"KEY\"}}'"
    ));
    let report: Value =
        serde_json::from_slice(&fs::read(rig.path("../rig/report.json")).unwrap()).unwrap();
    let mut tools = offered(&played);
    tools.extend(
        report["requests"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["body"]["input"].as_array())
            .flatten()
            .flat_map(|it| names(&it["tools"])),
    );
    // The hook sees the first as `Bash`, and is not called for the others.
    tools.retain(|name| !["exec_command", "exec", "wait", "write_stdin"].contains(name));
    are_all_granted(&rig, Agent::Codex, tools, 10);
}

#[test]
fn gemini_cli() {
    let Some((rig, played)) = allows_denies_asks_and_fails_closed(Agent::Gemini, "local") else {
        return;
    };
    are_all_granted(&rig, Agent::Gemini, offered(&played), 12);
}

#[test]
fn codex_trusts_the_hook_in_the_users_settings_too() {
    let Some(rig) = installed(Agent::Codex, "user") else { return };
    let results = play(&rig, Agent::Codex, &[Step::read("secret.txt")]).results;
    assert!(results[0].contains("the path is denied"), "{results:#?}");
}

#[test]
fn claude_code_uses_the_files_that_it_is_told_of_and_a_worktree() {
    let Some(rig) = installed(Agent::Claude, "user") else { return };
    let id = "0b6e57ef-2796-48ab-82d3-7f933ffe4e1a";
    let work = rig.path("").canonicalize().unwrap();
    let project = work.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let kept = format!("{}/user/.claude/projects/{project}", rig.root().display());
    let temporary = rig.root().join("user/tmp");
    let tasks = format!(
        "{}/claude-{}/{project}/{id}",
        temporary.display(),
        rig.home().metadata().unwrap().uid()
    );
    rig.sh("mkdir ~/tmp");
    let steps = [
        Step::shell("seq 100000"),
        Step::tool("Bash", json!({"command": "seq 3", "run_in_background": true})),
        Step::read(&format!("{kept}/{id}/tool-results/absent.txt")),
        Step::read(&format!("{tasks}/tasks/absent.output")),
        Step::write(&format!("{kept}/memory/fact.md"), "text"),
        Step::tool("EnterWorktree", json!({"name": "a"})),
        Step::write(".claude/worktrees/a/src/b", "text"),
        Step::write(".claude/worktrees/a/b", "text"),
    ];
    let session = rig.session(Agent::Claude).args(&["--session-id", id]);
    let results = session.env("TMPDIR", temporary.to_str().unwrap()).play(&steps).results;
    assert!(results[0].contains(&format!("{kept}/{id}/tool-results/")), "{results:#?}");
    assert!(results[1].contains(&format!("{tasks}/tasks/")), "{results:#?}");
    let blocked = Vec::from_iter(results.iter().map(|it| it.contains("blocked by ambitgate")));
    assert_eq!(blocked, [false, false, false, false, false, false, false, true], "{results:#?}");
    assert!(rig.path(&format!("{kept}/memory/fact.md")).exists());
}
