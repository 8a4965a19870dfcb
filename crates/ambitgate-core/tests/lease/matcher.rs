//! What a grant allows.

use std::path::Path;

use ambitgate_core::lease::{Access, Action, Below, Globs, Grant, Prefix, Verdict};
use serde_json::json;

use crate::{grant, manifest};

/// `allow`, `approval_required`, or the code of the denial.
fn outcome(grant: &Grant, action: &Action) -> String {
    match grant.decide(action) {
        Verdict::Allow => "allow".into(),
        Verdict::ApprovalRequired => "approval_required".into(),
        Verdict::Deny(denial) => denial.code.to_string(),
    }
}

#[track_caller]
fn expect(grant: &Grant, action: fn(&str) -> Action, rows: &[(&str, &str)]) {
    for (request, expected) in rows {
        assert_eq!(outcome(grant, &action(request)), *expected, "{request:?}");
    }
}

fn read(path: &str) -> Action {
    Action::path(Access::Read, &Path::new("/home/u/work").join(path))
}

#[test]
fn every_spelling_of_a_host_gets_one_verdict() {
    let lists = json!({
        "allow": {"hosts": ["*", "127.0.0.1"]},
        "deny": {"hosts": ["bad.test", "xn--bcher-kva.test", "*.inner.test"]},
    });
    let rows = [
        ("OK.test.:443", "allow"),
        ("BAD.test.:443", "host_denied"),
        ("bad。test。", "host_denied"),
        ("Bücher.test", "host_denied"),
        ("a.b.inner.test", "host_denied"),
        ("inner.test", "allow"),
        ("ok.test:80@bad.test", "malformed_request"),
        (r"ok.test\@bad.test", "malformed_request"),
        ("ok.test\0.bad.test", "malformed_request"),
        ("bad.test..", "malformed_request"),
        ("ok%2etest", "malformed_request"),
        ("*.test", "malformed_request"),
        ("ok.test:+80", "malformed_request"),
        ("ok.test:0", "malformed_request"),
        ("", "malformed_request"),
        ("2130706433:11434", "allow"),
        ("0x7f000001:11434", "allow"),
        ("[::ffff:127.0.0.1]:11434", "allow"),
        ("127.1:80", "port_not_allowed"),
        ("ok.test:11434", "port_not_allowed"),
        ("ok.test:22", "port_not_allowed"),
        ("10.0.0.1:80", "host_not_granted"),
        ("0.0.0.0:80", "host_not_granted"),
        ("[::1]:80", "host_not_granted"),
        ("localhost:80", "host_not_granted"),
        ("9.9.9.9:443", "allow"),
    ];
    expect(&grant(manifest(lists), ""), Action::host, &rows);
}

#[test]
fn an_allowed_wildcard_is_exactly_one_label() {
    let rows = [
        ("a.example.com", "allow"),
        ("a_b.example.com", "allow"),
        ("a.b.example.com", "host_not_granted"),
        ("example.com", "host_not_granted"),
        ("aexample.com", "host_not_granted"),
    ];
    let lists = json!({"allow": {"hosts": ["*.example.com"]}});
    expect(&grant(manifest(lists), ""), Action::host, &rows);
}

#[test]
fn a_name_must_resolve_to_a_public_or_vouched_address() {
    let lists =
        json!({"allow": {"hosts": ["*.test", "localhost"]}, "deny": {"hosts": ["9.9.9.8"]}});
    let policy = r#"
        providers = ["http://localhost:8080"]
        egress.resolve = { "wiki.test" = "127.0.0.1" }
    "#;
    let grant = grant(manifest(lists), policy);
    for (target, address, expected) in [
        ("a.test:443", "9.9.9.9", "allow"),
        ("a.test:443", "2620:fe::fe", "allow"),
        ("a.test:443", "9.9.9.8", "host_denied"),
        ("a.test:443", "127.0.0.1", "address_not_public"),
        ("a.test:443", "::ffff:10.0.0.1", "address_not_public"),
        ("a.test:443", "64:ff9b::a00:1", "address_not_public"),
        ("a.test:443", "169.254.0.1", "address_not_public"),
        ("a.test:443", "100.64.0.1", "address_not_public"),
        ("a.test:443", "fd00::1", "address_not_public"),
        ("wiki.test:80", "127.0.0.1", "allow"),
        ("wiki.test:8080", "127.0.0.1", "port_not_allowed"),
        ("wiki.test:80", "127.0.0.2", "host_mismatch"),
        ("localhost:8080", "::1", "allow"),
        ("localhost:80", "127.0.0.1", "port_not_allowed"),
    ] {
        let action =
            Action::Connect { target: target.parse().unwrap(), address: address.parse().unwrap() };
        assert_eq!(outcome(&grant, &action), expected, "{action}");
    }
}

#[test]
fn a_command_is_its_name_only_where_the_agent_cannot_write() {
    let lists = json!({
        "allow": {"commands": ["git", "npm", "ssh"], "read_paths": ["**"]},
        "deny": {"commands": ["ssh"]},
        "approvals": ["npm", "rm"],
    });
    let rows = [
        ("git", "allow"),
        ("/usr/bin/git", "allow"),
        ("Git", "command_not_granted"),
        ("/tmp/git", "program_not_trusted"),
        ("/usr/bin/../../tmp/git", "program_not_trusted"),
        ("/home/u/work/git", "program_not_trusted"),
        ("/home/u/work/target/app", "allow"),
        ("/home/u/work/target/../app", "malformed_request"),
        ("/home/u/work/target/ssh", "command_denied"),
        ("ssh", "command_denied"),
        ("git status", "malformed_request"),
        ("npm", "approval_required"),
        ("rm", "command_not_granted"),
    ];
    expect(&grant(manifest(lists), "sandbox.executable = ['target/**']"), Action::command, &rows);
}

