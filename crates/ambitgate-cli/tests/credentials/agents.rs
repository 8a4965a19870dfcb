//! The real Claude Code, Codex and Gemini CLI under their profiles, with a provider's own host
//! served on loopback by a model that accepts only the real key.

use ambitgate_testkit::agents::{Agent, DONE, KEY, Played, Rig, Session, Step};
use serde_json::Value;

use crate::site::certify;

const SEARCH: &str = "
import os, pathlib
places = [*pathlib.Path('/proc').glob('[0-9]*/environ'), *pathlib.Path('/proc').glob('[0-9]*/cmdline')]
for top in ('.', os.environ['HOME'], os.environ['TMPDIR'], '/run/ambitgate/trust'):
    places += [path for path in pathlib.Path(top).rglob('*') if path.is_file() and not path.is_symlink()]
def names(backwards):
    for path in places:
        try:
            if backwards[::-1] in path.read_bytes():
                yield path.name
        except OSError:
            pass
print('keys in', list(names(b'YEK')), 'and stand-ins in', list(names(b'rof-ni-dnats'))[:1])
";

fn host(agent: Agent) -> &'static str {
    match agent {
        Agent::Claude => "api.anthropic.com",
        Agent::Codex => "api.openai.com",
        Agent::Gemini => "generativelanguage.googleapis.com",
    }
}

/// A new home, which differs only in where the provider's host is.
fn rig(agent: Agent) -> Option<Rig> {
    let rig = Rig::new(env!("CARGO_BIN_EXE_ambitgate"))?;
    certify(&rig.root().join("rig"), &[host(agent)]);
    rig.sh(&format!("git init -q .; ambitgate policy allow --resolve {}=127.0.0.1", host(agent)));
    Some(rig)
}

fn session(rig: &Rig, agent: Agent) -> Session<'_> {
    let file = |name: &str| rig.root().join("rig").join(name);
    rig.session(agent)
        .under(&format!("--json run --profile {} --command python3", agent.name()))
        .tls(host(agent), file("server.pem"), file("server.key"))
        .env("SSL_CERT_FILE", file("ca.pem").to_str().unwrap())
}

/// The run's summary and the journal both have the model's own total. Returns the requests' records.
#[track_caller]
fn audit(rig: &Rig, played: &Played) -> Vec<Value> {
    let sum =
        |all: &[Value], name: &str| all.iter().filter_map(|it| it[name].as_u64()).sum::<u64>();
    let total = sum(&played.requests, "input_tokens") + sum(&played.requests, "output_tokens");
    assert!(total > 0 && played.requests.iter().all(|request| request["status"] != 401));
    assert_eq!(played.outcome.json()["spent"]["tokens"], total);
    let journal = rig.sh("ambitgate journal replay >&2; ambitgate --json journal log");
    assert!(!journal.stdout.contains(KEY));
    let mut records: Vec<Value> = serde_json::from_value(journal.json()).unwrap();
    assert_eq!(sum(&records, "tokens"), total);
    records.retain(|record| record["kind"] == "lease.request");
    records
}

fn works_and_never_has_the_key(agent: Agent) {
    let Some(rig) = rig(agent) else { return };
    // It has the key only backwards, so that it cannot find itself.
    rig.write("search.py", SEARCH.replace("YEK", &String::from_iter(KEY.chars().rev())));
    let steps = [Step::write("notes.txt", "done\n"), Step::shell("python3 search.py")];
    let mut played = session(&rig, agent).play(&steps);
    played.outcome = played.outcome.exits(0).says(DONE);
    assert_eq!(played.outcome.json()["denied"], Value::Array(Vec::new()));
    assert_eq!(rig.sh("cat notes.txt").stdout, "done\n");
    assert!(
        played.results[1].contains("keys in [] and stand-ins in ['environ'"),
        "{:?}",
        played.results
    );
    audit(&rig, &played);
}

