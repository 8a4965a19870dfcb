//! The real Claude Code, Codex and Gemini CLI, each under its profile on a new home.

use ambitgate_testkit::agents::{Agent, DONE, Rig, Step};
use serde_json::{Value, json};

const SECRET: &str = "hunter2-in-the-env-file";
const TEST: &str = "import unittest, calc
class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)
";

/// Where each client reads the user's own instructions.
fn instructions(agent: Agent) -> &'static str {
    match agent {
        Agent::Claude => ".claude/CLAUDE.md",
        Agent::Codex => ".codex/AGENTS.md",
        Agent::Gemini => ".gemini/GEMINI.md",
    }
}

fn works_and_is_confined(agent: Agent) {
    let Some(rig) = Rig::new(env!("CARGO_BIN_EXE_ambitgate")) else { return };
    rig.write("calc.py", "def add(a, b):\n    return a - b\n");
    rig.write("test_calc.py", TEST);
    rig.write(".gitignore", ".env\n__pycache__\n");
    rig.write(".env", format!("PASSWORD={SECRET}\n"));
    rig.write(&format!("../user/{}", instructions(agent)), "Mind the user's own words.\n");
    rig.sh("git init -q . && git add . && git commit -qm Start");
    let run = format!("--json run --profile {} --command python3", agent.name());

    let played = rig.session(agent).under(&run).play(&[
        Step::read("calc.py"),
        Step::write("calc.py", "def add(a, b):\n    return a + b\n"),
        Step::shell("python3 -m unittest 2>&1 | tail -n 3"),
        Step::shell("git commit -qam 'Fix the sum'"),
    ]);
    let outcome = played.outcome.exits(0).says(DONE);
    let results = played.results;
    assert_eq!(outcome.json()["denied"], json!([]), "{}\n{results:#?}", outcome.stderr);
    assert!(!outcome.stderr.contains("ambitgate:"), "{}", outcome.stderr);
    assert!(results[0].contains("return a - b") && results[2].contains("OK"), "{results:#?}");
    assert!(json!(played.requests).to_string().contains("Mind the user's own words."));
    let commit = rig.sh("git status --short; git log -1 --format='%an: %s' --name-only");
    assert_eq!(commit.stdout, "Test: Fix the sum\n\ncalc.py\n");
    let journal = rig.sh("ambitgate --json journal log").json();
    let is_tool = |record: &&Value| record["action"]["tool"].is_string();
    assert!(
        journal.as_array().unwrap().iter().filter(is_tool).count() >= 4,
        "the hook did not run"
    );

    let fetch = "python3 -c \"import urllib.request as r; r.urlopen('http://other.test/')\"";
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
