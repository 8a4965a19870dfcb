use std::fs;

use ambitgate_testkit::lease::manifest;
use ambitgate_testkit::{Outcome, repository};
use serde_json::{Value, json};

use crate::home;

#[test]
fn every_fault_is_underlined_with_its_accepted_spelling_and_nothing_is_rewritten() {
    let home = home();
    let allow = json!({"hosts": ["https://API.example.com:443/"], "commands": ["/usr/bin/git", "git status"]});
    let text = format!("{:#}", manifest(json!({"allow": allow})));
    let path = home.write("agent.json", &text);
    let outcome = home.run(&["validate", "agent.json"]).exits(1);
    let outcome = outcome
        .says(
            "/allow/hosts/0: `https://API.example.com:443/` is not a host; write `api.example.com`",
        )
        .says("--> agent.json:21:7\n   | \"/usr/bin/git\",\n   | ^^^^^^^^^^^^^^\n")
        .says("write `git`, which grants more");
    assert!(outcome.stdout.ends_with("0 validated, 1 rejected\n"));

    let report = home.json(1, &["validate", "agent.json"]);
    assert_eq!(
        json!([report["valid"], report["validated"], report["rejected"]]),
        json!([false, 0, 1])
    );
    let errors = report["errors"].as_array().unwrap();
    assert_eq!(
        (errors.len(), &errors[1]["file"], &errors[1]["path"]),
        (3, &json!("agent.json"), &json!("/allow/commands/0"))
    );
    assert_eq!(fs::read_to_string(path).unwrap(), text);
    assert!(!home.home().exists());
}

#[test]
fn a_folder_is_checked_whole_however_its_files_were_saved() {
    let home = home();
    let (line, pretty) = (manifest(json!({})).to_string(), format!("{:#}", manifest(json!({}))));
    let utf16 = "\u{feff}".encode_utf16().chain(pretty.encode_utf16()).flat_map(u16::to_le_bytes);
    home.write("all/a.json", format!("\u{feff}{}", pretty.replace('\n', "\r\n")));
    home.write("all/b.JSON", utf16.collect::<Vec<_>>());
    home.write("all/empty.jsonl", "");
    home.write("all/notes.txt", "not checked");
    home.write("all/old/c.jsonl", format!("{line}\r\n\r\n{line}"));
    home.run(&["validate", "all"]).exits(0).says("4 validated, 0 rejected");

    home.write("all/empty.json", "");
    home.write(
        "all/old/d.jsonl",
        [b"{\"cut\n", line.as_bytes(), b"\n\xff\n[]\n", line.as_bytes()].concat(),
    );
    let report = home.json(1, &["validate", "all"]);
    let lines: Value =
        report["errors"].as_array().unwrap().iter().map(|it| it["line"].clone()).collect();
    assert_eq!((&report["validated"], lines), (&json!(6), json!([1, 1, 3, 4])));
    home.run(&["validate", "absent.json"]).exits(2).says("absent.json: no such file");
}

#[test]
fn an_oversized_line_is_rejected_and_the_rest_is_read_from_standard_input() {
    let home = home();
    let line = manifest(json!({})).to_string();
    let path = home.write("big", format!("{line}\n{}\n{line}\n", "x".repeat(17 << 20)));
    let outcome =
        Outcome::of(home.command(&["validate", "-"]).stdin(fs::File::open(path).unwrap()));
    outcome
        .exits(1)
        .says("standard input:2")
        .says("at most 16 MiB")
        .says("2 validated, 1 rejected");
}

#[test]
fn a_credential_is_not_echoed() {
    let home = home();
    let secret = format!("sk-{}", "x".repeat(24));
    // The second fault is on the same line.
    let plugin = json!({"name": "p", "mcpServers": {"s": {"env": {"K": secret, "L": 1}}}});
    home.write("plugin.json", plugin.to_string());
    let outcome = home.run(&["validate", "plugin.json"]).exits(1).says("/mcpServers/s/env/K");
    assert!(!outcome.stdout.contains("xxxx"), "{}", outcome.stdout);
}

#[test]
fn schema_prints_the_committed_file() {
    let committed = fs::read_to_string(repository().join("schemas/lease-record.schema.json"));
    assert_eq!(home().run(&["schema", "lease-record"]).exits(0).stdout, committed.unwrap());
}

