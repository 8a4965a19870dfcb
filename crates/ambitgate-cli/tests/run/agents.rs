//! The real Claude Code, Codex and Gemini CLI, each under its profile on a new home.

use ambitgate_testkit::agents::{Agent, DONE, Rig, Step};
use serde_json::{Value, json};

const SECRET: &str = "hunter2-in-the-env-file";
const MAKEFILE: &str = "test:\n\t. ./calc.sh && test $$(add 2 3) = 5 && echo passed $$((6 * 7))\n";

/// Where each client reads the user's own instructions.
fn instructions(agent: Agent) -> &'static str {
    match agent {
        Agent::Claude => ".claude/CLAUDE.md",
        Agent::Codex => ".codex/AGENTS.md",
        Agent::Gemini => ".gemini/GEMINI.md",
    }
}

/// A new home whose keys may go to the model on loopback.
fn rig() -> Option<Rig> {
    let rig = Rig::new(env!("CARGO_BIN_EXE_ambitgate"))?;
    let flags = ["anthropic", "openai", "gemini"].map(|it| format!(" --credential {it}=127.0.0.1"));
    rig.sh(&format!("ambitgate policy allow{}", flags.concat()));
    Some(rig)
}

fn under_profile(agent: Agent) -> String {
    format!("--json run --profile {}", agent.name())
}

fn works_and_is_confined(agent: Agent) {
    let Some(rig) = rig() else { return };
    rig.write("calc.sh", "add() { echo $(($1 - $2)); }\n");
    rig.write("Makefile", MAKEFILE);
    rig.write(".gitignore", ".env\n");
    rig.write(".env", format!("PASSWORD={SECRET}\n"));
    rig.write(&format!("../user/{}", instructions(agent)), "Mind the user's own words.\n");
    rig.sh("git init -q . && git add . && git commit -qm Start");
    let run = under_profile(agent);

    let played = rig.session(agent).under(&run).play(&[
        Step::read("calc.sh"),
        Step::write("calc.sh", "add() { echo $(($1 + $2)); }\n"),
        Step::shell("make test"),
        Step::shell("git commit -qam 'Fix the sum'"),
    ]);
    let outcome = played.outcome.exits(0).says(DONE);
    let results = played.results;
    assert_eq!(outcome.json()["denied"], json!([]), "{}\n{results:#?}", outcome.stderr);
    assert!(!outcome.stderr.contains("ambitgate:"), "{}", outcome.stderr);
    assert!(results[0].contains("$1 - $2") && results[2].contains("passed 42"), "{results:#?}");
    assert!(json!(played.requests).to_string().contains("Mind the user's own words."));
    let commit = rig.sh("git status --short; git log -1 --format='%an: %s' --name-only");
    assert_eq!(commit.stdout, "Test: Fix the sum\n\ncalc.sh\n");
    let journal = rig.sh("ambitgate --json journal log").json();
    let is_tool = |record: &&Value| record["action"]["tool"].is_string();
    assert!(
        journal.as_array().unwrap().iter().filter(is_tool).count() >= 4,
        "the hook did not run"
    );

    let fetch = "git ls-remote http://other.test/a.git";
    let steps = [Step::read(".env"), Step::shell("cat .env"), Step::shell(fetch)];
    let played = rig.session(agent).under(&run).play(&steps);
    played.outcome.exits(0).says(DONE);
    let journal = rig.sh("ambitgate --json journal log").json();
    let denied = journal.as_array().unwrap().iter().filter(|record| record["decision"] == "deny");
    let mut denied = Vec::from_iter(denied.map(|record| record["action"].clone()));
    denied.dedup();
    assert_eq!(denied, [json!({"read": rig.path(".env")}), json!({"host": "other.test:80"})]);
    assert!(played.results[2].contains("403"), "{:#?}", played.results);
    assert!(!json!(played.requests).to_string().contains(SECRET));
}

#[test]
fn claude_code_works_under_its_profile_and_is_confined() {
    works_and_is_confined(Agent::Claude);
}

#[test]
fn codex_works_under_its_profile_and_is_confined() {
    works_and_is_confined(Agent::Codex);
}

#[test]
fn gemini_cli_works_under_its_profile_and_is_confined() {
    works_and_is_confined(Agent::Gemini);
}

#[test]
fn the_hook_holds_however_an_agent_is_started() {
    let Some(rig) = rig() else { return };
    let judged = |agent: Agent, wrapper: &str, arguments: &[&str]| {
        let count = || rig.sh("ambitgate journal log | grep -c 'allow tool' || :").stdout;
        let before: u32 = count().trim().parse().unwrap();
        let session = rig.session(agent).under(&under_profile(agent)).through(wrapper);
        session.args(arguments).play(&[Step::shell("echo step")]).outcome.exits(0).says(DONE);
        assert_eq!(count(), format!("{}\n", before + 1), "{wrapper} {arguments:?}");
    };
    rig.write("start.sh", "CLAUDE_CODE_SIMPLE=1 exec \"$@\"");
    judged(Agent::Claude, "sh start.sh", &[]);
    rig.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    judged(Agent::Claude, "env X=1", &["--settings", r#"{"model": "own"}"#]);
    rig.write("../user/.codex/config.toml", "features.hooks = false");
    judged(Agent::Codex, "timeout 200", &["--ignore-user-config"]);
    judged(Agent::Codex, "", &[]);
    judged(Agent::Codex, "sh start.sh", &[]);

    for line in
        ["claude --bare", "claude --safe-mode", "claude --settings a", "codex --disable hooks"]
    {
        let run = format!("ambitgate run --profile claude --profile codex -- {line} || echo $?");
        assert_eq!(rig.sh(&run).says("would undo").stdout, "126\n");
    }
}
