//! Places that no lease names: a conversation's own files, and the workspace's worktrees.

use ambitgate_testkit::Outcome;
use serde_json::json;

use crate::{Project, blocks, passes};

const OUTSIDE: &str = "outside the lease's workspace";

impl Project {
    fn file_from(&self, cwd: &str, tool: &str, path: &str) -> Outcome {
        let user = self.home.root().join("user");
        let mut call = self.call(tool, json!({"file_path": path, "path": path}));
        call["cwd"] = json!(self.home.path(cwd));
        call["transcript_path"] = json!(user.join(".claude/projects/-here/first.jsonl"));
        let mut hook = self.home.command(&["hook", "claude-code", "--manifest", "agent.json"]);
        hook.env("CLAUDE_PROJECT_DIR", self.home.path("")).env("TMPDIR", user.join("tmp"));
        self.feed(hook, call.to_string())
    }
}

#[test]
fn a_conversation_can_use_its_own_files_and_not_anothers() {
    let project = Project::wide();
    project.sh(r#"cd; mkdir -p tmp kept .claude/{plans,skills,projects/-here/{memory,first}}
        touch kept/SKILL.md .claude/plans/{mine,theirs}.md .claude/projects/-here/first/out.txt
        ln -s ~/kept .claude/skills/linked; ln -s ~/.claude.json .claude/projects/-here/memory/link
        printf '%s\n' '{"slug":"mine"}' '{"input":{"slug":"theirs"}}' > .claude/projects/-here/first.jsonl"#);
    for (path, reads, writes) in [
        ("~/.claude/projects/-here/first/tool-results/a.txt", true, false),
        ("~/.claude/projects/-here/second/tool-results/a.txt", false, false),
        ("~/.claude/projects/-here/first/../second.jsonl", false, false),
        ("~/.claude/projects/-here/memory/MEMORY.md", true, true),
        ("~/.claude/projects/-there/memory/MEMORY.md", false, false),
        ("~/.claude/projects/-here/memory/link", false, false),
        ("~/.claude/plans/mine.md", true, true),
        ("~/.claude/plans/new.md", true, true),
        ("~/.claude/plans/theirs.md", false, false),
        ("~/.claude/skills/mine/SKILL.md", true, false),
        ("~/.claude/skills/linked/notes.md", true, false),
        ("~/.claude/.credentials.json", false, false),
        ("~/tmp/claude-1000/-here/first/tasks/a.output", true, true),
        ("~/tmp/claude-1000/-here/second/tasks/a.output", false, false),
    ] {
        let passed =
            ["Read", "Write"].map(|tool| project.file_from("", tool, path).status == Some(0));
        assert_eq!(passed, [reads, writes], "{path}");
    }
    passes(project.file_from("", "Grep", "~/.claude/projects/-here/first"));
    blocks(project.file_from("", "Grep", "~/.claude/projects/-here"), OUTSIDE);
}

#[test]
fn a_temporary_directory_inside_another_keeps_conversations_apart() {
    let (project, folder) = (Project::generous(), tempfile::tempdir_in("/tmp").unwrap());
    let write = |name: &str| {
        let mut hook = project.home.command(&["hook", "claude-code", "--manifest", "agent.json"]);
        hook.env("CLAUDE_PROJECT_DIR", project.home.path("")).env("TMPDIR", folder.path());
        let call = project.call("Write", json!({"file_path": folder.path().join(name)}));
        project.feed(hook, call.to_string())
    };
    passes(write("build.log"));
    blocks(write("claude-1000/-here/second/tasks/a.output"), OUTSIDE);
}

#[test]
fn a_deny_holds_for_its_own_files_too() {
    let project = Project::wide();
    project.edit_manifest(|it| it["deny"]["paths"] = json!(["~/.claude/**"]));
    blocks(project.file_from("", "Write", "~/.claude/plans/new.md"), "the path is denied");
}

#[test]
fn a_worktree_of_the_workspace_counts_as_the_workspace() {
    let project = Project::wide();
    project.edit_manifest(|it| {
        it["allow"]["write_paths"] = json!(["src/**", ".mcp.json"]);
        it["deny"]["paths"] = json!(["private/**"]);
    });
    project.sh("git worktree add -q .claude/worktrees/a; git worktree add -q ../b
        mkdir .claude/worktrees/a/private; touch .claude/worktrees/a/private/key
        mkdir fake; cp ../b/.git fake; git init -q other");
    for top in [".claude/worktrees/a", "../b"] {
        passes(project.file_from(top, "Edit", "src/a"));
        passes(project.file_from(top, "Grep", "src"));
        blocks(project.file_from(top, "Write", "README.md"), "`README.md` in allow.write_paths");
        blocks(project.file_from(top, "Read", "private/key"), "the path is denied");
        blocks(project.file_from(top, "Write", ".mcp.json"), "the path is protected");
    }
    blocks(project.bash("grep -r K .claude"), "--exclude-dir=private");
    blocks(project.file_from("", "Write", "../b/src/a"), OUTSIDE);
    for top in ["fake", "other"] {
        blocks(project.file_from(top, "Write", "src/a"), "allow.write_paths");
    }
    assert_eq!(project.home.json(0, &["journal", "replay"])["mismatched"], 0);
}
