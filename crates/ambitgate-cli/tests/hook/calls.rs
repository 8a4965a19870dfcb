//! Each tool, under one lease.

use std::fs;
use std::process::Command;

use ambitgate_testkit::Outcome;
use serde_json::{Value, json};

use crate::{Project, blocks, passes};

struct Leased {
    project: Project,
    lease: String,
}

impl Leased {
    fn new() -> Self {
        let project = Project::new();
        Self { lease: project.lease(), project }
    }

    fn tool(&self, tool: &str, input: Value) -> Outcome {
        self.project.hook(&["--lease", &self.lease], &self.project.call(tool, input))
    }

    fn bash(&self, line: &str) -> Outcome {
        self.tool("Bash", json!({"command": line}))
    }

    fn file(&self, tool: &str, path: &str) -> Outcome {
        self.tool(tool, json!({"file_path": path}))
    }

    fn steps(&self) -> u64 {
        let shown = self.project.home.json(0, &["lease", "show", &self.lease]);
        shown["spent"]["steps"].as_u64().unwrap_or(0)
    }
}

#[test]
fn a_line_passes_only_if_all_in_it_is_granted_and_its_arguments_stay_out_of_the_journal() {
    let it = Leased::new();
    passes(it.bash(
        "cd src && git log --grep hunter2 | cat >log.txt; echo \"rm\" 2>/dev/null >/dev/stderr",
    ));
    let log = it.project.home.path("").canonicalize().unwrap().join("src/log.txt");
    let expected =
        ["allow tool Bash", "allow command git", &format!("allow write {}", log.display())];
    assert_eq!(it.project.records()[..3], expected);
    blocks(it.bash("git ls-files | xargs rm"), "it needs `rm` in allow.commands");
    blocks(it.bash("git log > notes.txt"), "it needs `notes.txt` in allow.write_paths");
    blocks(it.bash("/tmp/git status"), "programs do not run from this place");
    blocks(it.bash("printf hi"), "the command is denied");
    assert_eq!(it.steps(), 1);
    let export = it.project.home.run(&["journal", "export"]).exits(0).stdout;
    assert!(export.contains("arguments_sha256") && !export.contains("hunter2"));
    assert_eq!(it.project.home.json(0, &["journal", "replay"])["mismatched"], 0);
}

#[test]
fn what_cannot_be_known_is_blocked_and_recorded() {
    let it = Leased::new();
    blocks(it.bash("$TOOL \u{1b}[2J"), "what runs depends on the value of `$TOOL`");
    blocks(it.bash("PATH=. git status"), "setting `PATH` changes what runs");
    blocks(it.tool("Bash", json!({"command": ["git"]})), "`tool_input.command`");
    assert!(it.project.records().iter().all(|record| record.ends_with("(cannot_be_checked)")));
    assert_eq!(it.project.records().len(), 3);
}

#[test]
fn a_denied_file_is_noticed_among_a_programs_arguments() {
    let it = Leased::new();
    it.project.home.write(".env", "KEY=1");
    blocks(it.bash("cat .env"), "the path is denied by `**/.env`");
    passes(it.bash("echo .env >> src/.gitignore; cat agent.json /dev/null"));
}

