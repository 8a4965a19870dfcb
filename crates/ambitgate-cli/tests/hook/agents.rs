//! The events and the settings of agents other than Claude Code.

use std::{fs, thread};

use ambitgate_testkit::{Outcome, eventually};
use serde_json::{Value, json};

use crate::{Project, blocks, passes};

const DENIED: &str = "the path is denied";

fn project() -> Project {
    let project = Project::wide();
    let tools = "Bash apply_patch view_image spawn_agent run_shell_command read_file replace \
        grep_search read_many_files web_fetch list_directory my-files/admin.list";
    let tools = Vec::from_iter(tools.split_whitespace());
    fs::write(project.home.home().join("policy.toml"), format!("allow.tools = {tools:?}")).unwrap();
    project.edit_manifest(|it| {
        (it["allow"]["tools"], it["approvals"]) = (json!(tools), json!(["rm", "touch"]));
        it["allow"]["write_paths"] = json!(["src/**"]);
    });
    project.sh("echo K=1 > .env");
    project
}

fn send(project: &Project, agent: &str, mut call: Value) -> Outcome {
    if agent == "gemini" {
        call["hook_event_name"] = "BeforeTool".into();
    }
    project
        .feed(project.home.command(&["hook", agent, "--manifest", "agent.json"]), call.to_string())
}

#[test]
fn codex_is_judged_by_each_file_of_a_patch_and_keeps_its_workspace() {
    let project = project();
    let ask = |tool, input| send(&project, "codex", project.call(tool, input));
    let mut elsewhere = project.call("Bash", json!({"command": "echo > src/a"}));
    elsewhere["cwd"] = json!(project.home.root());
    blocks(send(&project, "codex", elsewhere), "outside the lease's workspace");
    let patch = |body: &str| {
        ask("apply_patch", json!({"command": format!("*** Begin Patch\n{body}\n*** End Patch")}))
    };
    passes(patch("*** Add File: src/b\n+*** Add File: c\n*** Update File: src/a\n@@\n-a\n+b"));
    blocks(patch("*** Update File: src/a\r\n*** Move to: b\r\n"), "`b` in allow.write_paths");
    blocks(patch("*** Add File: src/b\n+\n  *** Delete File: agent.json"), "protected");
    let line = "apply_patch <<'END'\n*** Begin Patch\n*** Delete File: agent.json\nEND";
    blocks(Project::generous().bash(line), "use the patch tool");
    blocks(ask("view_image", json!({"path": ".env"})), DENIED);
    passes(ask("collaborationspawn_agent", json!({})));
    passes(ask("mcp__my_files__admin_list", json!({})));
}

#[test]
fn gemini_is_judged_by_the_paths_that_it_would_take() {
    let project = project();
    let ask = |tool, input| send(&project, "gemini", project.call(tool, input));
    passes(ask("run_shell_command", json!({"command": "echo > b", "dir_path": "src"})));
    blocks(ask("run_shell_command", json!({"command": "echo > b"})), "allow.write_paths");
    for path in [".env", "@.env", "%2Eenv", ".e\0nv"] {
        ask("read_file", json!({"file_path": path})).exits(2);
    }
    passes(ask("replace", json!({"file_path": "src/a", "old_string": "a"})));
    blocks(ask("replace", json!({"file_path": "src/b", "old_string": "a"})), "no such file");
    blocks(ask("grep_search", json!({"pattern": "K"})), DENIED);
    passes(ask("grep_search", json!({"pattern": "K", "include_pattern": "*.rs"})));
    blocks(ask("read_many_files", json!({"include": ["src", "**/*"]})), DENIED);
    passes(ask("read_many_files", json!({"include": ["src", "**/*.md"]})));
    blocks(ask("list_directory", json!({"dir_path": ".."})), "outside");
    blocks(ask("web_fetch", json!({"prompt": "read https://a.test/b now"})), "host a.test:443");
    let mut call = project.call("mcp_my-files_admin.list", json!({}));
    call["mcp_context"] = json!({"server_name": "my-files", "tool_name": "admin.list"});
    passes(send(&project, "gemini", call));
}

