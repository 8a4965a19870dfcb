//! A lease that holds an interpreter: a line is blocked only for what it plainly does.

use std::fs::File;

use ambitgate_testkit::Outcome;
use serde_json::json;

use crate::{Project, blocks, passes};

#[rustfmt::skip]
const HIDING: [&str; 16] = [
    "source .venv/bin/activate && pytest", "PYTHONPATH=src pytest", "bash scripts/test.sh",
    "GIT_EDITOR=true git rebase --continue", "tmp=$(mktemp); pytest > \"$tmp\"", "$PYTHON -V",
    "f() { pytest \"$@\"; }; f -x", "trap 'rm -f \"$tmp\"' EXIT", "eval \"$(python3 env.py)\"",
    "declare -A seen; seen[$k]=1", "echo $(( $(python3 n.py) + 1 )) ${a:-\"$b\"} ${!c}",
    "cd \"$dir\" && ./run > out", "export PATH=\"$PWD/bin:$PATH\"", "cat a.sh | bash",
    "find $dirs -name '*.py'", "env -S 'pytest -x'",
];

#[test]
fn what_a_line_hides_is_an_objection_only_without_an_interpreter() {
    Project::generous().sorts("", &[], &HIDING);
    let waiting = Project::generous();
    waiting.edit_manifest(|it| it["approvals"] = json!(["python3", "pytest"]));
    waiting.sorts("cannot be checked", &HIDING, &[]);
}

#[test]
fn what_it_plainly_does_counts_wherever_in_the_line_that_is() {
    let project = Project::generous();
    project.sh("echo K=1 > .env");
    #[rustfmt::skip]
    let around = [
        "source x.sh && C", "$X; C", "PATH=. C", "f() { C; }", "eval 'C'", "trap 'C' EXIT",
        "echo $(( $(C) ))", "echo ${x:-$(C)}", "bash <<E\nC\nE", "C > \"$out\"", "env -S x C",
        "$WRAPPER C", "sh -c '[[ a ]] && C'", "coproc C", "cd \"$d\"; C",
    ];
    for (command, reason) in [
        ("cat .env", "the path is denied"),
        ("rm .git/config", "the path is protected"),
        ("curl a.test", "the command is denied"),
        ("ambitgate hook uninstall", "would act as the operator"),
    ] {
        let lines = around.map(|line| line.replace('C', command));
        project.sorts(reason, &lines.each_ref().map(String::as_str), &[]);
    }
    project.sorts("the path is denied", &["source .env", "cat < .e*"], &[]);
    project.sorts("protected", &["echo >> \"$HOME/.bashrc\"", "cd \"$d\"; echo > .envrc"], &[]);
    blocks(project.bash("source x.sh; nl src/a"), "`nl` in allow.commands");
    blocks(project.bash("echo > $HOME/notes"), "outside the lease's workspace");
    blocks(project.bash("pytest 'open"), "not valid bash");
    project.bash("$X; eval make").exits(0).says("approval of command make");
}

#[test]
fn a_program_of_the_activated_environment_is_the_leases_own() {
    let project = Project::generous();
    project.sh("mkdir -p .venv/bin; touch .venv/bin/{activate,linter,curl}");
    passes(project.bash(". .venv/bin/activate && linter src"));
    blocks(project.bash("linter src"), "`linter` in allow.commands");
    blocks(project.bash(". .venv/bin/activate && curl a.test"), "the command is denied");
}

#[test]
fn a_denied_file_can_be_listed_and_a_denied_directory_cannot() {
    let project = Project::generous();
    project.sh("echo K=1 > .env; mkdir ~/.ssh");
    let passed = ["ls -la .env", "git check-ignore .env", "find . -name .env"];
    let blocked =
        ["ls ~/.ssh", "ls .env | xargs cat", "grep -- -name .env", "find .env -exec cat {} +"];
    project.sorts("the path is denied", &blocked, &passed);
}

#[test]
fn temporary_files_work_but_for_those_of_agents_and_projects() {
    let (project, narrow) = (Project::generous(), Project::wide());
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("build.log").display().to_string();
    passes(project.bash(&format!("pytest > {log} 2>&1; cat < {log}")));
    passes(project.file("Write", &log));
    passes(project.file("Read", &log));
    blocks(narrow.file("Write", &log), "outside the lease's workspace");
    project.sh(&format!("ln -s ~/notes {log}"));
    for path in [&log, "/var/tmp", "/tmp/claude-1000/-work/other/tasks/a.output", "../beside"] {
        blocks(project.file("Write", path), "outside the lease's workspace");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn inside_a_run_the_kernel_judges_the_line_and_the_hook_the_tool_and_approvals() {
    let project = Project::wide();
    project.edit_manifest(|it| {
        it["allow"]["tools"] = json!(["run", "Bash", "Read"]);
        (it["approvals"], it["budget"]["depth"]) = (json!(["rm"]), json!(1));
    });
    let ask = |options: &[&str], tool, input| {
        let call = project.home.write("../call.json", project.call(tool, input).to_string());
        let run = ["run", "agent.json", "--", "ambitgate", "hook", "claude-code"];
        let mut run = project.home.command(&[&run, options].concat());
        Outcome::of(run.stdin(File::open(call).unwrap()))
    };
    let line = json!({"command": format!("{}; nl .env > /tmp/a", HIDING.join("\n"))});
    ask(&[], "Bash", line).exits(0).says("approval of command rm");
    assert_eq!(ask(&[], "Bash", json!({"command": "$X 'open"})).exits(0).stdout, "");
    ask(&[], "Read", json!({"file_path": "/tmp/a"})).exits(0);
    blocks(ask(&[], "Read", json!({"file_path": ".env"})), "the path is denied");
    blocks(ask(&[], "Write", json!({"file_path": "a"})), "`Write` in allow.tools");

    // The kernel knows nothing of a narrower lease.
    project.sh("sed 's/\"depth\":1/\"depth\":0/' agent.json > child.json");
    let child = ask(&["--manifest", "child.json"], "Bash", json!({"command": "$X"}));
    blocks(child, "cannot be checked");
}

const RULES: &str = r#"
allow = { tools = ["Bash", "WebFetch", "db/query", "git:push"], hosts = ["docs.test"] }
rule = [
    { command = "git", arguments = ["push"], needs = "git:push" },
    { command = "git" },
    { host = "docs.test", methods = ["GET"], path = "/guide/**" },
    { tool = "db/query", when = { "/table" = { const = "public" } } },
]
"#;

#[test]
fn rules_see_each_commands_arguments_a_tools_input_and_a_fetchs_path() {
    let project = Project::generous();
    std::fs::write(project.home.home().join("policy.toml"), RULES).unwrap();
    project.edit_manifest(|it| {
        it["allow"]["tools"] = json!(["Bash", "WebFetch", "db/query"]);
        it["allow"]["hosts"] = json!(["docs.test"]);
    });
    #[rustfmt::skip]
    let pushes = [
        "git status; git push", "source x && env A=1 git -C src push", "bash -c 'git push'",
        "git $verb", "echo push | xargs git", "eval git push", "flock a git push",
    ];
    project.sorts("git:push", &pushes, &["git status; git log -- \"$file\""]);
    let fetch = |url| project.ask("WebFetch", json!({"url": url}));
    passes(fetch("https://docs.test/guide/a?b"));
    fetch("https://docs.test/guide/../admin").exits(2);
    let query = |table| project.ask("mcp__db__query", json!({"table": table}));
    passes(query("public"));
    query("private").exits(2);
}
