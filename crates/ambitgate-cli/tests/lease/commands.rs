use std::fs;
use std::process::Stdio;

use ambitgate_testkit::lease::manifest;
use ambitgate_testkit::{Outcome, TestHome, repository};
use serde_json::{Value, json};

use crate::home;

fn issue(home: &TestHome, changes: Value, more: &[&str]) -> String {
    home.write("agent.json", manifest(changes).to_string());
    let args = [&["lease", "issue", "agent.json", "--quiet"], more].concat();
    home.run(&args).exits(0).stdout.trim().into()
}

#[test]
fn a_first_attempt_is_told_the_right_form() {
    let home = home();
    home.write("short.json", r#"{"allow": {"tools": ["run"]}}"#);
    home.run(&["lease", "issue", "short.json"]).exits(1).says("`profile show shell` prints");
    home.write("start.json", home.run(&["profile", "show", "shell"]).exits(0).stdout);
    let lease = home.run(&["lease", "issue", "start.json", "--quiet"]).exits(0).stdout;
    let check = |flag, value| home.run(&["lease", "check", lease.trim(), flag, value]).exits(1);
    check("--host", "https://api.anthropic.com/v1").says("not a URL");
    check("--command", "git status").says("its arguments after `--`");
    assert!(!check("--host", "example.com").stdout.contains("help:"));
}

#[test]
fn the_examples_delegate_check_and_end() {
    let home = home();
    for name in ["agent.json", "worker.json"] {
        fs::copy(repository().join("examples").join(name), home.path(name)).unwrap();
    }
    let lease = home.json(0, &["lease", "issue", "agent.json"]);
    let agent = lease["lease_id"].as_str().unwrap();
    home.write("lease.json", lease.to_string());
    home.run(&["validate", "lease.json", "--shape", "agent-lease"]).exits(0);
    let issued = home.run(&["lease", "issue", "worker.json", "--parent", agent]).exits(0);
    let issued = issued.says("not granted, of hosts: api.openai.com");
    let worker = issued.stdout.split(' ').nth(1).unwrap();

    let allowed = home.json(0, &["lease", "check", worker, "--tool", "Read"]);
    assert!(allowed["decision"] == "allow" && allowed["reason"].is_string());
    let denied = home.json(1, &["lease", "check", worker, "--host", "api.openai.com:443"]);
    assert_eq!(denied["decision"], "deny");
    let explained = home.run(&["explain", denied["evidence"]["id"].as_str().unwrap()]);
    explained.exits(0).says("it needs `api.openai.com` in allow.hosts");
    home.run(&["lease", "spend", worker, "--tokens", "400001"])
        .exits(1)
        .says("tokens left: 400000");
    home.run(&["lease", "show", worker]).exits(0).says("20, 19 left").says("api.openai.com     -");
    home.run(&["lease", "list"]).exits(0).says(&format!("└─ {worker}  live"));
    home.run(&["lease", "spend", agent, "--cost-usd", "5"]).exits(0);
    let found = home.run(&["lease", "list", "--denials", "--search", &worker[..8]]).exits(0);
    assert_eq!(found.says("[2 denials; no cost_usd left]").stdout.lines().count(), 1);
    home.run(&["lease", "heartbeat", worker]).exits(0);
    home.run(&["lease", "token", worker]).exits(0).says("ambit_");

    home.run(&["lease", "revoke", agent, "--reason", "x", "--by", worker]).exits(1).says("L3");
    home.run(&["lease", "revoke", agent, "--reason", "x"]).exits(0).says("1 descendant");
    home.run(&["lease", "complete", worker]).exits(1).says("already revoked");
    let again = home.run(&["lease", "revoke", worker, "--reason", "y"]).exits(0);
    again.says("nothing changed").says("already revoked, by operator at").says(": `x` (record");
    home.run(&["lease", "verify", "lease.json"]).exits(0).says("the lease is revoked");
    home.run(&["lease", "verify", "lease.json", "--live"]).exits(1);
    home.write("shown.json", home.json(0, &["lease", "show", agent]).to_string());
    home.run(&["lease", "verify", "shown.json"]).exits(2).says("`jq .lease`");
    assert_eq!(home.json(0, &["lease", "list"]).as_array().unwrap().len(), 2);
    assert_eq!(home.json(0, &["lease", "list", "--live"]), json!([]));

    home.write("records.jsonl", home.run(&["journal", "export", "--lease-records"]).stdout);
    home.run(&["validate", "records.jsonl"]).exits(0).says("7 validated, 0 rejected");
    assert_eq!(home.json(0, &["journal", "replay"])["replayed"], 6);
}

#[test]
fn a_later_working_directory_only_resolves_relative_arguments() {
    let home = home();
    home.write("project/src/a.rs", "");
    let id =
        issue(&home, json!({"allow": {"read_paths": ["src/**"]}}), &["--workspace", "project"]);
    let check = |from: &str, path| {
        let mut command = home.command(&["lease", "check", &id, "--read", path]);
        Outcome::of(command.current_dir(home.path(from))).status.unwrap()
    };
    assert_eq!(
        [check("project/src", "a.rs"), check("", "project/src/a.rs"), check("", "src/a.rs")],
        [0, 0, 1]
    );
    home.run(&["lease", "check", &id, "--read", "~/.ssh/config"]).exits(1).says("by `~/.ssh/**`");
    home.run(&["lease", "issue", "agent.json", "--workspace", "absent"])
        .exits(2)
        .says("not a directory");
}

#[test]
fn a_deny_under_the_home_holds_where_it_is_a_link_into_the_workspace() {
    let home = home();
    home.write("../user/.aws/plain", "");
    home.write("dotfiles/ssh/id", "");
    for (name, target) in
        [(".ssh", "ssh"), (".aws/credentials", "aws"), (".aws/project", ""), (".config", "config")]
    {
        let (target, name) = (home.path("dotfiles").join(target), home.path("../user").join(name));
        std::os::unix::fs::symlink(target, name).unwrap();
    }
    let allow = json!({"read_paths": ["**"]});
    let parent = issue(&home, json!({"allow": allow}), &["--workspace", "dotfiles"]);
    let changes = json!({"allow": allow, "deny": {"paths": ["~/.config/gh/*.yml"]}});
    let child = issue(&home, changes, &["--parent", &parent]);
    let check =
        |id: &str, path| home.run(&["lease", "check", id, "--read", &format!("dotfiles/{path}")]);
    for id in [&parent, &child] {
        check(id, "ssh/id").exits(1).says("by `~/.ssh/**`");
        check(id, "aws").exits(1).says("by `~/.aws/**`");
        check(id, "config/gh/notes.md").exits(0);
    }
    check(&parent, "config/gh/hosts.yml").exits(0);
    check(&child, "config/gh/hosts.yml").exits(1).says("by `~/.config/gh/*.yml`");
    fs::remove_file(home.path("../user/.ssh")).unwrap();
    home.run(&["journal", "replay"]).exits(0);
}

#[test]
fn processes_that_race_share_one_budget() {
    let home = home();
    let root = issue(&home, json!({"budget": {"steps": 5}}), &[]);
    let siblings = [(); 3].map(|()| issue(&home, json!({}), &["--parent", &root]));
    let start = |id: &String| {
        home.command(&["lease", "check", id, "--tool", "Read"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    let racers: Vec<_> = siblings.iter().cycle().take(12).map(start).collect();
    let mut statuses: Vec<_> =
        racers.into_iter().map(|mut it| it.wait().unwrap().code().unwrap()).collect();
    statuses.sort();
    assert_eq!(statuses, [vec![0; 5], vec![1; 7]].concat());
}

#[test]
fn a_refusal_is_the_contracts_record_and_never_an_id() {
    let home = home();
    home.write("bad.json", manifest(json!({"allow": {"write_paths": ["/etc/**"]}})).to_string());
    let refused = home.json(1, &["lease", "issue", "bad.json"]);
    assert_eq!(refused["reasons"], json!(["R3"]));
    home.write("refused.json", refused.to_string());
    home.run(&["validate", "refused.json", "--shape", "lease-record"]).exits(0);
    assert_eq!(home.run(&["lease", "issue", "bad.json", "-q"]).exits(1).says("^^^").stdout, "");
    home.write("broken.json", "{\n\"a\": 1,\n\"a\": 2}");
    home.run(&["lease", "issue", "broken.json"])
        .exits(2)
        .says("broken.json: duplicate key `a` (line 3");
}

#[test]
fn narrowing_records_nothing() {
    let home = home();
    home.write("parent.json", manifest(json!({"budget": {"depth": 2}})).to_string());
    home.write("wide.json", manifest(json!({"allow": {"hosts": ["*"]}})).to_string());
    home.write("other.json", manifest(json!({"allow": {"tools": ["Bash"]}})).to_string());
    let granted = manifest(json!({"budget": {"depth": 1}}));
    assert_eq!(
        home.json(0, &["lease", "narrow", "wide.json", "parent.json"]),
        json!({"granted": granted})
    );
    assert_eq!(
        home.json(1, &["lease", "narrow", "other.json", "parent.json"]),
        json!({"refusals": ["R2"]})
    );
    assert!(!home.home().exists());
}

#[test]
fn a_plugin_gets_its_capabilities_once_the_policy_has_them() {
    let home = home();
    let capabilities = json!({"tools": ["lint/run"], "hosts": ["a.test", "b.test"]});
    let plugin =
        json!({"name": "linter", "cdf": {"schemaVersion": "1.0", "capabilities": capabilities}});
    home.write("plugin.json", plugin.to_string());
    let issue = ["lease", "issue", "--plugin", "plugin.json"];
    assert_eq!(home.json(1, &issue)["reasons"], json!(["R2"]));

    home.run(&["policy", "allow", "--tool", "lint/run", "--host", "a.test"]).exits(0);
    home.run(&["init"]).exits(0).says("policy.toml");
    home.run(&["policy", "show"]).exits(0).says("lint/run");
    let granted = home.json(0, &issue)["manifest"].take();
    assert_eq!(
        (&granted["agent"]["kind"], &granted["allow"]["hosts"]),
        (&json!("plugin"), &json!(["a.test"]))
    );

    home.write("plugin.json", plugin.to_string().replace("lint/run", "*"));
    home.run(&issue).exits(1).says("/cdf/capabilities/tools/0");
}

#[test]
fn a_third_party_checks_a_grant_with_the_public_key_alone() {
    let (issuer, third_party) = (home(), home());
    let id = issue(&issuer, json!({}), &[]);
    let shown = issuer.json(0, &["lease", "show", &id]);
    let receipt = issuer
        .run(&["journal", "prove", shown["evidence"]["id"].as_str().unwrap()])
        .exits(0)
        .stdout;
    let key = issuer.run(&["journal", "key"]).exits(0).stdout;
    let check = ["journal", "check-proof", "receipt.json", "--log-key", key.trim()];
    third_party.write("receipt.json", &receipt);
    third_party.run(&check).exits(0).says(&format!("lease {id} granted"));
    third_party.write("receipt.json", receipt.replace("Read", "Bash"));
    third_party.run(&check).exits(1);
    assert!(!third_party.home().exists());
}

#[test]
fn an_agents_text_cannot_steer_the_terminal() {
    let home = home();
    let text = "a\u{1b}[2J\nspoof";
    let allow = json!({"read_paths": [text]});
    let id = issue(
        &home,
        json!({"agent": {"name": text}, "intent": {"purpose": text}, "allow": allow}),
        &[],
    );
    let commands: [&[&str]; 6] = [
        &["lease", "issue", "agent.json"],
        &["lease", "check", &id, "--write", text],
        &["lease", "stop", &id, "--reason", text],
        &["lease", "show", &id],
        &["lease", "list"],
        &["journal", "log"],
    ];
    for args in commands {
        let Outcome { stdout, stderr, .. } = home.run(args);
        assert!(
            stderr.is_empty() && !stdout.contains('\u{1b}') && !stdout.contains("\nspoof"),
            "{stdout}{stderr}"
        );
    }
}
