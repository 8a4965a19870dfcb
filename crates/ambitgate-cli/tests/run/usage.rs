//! Statuses, messages, `--advisory`, `learn` and `doctor`.

use std::fs;

use ambitgate_testkit::Outcome;
use serde_json::{Value, json};

use crate::fixture::{ALL, CAP_VARIABLE, Session, User};
use crate::mirror::Mirror;

#[test]
fn the_status_tells_the_command_s_failures_from_ambitgate_s() {
    let user = User::new();
    user.policy("[allow]\ncommands = ['sh', 'absent']");
    let run = |flags: &str, program: &[&str]| Outcome::of(&mut user.confined(flags, program));
    assert_eq!(run("", &["sh", "-c", "exit 125"]).exits(125).stderr, "");
    run("", &["absent"]).exits(127).says("`absent` was not found");
    let mistyped = run("", &["pyhton"]).exits(127);
    assert_eq!(mistyped.stderr, "ambitgate: `pyhton` was not found\n");
    run("", &["cat"])
        .exits(126)
        .says("`cat` was not allowed to start")
        .says("ambitgate policy allow --command cat");
    run("--command absent", &["sh"]).exits(126).says("it needs `sh` in allow.commands");
    run("missing.json", &["sh"]).exits(125).says("missing.json");
    run("--workspace /", &["sh"]).exits(125).says("cannot be a workspace");
    run("--lease 00000000-0000-4000-8000-000000000000", &["sh"]).exits(125);
    run("a.json --lease 00000000-0000-4000-8000-000000000000", &["sh"])
        .exits(125)
        .says("cannot be used with");
    user.run(&["--home", "unused", "run", "--nonsense", "--", "sh"]).exits(125).says("--nonsense");
    let complete = user.run(&["learn", "--", "sh"]).exits(125).says("--out");
    assert!(!complete.stderr.contains("put `--`"));
    for line in [&["run", "ls"][..], &["run", "a.json", "ls", "-l"], &["learn", "--out", "m", "ls"]]
    {
        user.run(line).exits(125).says("put `--` before the command");
    }
    user.run(&["--home", "run", "doctor", "--nonsense"]).exits(2);
    user.manifest("empty.json", json!({"tools": []}), json!({}));
    run("empty.json", &["sh"]).exits(126).says("R2");
    assert!(!user.json(0, &["lease", "list"]).to_string().contains("\"live\""));
}

#[test]
fn with_json_standard_output_is_the_summary_alone() {
    let user = User::new();
    let outcome = user.sh("", "--json", "echo words; cat").exits(126);
    assert!(outcome.stderr.starts_with("words\n"));
    let denied = json!([{
        "action": {"command": "cat"},
        "code": "command_not_granted",
        "would_allow": {"list": "allow.commands", "value": "cat"},
        "beyond_policy": false,
    }]);
    let summary = outcome.json();
    assert_eq!((&summary["denied"], &summary["end"]), (&denied, &json!({"exited": 126})));
}

#[test]
fn the_command_starts_where_it_was_called_if_that_is_in_the_workspace() {
    let user = User::new();
    user.write("sub/a", "found\n");
    let mut command = user.sh_command("cat", "--workspace .. --read sub/**", "cat a");
    assert_eq!(Outcome::of(command.current_dir(user.path("sub"))).exits(0).stdout, "found\n");
    assert_eq!(user.sh("cat", "--workspace sub --read a", "cat a").exits(0).stdout, "found\n");
}

#[test]
fn an_advisory_run_is_unconfined_says_so_and_still_has_its_proxy() {
    let user = User::new();
    let mirror = Mirror::start();
    fs::write(mirror.path("page"), "hello").unwrap();
    user.policy(&format!("providers = ['{}']", mirror.url));
    let code = format!(
        "from urllib.request import urlopen\nopen('free', 'wb').write(urlopen('{}/page').read()); sys.exit(4)",
        mirror.url
    );
    user.python("--advisory --host 127.0.0.1", &code)
        .exits(4)
        .says("advisory: the command is not confined");
    assert_eq!(user.read("free"), "hello");
    assert!(user.recorded("allow").iter().any(|action| action.starts_with("connect")));
    assert!(user.journal().iter().any(|record| record["containment"] == "advisory"));
    Outcome::of(&mut user.confined("--advisory --command sh", &["rm", "free"])).exits(126);

    let mut session =
        Session::start(user.sh_command("", "--advisory", "echo $AMBITGATE_LEASE; read line"));
    user.run(&["lease", "stop", &session.line()]).exits(0);
    session.finish().exits(126).says("the lease is stopped");
}