#[test]
fn a_lease_with_an_interpreter_runs_its_own_programs() {
    let lists = json!({
        "allow": {"commands": ["python3.12"], "read_paths": ["src/**"]},
        "deny": {"commands": ["ssh"]},
    });
    let rows = [
        ("/tmp/go-build1/a.test", "allow"),
        ("/home/u/.cache/tool/a", "allow"),
        ("/home/u/work/src/a", "allow"),
        ("/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", "allow"),
        ("/home/u/work/a", "path_not_granted"),
        ("/tmp/ssh", "command_denied"),
        ("/tmp/../opt/a", "malformed_request"),
        ("/usr/bin/rm", "command_not_granted"),
        ("/home/u/.local/bin/aws", "program_not_trusted"),
    ];
    let today = grant(manifest(lists), "");
    expect(&today, Action::command, &rows);

    // A policy that was recorded without the key replays as it was decided.
    let mut recorded = json!(today.policy());
    recorded["sandbox"].as_object_mut().unwrap().remove("interpreters").unwrap();
    let policy = serde_json::from_value(recorded).unwrap();
    let earlier = Grant::new(today.manifest().clone(), policy, today.place().clone());
    expect(&earlier, Action::command, &[("/tmp/go-build1/a.test", "program_not_trusted")]);
}

#[test]
fn a_path_must_be_allowed_and_not_denied() {
    let lists = json!({
        "allow": {"read_paths": ["./src/**", "*.{md,txt}", "lib/[a-c]?/*.rs", ".state/**"]},
        "deny": {"paths": ["**/.env", "src/secret", "~/work/src/keys/**", "~/.ssh/**"]},
    });
    let grant = grant(manifest(lists), "");
    let rows = [
        ("src", "allow"),
        ("src/a/.hidden", "allow"),
        ("src2/a", "path_not_granted"),
        (".notes.md", "allow"),
        ("docs/a.md", "path_not_granted"),
        ("lib/bé/x.rs", "allow"),
        ("lib/d1/x.rs", "path_not_granted"),
        ("src/a/.env", "path_denied"),
        ("src/.env/inside", "path_denied"),
        ("src/.envoy", "allow"),
        ("src/secret/a/b", "path_denied"),
        ("src/keys/a", "path_denied"),
        ("/home/u/.ssh/config", "path_denied"),
        ("/home/u/work2/src/a", "path_outside_workspace"),
        ("src/../../x", "malformed_request"),
        (".state/journal", "path_protected"),
    ];
    expect(&grant, read, &rows);
    let write = Action::path(Access::Write, Path::new("/home/u/work/src/a"));
    assert_eq!(outcome(&grant, &write), "path_not_granted");
}

#[test]
fn the_suggested_entry_allows_that_path_and_no_neighbour() {
    let nothing = grant(manifest(json!({})), "");
    for path in ["", "app/[id]/a*.ts", "~x", "c:/a", "{a,b}", "a?"] {
        let Verdict::Deny(denial) = nothing.decide(&read(path)) else { panic!("{path}") };
        let lists = json!({"allow": {"read_paths": [denial.would_allow.unwrap().value]}});
        let rows =
            [(path, "allow"), ("app/i/ab.ts", "path_not_granted"), ("a", "path_not_granted")];
        expect(&grant(manifest(lists), ""), read, &rows);
    }
}

#[test]
fn a_directory_knows_what_could_match_below_it() {
    let lists = json!({
        "allow": {"write_paths": ["out/**", "src/*.ts", "tmp/**"]},
        "deny": {"paths": ["tmp/a/*.key"]},
    });
    let grant = grant(manifest(lists), "deny.secrets = []");
    for (directory, expected) in [
        ("/home", Below::Some),
        ("/etc", Below::Nothing),
        ("/home/u/work/out", Below::Everything),
        ("/home/u/work/src", Below::Some),
        ("/home/u/work/src/a", Below::Nothing),
        ("/home/u/work/tmp", Below::Some),
        ("/home/u/work/tmp/b", Below::Everything),
        ("/home/u/work/tmp/a/x.key", Below::Nothing),
    ] {
        assert_eq!(grant.allowed_below(Access::Write, directory.as_ref()), expected, "{directory}");
    }
}

#[test]
fn prefixes_stop_at_the_first_wildcard_and_never_climb() {
    let globs = Globs::allowing(["./a/b", "{..,/etc,c}/**", "d/*/e", "**"]);
    let expected = [
        Prefix::Exact("a/b".into()),
        Prefix::Tree("".into()),
        Prefix::Tree("c".into()),
        Prefix::Tree("etc".into()),
        Prefix::Partial("d".into()),
    ];
    assert_eq!(globs.prefixes(), expected);
}

#[test]
fn env_files_are_denied_unless_they_are_templates_and_no_lease_denies_those() {
    let is_denied = |denies: &[&str], policy: &str, name: &str| {
        let changes = json!({"allow": {"read_paths": ["**"]}, "deny": {"paths": denies}});
        let path = Path::new("/home/u/work").join(name);
        grant(manifest(changes), policy).check_path(Access::Read, &path).is_err()
    };
    for name in [".env.local", "a/.env.production.local", ".env-prod", ".env~", ".env.d/example"] {
        assert!(is_denied(&[], "", name) && !is_denied(&[], "deny.secrets = []", name), "{name}");
    }
    for name in [".env.example", "a/.env.local.sample", ".env.template", ".env.dist", ".envrc"] {
        assert!(!is_denied(&[], "", name) && is_denied(&["**/.env*"], "", name), "{name}");
    }
}