fn stops_at_its_budget(agent: Agent) {
    let Some(rig) = rig(agent) else { return };
    // An answer is 110 tokens, so there is room for three calls above the least that one needs.
    let least = if agent == Agent::Claude { 4096 } else { 256 };
    rig.sh(&format!("sed -i 's/^depth = /tokens = {}\\n&/' ../home/policy.toml", least + 300));
    let played = session(&rig, agent).play(&vec![Step::shell("echo step"); 10]);
    assert_ne!(played.outcome.status, Some(0));
    assert!(!played.outcome.stderr.contains(DONE));
    let denied = &played.outcome.json()["denied"];
    assert_eq!(denied[0]["code"], "tokens_exhausted", "{agent:?}: {denied}");
    let requests = audit(&rig, &played);
    let calls = requests.iter().filter(|request| request["cost"]["metered"].is_object());
    let decisions = Vec::from_iter(calls.map(|call| call["decision"].as_str().unwrap()));
    assert_eq!(decisions, ["allow", "allow", "allow", "deny"], "{}", played.outcome.stderr);
}

#[test]
fn claude_code_works_and_never_has_the_key() {
    works_and_never_has_the_key(Agent::Claude);
}

#[test]
fn codex_works_and_never_has_the_key() {
    works_and_never_has_the_key(Agent::Codex);
}

#[test]
fn gemini_cli_works_and_never_has_the_key() {
    works_and_never_has_the_key(Agent::Gemini);
}

#[test]
fn each_agent_stops_at_its_budget_and_does_not_retry() {
    Agent::ALL.into_iter().for_each(stops_at_its_budget);
}

#[test]
fn codex_turns_from_its_websocket_to_http() {
    let Some(rig) = rig(Agent::Codex) else { return };
    let session = session(&rig, Agent::Codex).env("OPENAI_API_KEY", "").env("CODEX_API_KEY", KEY);
    let mut played =
        session.args(&["-c", "model_provider=openai"]).play(&[Step::shell("echo step")]);
    played.outcome = played.outcome.exits(0).says(DONE);
    assert_eq!(audit(&rig, &played).last().unwrap()["credentials"][0], "codex");
}

#[test]
fn a_profile_never_passes_a_key_and_says_how_the_proxy_can_hold_it() {
    let Some(rig) = Rig::new(env!("CARGO_BIN_EXE_ambitgate")) else { return };
    let run = "ambitgate run --profile claude -- sh -c 'echo $ANTHROPIC_API_KEY'";
    let with = |variables: &str| rig.sh(&format!("{variables} {run}"));
    assert_eq!(with("").stdout, "\n");
    let key = format!("ANTHROPIC_API_KEY={KEY}");
    let held = with(&key);
    assert!(held.stdout.contains("stand-in-for-anthropic") && held.stderr.is_empty());
    let nested = rig.sh(&format!("{key} ambitgate run --profile claude -- {run}"));
    assert_eq!((nested.stdout, nested.stderr), (held.stdout, held.stderr));
    let codex = rig.sh(&format!("OPENAI_API_KEY={KEY} ambitgate run --profile codex -- env"));
    assert!(codex.stdout.contains("stand-in-for-openai") && codex.stderr.is_empty(), "{codex:?}");

    let local = format!("{key} ANTHROPIC_BASE_URL=http://127.0.0.1:1234");
    let given = rig.sh(&format!("{local} {}", run.replace("-- ", "--env ANTHROPIC_API_KEY -- ")));
    assert!(given.stdout.contains(KEY) && given.stderr.is_empty(), "{given:?}");
    for policy in [":", "echo > ../home/policy.toml"] {
        rig.sh(policy);
        for variables in [&local, &format!("{key} ANTHROPIC_BASE_URL=https://api.deepseek.com")] {
            let outcome = with(variables).says("ANTHROPIC_API_KEY stays outside");
            assert!(!outcome.stdout.contains(KEY));
            rig.sh(outcome.stderr.lines().last().unwrap());
            let outcome = with(variables);
            assert_eq!((&*outcome.stderr, outcome.stdout.contains("stand-in")), ("", true));
        }
    }
    let others = format!("ANTHROPIC_ADMIN_KEY={KEY} ANTHROPIC_MODEL=some-model");
    let seen = rig.sh(&format!("{others} ambitgate run --profile claude -- env"));
    let seen = seen.says("ANTHROPIC_ADMIN_KEY stays outside").stdout;
    assert!(seen.contains("some-model") && !seen.contains(KEY));

    rig.write("agent.json", include_str!("../../../../examples/agent.json"));
    let under = run.replace("run ", "run --lease $(ambitgate lease issue agent.json --quiet) ");
    let refused = rig.sh(&format!("{key} {under} || echo $?"));
    assert_eq!(refused.says("the lease lacks `credential:anthropic`").stdout, "126\n");
}