#[test]
fn learn_writes_what_was_used_and_lists_what_the_policy_stopped() {
    let user = User::new().with_default_denies();
    for name in [".env", "docs/used.md", "docs/unused.md", "agent.json"] {
        user.write(name, "text\n");
    }
    let script = "cat docs/used.md .env > report; mkdir out; echo > out/a; sed -i s/t/T/ docs/used.md; tsort report; factor 4; :";
    let learn = || {
        Outcome::of(&mut user.command(&["learn", "--out", "agent.json", "--", "sh", "-c", script]))
    };
    learn()
        .exits(0)
        .says("read .env: the path is denied by `**/.env`")
        .says("ambitgate policy allow --command tsort --command factor")
        .says("wrote agent.json: 4 commands, 0 hosts");
    let learned: Value = serde_json::from_str(&user.read("agent.json")).unwrap();
    let expected = json!({
        "tools": ["run"],
        "read_paths": ["docs/sed*", "docs/used.md"],
        "write_paths": ["docs/sed*", "docs/used.md", "out/**", "report"],
        "hosts": [],
        "commands": ["cat", "mkdir", "sed", "sh"],
    });
    assert_eq!(learned["allow"], expected);
    assert_eq!(user.read("agent.json.bak"), "text\n");
    user.run(&["validate", "agent.json"]).exits(0);

    Outcome::of(&mut user.confined("agent.json", &["sh", "-c", script]))
        .exits(0)
        .says("denied 3 actions");
    Outcome::of(&mut user.confined("agent.json", &["cat", "docs/unused.md"])).exits(1);
    user.run(&["learn", "--out", "no/folder.json", "--", "true"]).exits(125).says("no/folder.json");
}

#[test]
fn policy_allow_lifts_a_deny_and_unprotects_a_file() {
    let user = User::new().with_default_denies();
    user.write(".env", "plain\n");
    let allow = |flags: &[&str]| user.run(&[&["policy", "allow"], flags].concat());
    let script = "cat .env; echo > .envrc";
    user.sh("cat", ALL, script).exits(2).says("denied 2 actions");
    allow(&["--read", ".env"]).exits(1).says("add `--lift` with `**/.env`");
    allow(&["--lift", ".env"]).exits(2).says("no such entry");
    allow(&["--lift", "**/.env", "--unprotect", ".envrc"]).exits(0);
    assert_eq!(user.sh("cat", ALL, script).exits(0).stdout, "plain\n");
    let denied = user.json(0, &["policy", "show"])["policy"]["deny"]["paths"].take();
    assert_eq!(denied, json!(["~/.ssh/**", "~/.aws/**", "~/.gnupg/**"]));
}

#[test]
fn a_manifest_that_was_learned_beside_build_output_works_on_a_clean_tree() {
    let user = User::new();
    user.write(".gitignore", "/app\n/dist\n/out\n__pycache__\n/m.json*\n");
    user.write("main.c", "int main(void) { return 0; }");
    user.write(
        "Makefile",
        "app: main.c\n\tmkdir -p out && cc -c -o out/a.o main.c && cc -o app out/a.o",
    );
    user.write("lib/calc.py", "");
    let python = "import lib.calc, os; os.makedirs('dist', exist_ok=True); \
                  open(f'dist/{os.urandom(4).hex()}', 'w')";
    user.outside("git init -q . && git add . && git commit -qm Start");
    for (program, is_wide) in [(&["python3", "-c", python][..], false), (&["make"], true)] {
        Outcome::of(user.program(program[0]).args(&program[1..])).exits(0);
        let learn = [&["learn", "--out", "m.json", "--"], program].concat();
        let told = Outcome::of(&mut user.command(&learn)).exits(0).stderr;
        assert_eq!(told.contains("earlier output"), is_wide, "{told}");
        assert_eq!(user.read("m.json").contains("\"**\""), is_wide);
        user.outside("rm -rf app dist out lib/__pycache__");
        assert_eq!(Outcome::of(&mut user.confined("m.json", program)).exits(0).stderr, "");
    }
}

#[test]
fn a_learned_manifest_covers_what_a_child_was_granted() {
    let user = User::new();
    user.write("a", "delegated\n");
    for start in ["learn --out", "run"] {
        let line = format!("{start} m.json -- sh -c");
        let args: Vec<_> = line.split(' ').chain(["ambitgate run --read a -- cat a"]).collect();
        assert_eq!(Outcome::of(&mut user.command(&args)).exits(0).stdout, "delegated\n");
    }
}

#[test]
fn doctor_tries_a_sandbox_and_states_the_abi_in_use() {
    let user = User::ordinary().with_default_denies();
    user.hand_over();
    let doctor = |cap: Option<&str>| {
        Outcome::of(user.command(&["--json", "doctor"]).envs(cap.map(|cap| (CAP_VARIABLE, cap))))
    };
    let diagnosis = doctor(None).exits(0).json();
    let abi = diagnosis["landlock_abi"].as_u64().unwrap();
    assert!(diagnosis["sandbox"] == true && abi >= 4, "{diagnosis}");
    if let Ok(cap) = std::env::var(CAP_VARIABLE) {
        assert_eq!(abi.to_string(), cap);
    }
    doctor(Some("2")).exits(0);
    let too_old = doctor(Some("1")).exits(1).json();
    assert_eq!(
        (&too_old["sandbox"], &too_old["remedy"]),
        (&json!(false), &json!("use Linux 5.19 or later"))
    );
    assert_eq!(fs::read_dir(user.home()).unwrap().count(), 0);
}

#[test]
fn nothing_runs_where_the_sandbox_cannot_be_built() {
    let user = User::new();
    let outcome = Outcome::of(user.sh_command("", ALL, "echo > ran").env(CAP_VARIABLE, "0"));
    outcome.exits(125).says("this kernel has no Landlock");
    assert!(!user.path("ran").exists());
    assert!(!user.journal().iter().any(|record| record["kind"] == "lease.attached"));
}