#[test]
fn a_denied_file_is_noticed_behind_a_pattern_exactly_when_bash_would_name_it() {
    let it = Leased::new();
    for name in [
        ".env",
        ".env.example",
        "src/a.rs",
        "src/[x]/.env",
        "private/plan.md",
        "../user/.ssh/id",
        "2026/.env",
    ] {
        it.project.home.write(name, "text");
    }
    #[rustfmt::skip]
    let arguments = [
        ".en?", ".env*", ".env.*", ".*", "?env", "*nv", ".[d-f]nv", ".[!e]nv", ".[[:alpha:]]nv",
        "'.e'n?", "'.en?'", ".en\\?", "{a,.env}", "{a,b}.env", "{src/{a,b}.rs,.e{n,m}v}", "{.env}",
        ".en{u..w}", ".en{a..c}", "{1..9}", "src/*", "src/*/.e*", "src/'[x]'/.e*", "*/*.md", "*/*.rs",
        "s*/../.en?", "~/.ssh/*", "\"$HOME/.ssh/id\"", "${HOME}/.s*/id", "$HOME/*",
        "{1..9}/.e*", "{2020..2030}/.env",
    ];
    for argument in arguments {
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("printf '%s\\n' {argument}")])
            .env("HOME", it.project.home.root().join("user"));
        let named = Outcome::of(bash.current_dir(it.project.home.path(""))).exits(0).stdout;
        let denied = ["/.env", "/private/plan.md", "/.ssh/id"];
        let outcome = it.bash(&format!("cat {argument}"));
        let is_denied =
            named.lines().any(|name| denied.iter().any(|end| format!("/{name}").ends_with(end)));
        assert_eq!(outcome.status, Some(if is_denied { 2 } else { 0 }), "{argument}: {outcome:?}");
        assert_eq!(outcome.stderr.contains("the path is denied"), is_denied, "{outcome:?}");
    }
    blocks(it.bash("for file in .e*; do cat \"$file\"; done"), "the path is denied");
    blocks(it.bash("cd \"$(git rev-parse --show-toplevel)\" && cat .env"), "the path is denied");
}

#[test]
fn monitor_and_powershell_are_read_like_bash() {
    let it = Leased::new();
    for tool in ["Monitor", "PowerShell"] {
        passes(it.tool(tool, json!({"command": "git status | cat"})));
        blocks(it.tool(tool, json!({"command": "git status; rm x"})), "command rm");
    }
    passes(it.tool("Monitor", json!({"ws": {"url": "wss://docs.test/events"}})));
    blocks(it.tool("Monitor", json!({"ws": {"url": "wss://other.test"}})), "host other.test:443");
    blocks(it.tool("Monitor", json!({})), "cannot be checked");
}

#[test]
fn file_tools_are_judged_by_their_paths() {
    let it = Leased::new();
    passes(it.file("Read", &it.project.home.path("README.md").to_string_lossy()));
    passes(it.file("Write", "src/new/a.rs"));
    passes(it.file("Edit", "src/a.rs"));
    passes(it.tool("NotebookEdit", json!({"notebook_path": "src/a.ipynb"})));
    blocks(it.file("Edit", "README.md"), "allow.write_paths");
    blocks(it.file("Write", "src/../README.md"), "allow.write_paths");
    blocks(it.tool("NotebookEdit", json!({"notebook_path": "a.ipynb"})), "allow.write_paths");
    blocks(it.file("Read", "src/.env "), "the path is denied");
    blocks(it.file("Read", "~/.ssh/id_ed25519"), "`~/.ssh/**`");
    blocks(it.file("Read", "../elsewhere"), "outside the lease's workspace");
    blocks(it.file("Read", "/proc/self/cwd/README.md"), "outside the lease's workspace");
    blocks(it.file("Artifact", "private/plan.md"), "the path is denied");
}

#[cfg(unix)]
#[test]
fn links_are_followed_even_to_a_file_that_is_not_there_yet() {
    let it = Leased::new();
    let home = &it.project.home;
    home.write("private/plan.md", "");
    home.write("src/deep/er/a.rs", "");
    for (link, target) in
        [("src/plan", "../private/plan.md"), ("src/out", "../made"), ("in", "src/deep/er")]
    {
        std::os::unix::fs::symlink(target, home.path(link)).unwrap();
    }
    blocks(it.file("Read", "src/plan"), "`private/**`");
    blocks(it.file("Write", "src/out"), "`made` in allow.write_paths");
    blocks(it.bash("git log > src/out"), "`made` in allow.write_paths");
    blocks(it.file("Write", "in/../b.rs"), "`b.rs` in allow.write_paths");
    passes(it.file("Write", "in/b.rs"));
}

