//! Protected and denied files, under a manifest that may write everything.

use std::fs;

use ambitgate_testkit::Outcome;
use serde_json::{Value, json};

use crate::{Project, blocks, passes};

const PROTECTED: &str = "the path is protected";

impl Project {
    /// A repository with one commit, and the default policy.
    pub fn wide() -> Self {
        let project = Self::new();
        fs::remove_file(project.home.home().join("policy.toml")).unwrap();
        project.home.run(&["init"]).exits(0);
        let commands =
            "ambitgate cat chmod cp find git grep ln mkdir mv rg rm sed sort tee touch xargs";
        let allow = json!({
            "tools": ["Bash", "Edit", "Grep", "Read", "Write"],
            "read_paths": ["**"],
            "write_paths": ["**"],
            "commands": Vec::from_iter(commands.split(' ')),
        });
        let manifest = ambitgate_testkit::lease::manifest(json!({"allow": allow}));
        project.home.write("agent.json", manifest.to_string());
        project.sh("mkdir -p ~ src; git config --global user.name A; git config --global user.email a@b.test
            git init -q -b main; echo a > src/a; git add .; git commit -qm one");
        project
    }

    /// The same, with an interpreter too.
    pub fn generous() -> Self {
        let project = Self::wide();
        project.edit_manifest(|manifest| {
            let commands = manifest["allow"]["commands"].as_array_mut().unwrap();
            commands.extend(
                ["bash", "env", "ls", "make", "mktemp", "pytest", "python3"].map(Value::from),
            );
            manifest["approvals"] = json!(["make"]);
        });
        project
    }

    pub fn edit_manifest(&self, edit: impl FnOnce(&mut Value)) {
        let text = fs::read(self.home.path("agent.json")).unwrap();
        let mut manifest = serde_json::from_slice(&text).unwrap();
        edit(&mut manifest);
        self.home.write("agent.json", manifest.to_string());
        self.sh("git commit -qm manifest agent.json");
    }

    pub fn sh(&self, script: &str) -> Outcome {
        Outcome::of(self.home.program("bash").args(["-ec", script])).exits(0)
    }

    pub fn ask(&self, tool: &str, input: Value) -> Outcome {
        self.hook(&["--manifest", "agent.json"], &self.call(tool, input))
    }

    pub fn bash(&self, line: &str) -> Outcome {
        self.ask("Bash", json!({"command": line}))
    }

    pub fn file(&self, tool: &str, path: &str) -> Outcome {
        self.ask(tool, json!({"file_path": path}))
    }

    /// Asserts that each of `blocked` is blocked for `reason`, and that each of `passed` passes.
    #[track_caller]
    pub fn sorts(&self, reason: &str, blocked: &[&str], passed: &[&str]) {
        let missed = blocked.iter().filter(|line| !self.bash(line).stderr.contains(reason));
        let stopped = passed.iter().filter(|line| self.bash(line).status != Some(0));
        assert_eq!((Vec::from_iter(missed), Vec::from_iter(stopped)), (vec![], vec![]));
    }
}

#[test]
fn the_file_tools_cannot_change_what_a_run_could_not_and_the_denial_replays() {
    let project = Project::wide();
    project.sh("git config core.hooksPath tools/hooks; git init -q lib; git init -q --bare old.git
        git -C lib config core.hooksPath ../shared; ln -s local.sh .envrc; ln .git/config twin");
    let protected = ".claude/settings.local.json .github/hooks/a.json opencode.json agent.json \
        .git/config tools/hooks/pre-commit lib/.mcp.json shared/pre-push local.sh twin \
        old.git/config new/.git/config";
    for path in protected.split(' ') {
        blocks(project.file("Write", path), PROTECTED);
    }
    blocks(project.file("Edit", "agent.json"), PROTECTED);
    for path in [".github/workflows/ci.yml", ".claude/notes.md", "src/config", "src/HEAD"] {
        passes(project.file("Write", path));
    }
    passes(project.file("Read", ".git/config"));
    let denials = project.home.json(0, &["journal", "log", "--status", "deny"]);
    let is_check = |it: &&Value| it["kind"] == "lease.check" && it["code"] == "path_protected";
    assert_eq!(denials.as_array().unwrap().iter().filter(is_check).count(), 13);
    assert_eq!(project.home.json(0, &["journal", "replay"])["mismatched"], 0);
}

#[test]
fn nor_can_a_line_that_plainly_removes_moves_or_overwrites_one() {
    plain_changes_are_blocked(&Project::wide());
}

#[test]
fn nor_can_it_where_the_lease_holds_an_interpreter() {
    plain_changes_are_blocked(&Project::generous());
}

fn plain_changes_are_blocked(project: &Project) {
    project.home.run(&["hook", "install", "--manifest", "agent.json"]).exits(0);
    project.sh("mkdir -p ready/.claude .github/workflows ~/.claude; ln -s .claude link
        touch ready/.claude/settings.json .claude/notes.md ~/.claude/settings.json; git init -q lib");
    #[rustfmt::skip]
    let blocked = [
        "echo {} > .claude/settings.local.json", "rm .claude/settings.local.json", "rm -rf .claude",
        "rm -rf .c*", "rm -r link/", "rm link/*", "cd src && rm -rf ../.claude", "rm -rf ../work",
        "rm *.json", "mv .claude old", "mv src/a agent.json", "mv -T ready/.claude .claude",
        "cp -r ready/.claude .", "cp -r ready/. .", "cp -t .claude ready/.claude/*",
        "cp \"$x\" .mcp.json", "ln -s src .vscode", "ln agent.json other", "cat src/a | tee -a .envrc",
        "sed -i s/a/b/ agent.json", "chmod 0 .claude", "touch .git/hooks/pre-commit",
        "sort -o agent.json src/a", "find . -name '*.json' -delete", "find .claude -delete",
        "rm -r ~/.claude", "cp src/a ~/.bashrc", "git mv agent.json b", "rm -rf lib/.git",
        "git config core.fsmonitor x", "git config --global alias.a b",
        "mkdir -p d/objects d/refs; echo > d/HEAD", "echo > d/HEAD; echo > d/commondir",
    ];
    #[rustfmt::skip]
    let passed = [
        "rm -rf src .github lib", "rm .claude/notes.md link", "rm -f .envrc", "mv src old",
        "cp agent.json .git/config src", "cp src/a .claude", "cp src/a .", "mv ready src/",
        "sed s/a/b/ agent.json", "sed -i s/x/.git/ src/a", "mkdir -p .claude .vscode d/refs d/objects",
        "find . -name '*.pyc' -delete", "find . -name '*.json'", "ln -s agent.json other",
        "git config user.name B", "git config core.hooksPath", "git init -q new", "touch -r agent.json a",
    ];
    project.sorts(PROTECTED, &blocked, &passed);
}

#[test]
fn git_config_may_set_what_it_may_in_a_run() {
    let project = Project::wide();
    project.sh("git remote add origin ../far");
    #[rustfmt::skip]
    let passed = [
        "git config core.autocrlf input", "git config set merge.conflictStyle diff3",
        "git -C src config branch.a.b.remote origin", "git config --unset branch.main.remote",
        "git config user.name \"$name\"",
    ];
    #[rustfmt::skip]
    let blocked = [
        "git config branch.main.pushRemote ../other", "git config commit.gpgsign false",
        "git config commit.template a", "git config --rename-section color.a alias",
    ];
    project.sorts(PROTECTED, &blocked, &passed);
}

#[test]
fn the_root_policy_lifts_it_for_the_hook_too() {
    let project = Project::wide();
    let policy = "sandbox.unprotected = ['.vscode/**', 'agent.json']";
    fs::write(project.home.home().join("policy.toml"), policy).unwrap();
    passes(project.file("Write", ".vscode/tasks.json"));
    project.sorts(PROTECTED, &["echo > .envrc"], &["rm agent.json", "git rm agent.json"]);
}

#[test]
fn settings_in_an_unusual_place_are_protected_by_the_line_that_they_hold() {
    let project = Project::wide();
    let install = ["hook", "install", "--manifest", "agent.json", "--settings", "ci/claude.json"];
    project.home.run(&install).exits(0);
    let settings = fs::read(project.home.path("ci/claude.json")).unwrap();
    let settings: Value = serde_json::from_slice(&settings).unwrap();
    for line in ["rm -r ci", "git clean -fd"] {
        let mut shell = project.home.program("sh");
        shell.args([
            "-c",
            settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap(),
        ]);
        let call = project.call("Bash", json!({"command": line}));
        blocks(project.feed(shell, call.to_string()), PROTECTED);
    }
}

#[test]
fn the_agent_cannot_act_as_the_operator() {
    #[rustfmt::skip]
    let blocked = [
        "ambitgate hook uninstall", "ambitgate --json policy allow --command nl", "ambitgate $x",
        "ambitgate --url help hook uninstall", "ambitgate run --write '**' -- rm a",
        "ambitgate approvals approve 1", "ambitgate lease issue agent.json", "ambitgate --url $x help",
    ];
    let passed = [
        "ambitgate --version",
        "ambitgate validate *.json",
        "ambitgate --json policy show",
        "ambitgate profile list",
        "ambitgate profile show c",
    ];
    Project::wide().sorts("would act as the operator", &blocked, &passed);
}

#[test]
fn env_files_are_denied_by_any_name_and_to_any_search_and_their_templates_are_not() {
    let project = Project::wide();
    project.sh("mkdir app; echo K=1 | tee app/.env.local .env.example; ln app/.env.local app/twin");
    for path in [".env.production", "app/.env.local", "app/twin"] {
        blocks(project.file("Read", path), "the path is denied");
    }
    passes(project.file("Edit", ".env.example"));
    #[rustfmt::skip]
    let blocked = [
        "cat app/twin", "grep -rn K", "grep -R K .", "grep -e K --recursive app", "grep -r K *",
        "cd app && grep -r --include='.e*' K", "rg --hidden K", "rg -uu K app",
        "grep --file=app/.env.local src/a", "git log | cat; rg -uu K",
    ];
    #[rustfmt::skip]
    let passed = [
        "cat .env.example", "grep -r app src", "grep K app", "grep -r K --exclude-dir=app .",
        "grep -r --include=*.rs K .", "grep -r K . --exclude='.env*'", "rg K", "rg -uu -t rust K",
        "rg --files --hidden", "git log | rg -uu K",
    ];
    project.sorts("the path is denied", &blocked, &passed);
}

#[test]
fn a_pattern_a_message_or_a_name_for_git_s_index_opens_no_file() {
    let project = Project::wide();
    project.sh("echo K=1 > .env; echo .env > .gitignore");
    #[rustfmt::skip]
    let passed = [
        "grep -q .env .gitignore", "rg .env README.md", "grep -A 2 -e .env -e b src/a",
        "git grep -n .env", "git rm --cached .env", "git log --oneline -5 -- .env",
        "git --no-pager log --all --format=%h .env", "git commit -m \".env\"", "git commit -am .env",
        "git restore --staged .env", "git reset HEAD .env", "git -C . check-ignore .env",
    ];
    #[rustfmt::skip]
    let blocked = [
        "grep K .env", "grep .env .env", "grep .env -e K", "grep --regexp=.env .env", "rg -f .env a",
        "grep {K,.env}", "grep -e {K,.env}", "grep -o .env .gitignore | xargs cat", "git rm .env",
        "git rm --cached --no-cached .env", "git log -p -- .env", "git log --stat -U1 .env",
        "git log $x .env", "git commit -m a .env", "git commit -F .env", "git reset -p .env",
        "git restore --staged -W .env", "git grep K .env",
    ];
    project.sorts("the path is denied", &blocked, &passed);
}

#[test]
fn a_stored_home_denies_them_too_with_its_policy_file_or_without() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/format-1/home");
    for change in [":", "rm ../home/policy.toml"] {
        let project = Project::wide();
        project.sh(&format!("rm -r ../home; cp -R '{stored}' ../home; {change}"));
        blocks(project.file("Read", ".env.local"), "deny.secrets");
        let replay = project.home.run(&["--json", "journal", "replay"]).json();
        assert_eq!(replay["mismatched"], 0);
    }
}