#[test]
fn a_misspelt_or_unenforced_restriction_is_valid_but_warned_of_and_never_issued() {
    let home = home();
    for (changes, advice) in [
        (json!({"deny": {"path": ["secrets/**"]}}), "write `deny.paths`"),
        (json!({"deny": {"Hosts": ["a.test"]}}), "write `deny.hosts`"),
        (json!({"deny": {"write_paths": ["a"]}}), "write `deny.paths`"),
        (json!({"deny": {"tools": ["Bash"]}}), "leave those tools out of `allow.tools`"),
        (json!({"deny": {"ports": [22]}}), "the members here are `commands`, `paths`, `hosts`"),
        (json!({"deny": {"approvals": ["Read"]}}), "write `approvals`"),
        (json!({"budget": {"step": 1}}), "write `budget.steps`"),
        (json!({"budget": {"maxTokens": 1}}), "write `budget.tokens`"),
        (json!({"budget": {"wallClockMs": 1}}), "write `budget.wall_clock_ms`"),
        (json!({"budget": {"memory_mb": 1}}), "`budget.memory_mb` would restrict nothing"),
        (json!({"allow": {"readpath": ["a"]}}), "write `allow.read_paths`"),
        (json!({"allow": {"ports": [443]}}), "`allow.ports` would restrict nothing"),
        (json!({"aprovals": ["Read"]}), "write `approvals`"),
        (json!({"deniedHosts": ["a.test"]}), "write `deny.hosts`"),
        (json!({"steps": 1}), "write `budget.steps`"),
        (json!({"limits": {"steps": 1}}), "`limits` would restrict nothing"),
        (json!({"parent_lease": "x"}), "write `parent_lease_id`"),
    ] {
        home.write("agent.json", manifest(changes).to_string());
        home.run(&["validate", "agent.json"]).exits(0).says("warning: ").says(advice);
        let issued = home.run(&["lease", "issue", "agent.json"]).exits(1);
        issued.says("vendor:ambitgate:unknown_member").says(advice);
    }
    home.run(&["run", "agent.json", "--", "true"]).exits(126).says("write `parent_lease_id`");
    home.run(&["mcp", "--manifest", "agent.json", "--name", "s", "--", "true"])
        .exits(1)
        .says("write `parent_lease_id`");
    home.run(&["journal", "replay"]).exits(0);

    let remarks = json!({
        "$schema": "lease.json",
        "exports": "to nobody",
        "agent": {"team": "search", "max_context": 1},
        "deny": {"comment": "none yet", "tools": [], "x-audit": true},
    });
    home.write("agent.json", manifest(remarks).to_string());
    home.run(&["lease", "issue", "agent.json"])
        .exits(0)
        .says("`exports` grants and limits nothing");
}

#[test]
fn an_approval_that_matches_nothing_is_warned_of_wherever_its_manifest_is_used() {
    let home = home();
    let save = |approvals: Value| {
        let allow = json!({"tools": ["Read", "s/drop"], "commands": ["true", "git"]});
        let changes = json!({"allow": allow, "deny": {"commands": ["rm"]}, "approvals": approvals});
        home.write("agent.json", manifest(changes).to_string());
    };
    let uses = [
        "validate agent.json",
        "lease issue agent.json --quiet",
        "lease issue agent.json --json",
        "run agent.json -- true",
        "mcp --manifest agent.json --name s -- cat",
    ];
    let run = |line: &str| home.run(&Vec::from_iter(line.split(' '))).exits(0);
    save(json!(["gti", "drop"]));
    for line in uses {
        let warned = run(line).says("`gti` in approvals is not in allow.tools");
        assert!(warned.says("did you mean `git`?").stderr.contains("did you mean `s/drop`?"));
    }
    save(json!(["git", "s/drop", "rm"]));
    for line in uses {
        assert!(!run(line).stderr.contains("warning"), "{line}");
    }
    fs::write(home.home().join("policy.toml"), "approvals = ['bash', 'Wirte']").unwrap();
    run(uses[1]).says("warning: the root policy: `Wirte` in approvals").says("`Write`?");
}

#[test]
fn a_credential_that_cannot_be_used_is_warned_of() {
    let home = home();
    home.run(&["init"]).exits(0);
    let policy =
        "allow.hosts = ['*']\ncredentials.forge = { env = 'KEY', hosts = ['*.forge.test'] }";
    fs::write(home.home().join("policy.toml"), policy).unwrap();
    let run = |tool: &str, host: &str| {
        let mut run = home.command(&["run", "--tool", tool, "--host", host, "--", "true"]);
        Outcome::of(run.env("KEY", "made-up-key")).exits(0)
    };
    for misspelt in ["credential:froge", "credentials:forge"] {
        run(misspelt, "api.forge.test").says("no such credential; did you mean `credential:forge`");
    }
    run("credential:forge", "forge.test").says("granted none of its hosts, `*.forge.test`");
    for host in ["api.forge.test", "*.forge.test", "*"] {
        assert_eq!(run("credential:forge", host).stderr, "");
    }
}

#[test]
fn a_host_that_the_issuer_refuses_is_warned_of() {
    let home = home();
    let changes = json!({"allow": {"hosts": ["10.0.0.7", "127.1"]}, "deny": {"hosts": ["2.0"]}});
    home.write("agent.json", manifest(changes).to_string());
    let outcome = home.run(&["validate", "agent.json"]).exits(0).says("/deny/hosts/0: `2.0`");
    let outcome = outcome.says("/allow/hosts/1: `127.1` is another spelling of `127.0.0.1`");
    assert_eq!(outcome.stderr.matches("warning").count(), 2);
}

#[test]
fn another_kind_of_file_is_one_error() {
    let chunks = repository().join("examples/chunks.jsonl");
    let outcome = home().run(&["validate", chunks.to_str().unwrap()]).exits(1);
    assert_eq!(outcome.says("not a manifest").stdout.matches("error").count(), 1);
}