#[test]
fn glob_is_judged_by_its_directory_and_its_pattern() {
    let it = Leased::new();
    let glob = |input| it.tool("Glob", input);
    passes(glob(json!({"pattern": "**/*.{rs,md}"})));
    passes(glob(json!({"pattern": "[...slug]/*", "path": "src"})));
    assert!(!it.project.home.run(&["journal", "export"]).exits(0).stdout.contains("slug"));
    blocks(glob(json!({"pattern": "*", "path": "private"})), "the path is denied");
    blocks(glob(json!({"pattern": "private/*"})), "the path is denied");
    blocks(glob(json!({"pattern": "**/.env"})), "the path is denied");
    for pattern in ["/elsewhere/*", "../*"] {
        blocks(glob(json!({"pattern": pattern})), "outside the lease's workspace");
    }
    for pattern in ["*/../../*", "{src,/elsewhere}/*"] {
        blocks(glob(json!({"pattern": pattern})), "may leave its directory");
    }
}

#[test]
fn grep_is_blocked_exactly_when_it_would_open_a_denied_file() {
    let it = Leased::new();
    let (home, grep) = (&it.project.home, |input| it.tool("Grep", input));
    home.write("src/a.rs", "");
    passes(grep(json!({"pattern": "../KEY"})));
    home.write("config/.env", "KEY=1");
    blocks(grep(json!({"pattern": "KEY"})), "config/.env: the path is denied");
    blocks(grep(json!({"pattern": "KEY", "path": "config/.env"})), "the path is denied");
    blocks(grep(json!({"pattern": "KEY", "path": ".."})), "outside the lease's workspace");
    passes(grep(json!({"pattern": "KEY", "path": "src"})));
    passes(grep(json!({"pattern": "KEY", "glob": "*.{rs,md}"})));
    passes(grep(json!({"pattern": "KEY", "type": "rust"})));
    fs::create_dir(home.path(".git")).unwrap();
    home.write(".gitignore", ".env\n");
    passes(grep(json!({"pattern": "KEY"})));
    blocks(grep(json!({"pattern": "KEY", "glob": "*.rs,.e*"})), "config/.env");
}

#[test]
fn a_fetch_is_judged_by_the_host_and_port_that_it_reaches() {
    let it = Leased::new();
    let fetch = |url| it.tool("WebFetch", json!({"url": url, "prompt": "summarise"}));
    passes(fetch("https://DOCS.test./page?token=secret"));
    blocks(fetch("https://docs.test@other.test/"), "host other.test:443");
    blocks(fetch("https://docs.test:8443/"), "the port is not allowed");
    blocks(fetch("file://docs.test/page"), "malformed");
    assert_eq!(it.project.records()[1], "allow host docs.test:443");
}

#[test]
fn every_tool_must_itself_be_granted() {
    blocks(Leased::new().tool("WebSearch", json!({"query": "x"})), "`WebSearch` in allow.tools");
}

#[test]
fn an_mcp_tool_is_its_server_and_its_name() {
    let it = Leased::new();
    let from = |tool, server| {
        let mut call = it.project.call(tool, json!({}));
        call["mcp_server"] = json!({"name": server, "source": "project"});
        it.project.hook(&["--lease", &it.lease], &call)
    };
    passes(it.tool("mcp__files__read", json!({})));
    blocks(it.tool("mcp__files__Read", json!({})), "`files/Read` in allow.tools");
    for name in ["mcp__a__b__c", "mcp__files___read", "mcp__files", "mcp__files__"] {
        blocks(it.tool(name, json!({})), "is not one server and one tool");
    }
    passes(from("mcp__files__admin_list", "files"));
    assert_eq!(it.project.records().last().unwrap(), "allow tool files/admin.list");
    passes(it.tool("mcp__my_server__list", json!({})));
    passes(from("mcp__a__b__c", "a"));
    passes(from("mcp__my_server__list", "my.server"));
    passes(from("mcp__files__read", "files"));
    blocks(from("mcp__plugin_kit_db__ask", "plugin:kit:db"), "`plugin:kit:db/ask` in allow.tools");
    blocks(
        from("mcp__claude_ai_Mail__send", "claude.ai Mail"),
        "`claude_ai_Mail/send` in allow.tools",
    );
    blocks(from("Read", "files"), "`files/Read` in allow.tools");
    blocks(from("mcp__a__b__c", "a__b"), "`a__b/c` in allow.tools");
    blocks(from("mcp__files__read", "other"), "`other/read` in allow.tools");
}