#[test]
fn an_agent_that_cannot_ask_waits_for_each_answer_in_the_queue() {
    let project = project();
    let call = project.call("Bash", json!({"command": "touch src/b && rm src/a"}));
    let answered = |answers: [&str; 2]| {
        thread::scope(|scope| {
            let hook = scope.spawn(|| send(&project, "codex", call.clone()));
            for answer in answers {
                let waiting = eventually("a request", || {
                    project.home.json(0, &["approvals", "list"]).get(0).cloned()
                });
                assert!(waiting.to_string().contains("touch src/b && rm src/a"), "{waiting}");
                project.home.run(&["approvals", answer, waiting["id"].as_str().unwrap()]).exits(0);
            }
            hook.join().unwrap()
        })
    };
    blocks(answered(["approve", "reject"]), "command rm");
    assert!(!project.records().contains(&"allow tool Bash".into()));
    passes(answered(["approve", "approve"]));
    assert_eq!(project.records().last().unwrap(), "allow tool Bash");
    assert_eq!(project.home.json(0, &["journal", "replay"])["mismatched"], 0);
}

#[test]
fn cursor_and_copilot_are_refused_by_name() {
    let project = project();
    let (cwd, input) = (project.home.path(""), json!({"command": "cat src/a"}));
    for (name, event) in [
        (
            "Cursor",
            json!({"hook_event_name": "preToolUse", "cursor_version": "2", "cwd": "", "tool_name": "Shell", "tool_input": input}),
        ),
        (
            "GitHub Copilot",
            json!({"sessionId": "a", "timestamp": 1, "cwd": cwd, "toolName": "bash", "toolArgs": input}),
        ),
        (
            "GitHub Copilot",
            json!({"hook_event_name": "PreToolUse", "session_id": "a", "timestamp": "t", "cwd": cwd, "tool_name": "Bash", "tool_input": input}),
        ),
    ] {
        blocks(send(&project, "claude-code", event), &format!("it is from {name}"));
    }
}

#[test]
fn a_hook_that_would_never_run_is_not_installed() {
    let project = project();
    for (options, reason) in [
        ("--in-run --scope user", "run --profile claude`"),
        ("--in-run --agent codex", "run --profile codex`"),
        ("--manifest agent.json --agent codex", "does not trust this project"),
    ] {
        let line = Vec::from_iter(["hook", "install"].into_iter().chain(options.split(' ')));
        project.home.run(&line).exits(2).says(reason);
    }
    project.sh("[ ! -e ~/.codex -a ! -e .codex -a ! -e ~/.claude ]");
}

#[test]
fn codex_goes_on_trusting_a_hook_that_ours_moves() {
    let project = project();
    let folder = project.home.root().join("user/.codex");
    let (hooks, config) = (folder.join("hooks.json"), folder.join("config.toml"));
    let mine = "# mine\nmodel = 'a'\n";
    project.home.write("../user/.codex/config.toml", mine);
    let scope = ["--agent", "codex", "--scope", "user"];
    let install = [&["hook", "install", "--manifest", "agent.json"], &scope[..]].concat();
    assert_eq!(project.home.json(0, &install)["changed"], true);
    assert_eq!(project.home.json(0, &install)["changed"], false);

    let mut settings: Value = serde_json::from_slice(&fs::read(&hooks).unwrap()).unwrap();
    let other = json!({"hooks": [{"type": "command", "command": "other"}]});
    settings["hooks"]["PreToolUse"].as_array_mut().unwrap().push(other);
    fs::write(&hooks, settings.to_string()).unwrap();
    let trusted = |group| {
        format!(
            "\n[hooks.state.\"{}:pre_tool_use:{group}:0\"]\ntrusted_hash = 'b'\n",
            hooks.display()
        )
    };
    fs::write(&config, fs::read_to_string(&config).unwrap() + &trusted(1)).unwrap();
    project.home.run(&[&["hook", "uninstall"], &scope[..]].concat()).exits(0);
    assert_eq!(fs::read_to_string(&config).unwrap(), mine.to_owned() + &trusted(0));
}