#[test]
fn an_approval_becomes_a_question_unless_something_else_is_denied() {
    let it = Leased::new();
    let asked = it.bash("git pull && make").exits(0).json();
    let reason =
        r"ambitgate: the lease for `fix the \u{1b}[2Jbug` needs your approval of command make";
    let expected = json!({
        "hookEventName": "PreToolUse", "permissionDecision": "ask", "permissionDecisionReason": reason,
    });
    assert_eq!(asked, json!({"hookSpecificOutput": expected}));
    it.tool("mcp__files__move", json!({})).exits(0).says("tool files/move");
    blocks(it.bash("make; rm x"), "command rm");
    assert_eq!(it.project.home.json(0, &["approvals", "list"]), json!([]));
}

#[test]
fn every_failure_blocks() {
    let it = Leased::new();
    let (project, call) = (&it.project, it.project.call("Read", json!({"file_path": "a"})));
    let text = call.to_string();
    let twice = text.replacen('{', r#"{"tool_name":"Bash","#, 1);
    let others = [text.replace("PreToolUse", "Stop"), text.replace("tool_name", "name"), twice];
    for input in ["", "{", "[]", "null"].into_iter().chain(others.iter().map(String::as_str)) {
        let command = project.home.command(&["hook", "claude-code", "--lease", &it.lease]);
        blocks(project.feed(command, input), "the hook's input");
    }
    blocks(it.tool("mcp__files__read", json!(vec![0; 500_000])), "more than 500000 JSON values");
    blocks(project.hook(&[], &call), "no lease is named");
    blocks(project.hook(&["--lease", "nonsense"], &call), "not a lease id");
    blocks(
        project.hook(&["--lease", "00000000-0000-4000-8000-000000000000"], &call),
        "no such lease",
    );
    blocks(project.hook(&["--manifest", "absent.json"], &call), "absent.json");
    project.home.write("refused.json", "{}");
    blocks(project.hook(&["--manifest", "refused.json"], &call), "refused");
    project.home.run(&["lease", "revoke", &it.lease, "--reason", "test"]).exits(0);
    blocks(project.hook(&["--lease", &it.lease], &call), "the lease was revoked");
    blocks(project.hook(&["--lease", &it.lease, "--home", "agent.json"], &call), "no decision");
}

#[cfg(target_os = "linux")]
#[test]
fn a_call_that_is_not_decided_in_time_is_blocked() {
    let Some(faketime) = ambitgate_testkit::tool("faketime/lib/faketime/libfaketime.so.1") else {
        return;
    };
    let (never_ending, _writer) = std::io::pipe().unwrap();
    let project = Project::new();
    let mut hook = project.home.command(&["hook", "claude-code", "--manifest", "agent.json"]);
    hook.env("LD_PRELOAD", faketime).env("FAKETIME", "+0 x200").stdin(never_ending);
    ambitgate_testkit::Outcome::of(&mut hook).exits(2).says("no decision within 20s");
}

/// These are read on the process's own stack.
#[test]
fn a_short_line_cannot_nest_deeply_enough_to_end_the_hook() {
    let it = Leased::new();
    for (start, open, close) in
        [("", "{ ", ";}"), ("", "$(", ")"), ("", "${", ""), ("[[ ", "! ", ""), ("", "if ", "")]
    {
        let levels = 190 / (open.len() + close.len());
        let line = format!("{start}{}rm{}", open.repeat(levels), close.repeat(levels));
        blocks(it.bash(&line), "blocked by ambitgate");
    }
    blocks(it.bash(&"{ ".repeat(100)), "cannot be checked");
}
