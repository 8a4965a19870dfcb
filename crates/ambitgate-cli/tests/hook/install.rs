//! `hook install` and `hook uninstall`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Project, blocks, passes};

const FILE: &str = ".claude/settings.local.json";
const INSTALL: [&str; 4] = ["hook", "install", "--manifest", "agent.json"];
const SETTINGS: &str = r#"{
    "model": "caf\u00e9",
    "large": 12345678901234567890123.10,
    "hooks": {
        "Stop": [],
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "./mine.sh"}]}
        ]
    },
    "permissions": {"deny": ["Read(./.env)"]}
}
"#;

fn text(project: &Project) -> String {
    fs::read_to_string(project.home.path(FILE)).unwrap()
}

fn groups(project: &Project) -> Vec<Value> {
    let settings: Value =
        serde_json::from_str(text(project).trim_start_matches('\u{feff}')).unwrap();
    settings["hooks"]["PreToolUse"].as_array().unwrap().clone()
}

#[test]
fn the_installed_line_works_from_anywhere_and_blocks_when_the_program_is_gone() {
    let project = Project::new();
    fs::rename(project.home.path("agent.json"), project.home.path("it's $mine.json")).unwrap();
    project.home.run(&["hook", "install", "--manifest", "it's $mine.json"]).exits(0).says(FILE);
    let [group] = &groups(&project)[..] else { unreachable!() };
    let hook = &group["hooks"][0];
    assert_eq!([&group["matcher"], &hook["type"], &hook["onFailure"]], ["*", "command", "block"]);
    let run = |line: &str, path: &str| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).env_clear().env("HOME", project.home.root());
        shell.current_dir(project.home.root());
        project.feed(shell, project.call("Read", json!({"file_path": path})).to_string())
    };
    let line = hook["command"].as_str().unwrap();
    passes(run(line, "a"));
    blocks(run(line, ".env"), "the path is denied");
    blocks(run(&line.replacen("ambitgate", "absent", 1), "a"), "absent");
    assert_eq!(project.records().len(), 3);
}

#[test]
fn uninstalling_gives_back_the_file_byte_for_byte() {
    let project = Project::new();
    let saved = [
        SETTINGS.into(),
        format!("\u{feff}{}", SETTINGS.replace('\n', "\r\n")),
        SETTINGS.replace("    ", "\t"),
        SETTINGS.replace([' ', '\n'], ""),
        "{\n  \"hooks\": {\n    \"Stop\": []\n  }\n}".into(),
        "{ \"model\": \"x\" }".into(),
        "{}\n".into(),
    ];
    for before in saved {
        project.home.write(FILE, &before);
        project.home.run(&INSTALL).exits(0);
        let after = text(&project);
        assert_eq!(groups(&project).last().unwrap()["matcher"], "*", "{after}");
        assert_eq!(after.contains('\r'), before.contains('\r'));
        project.home.run(&["hook", "uninstall"]).exits(0).says("removed");
        assert_eq!(text(&project), before);
    }
}

#[test]
fn uninstalling_names_another_scope_that_has_the_hook() {
    let project = Project::new();
    project.home.run(&[&INSTALL[..], &["--scope", "project"]].concat()).exits(0);
    project.home.run(&["hook", "uninstall"]).exits(0).says("`--scope project` removes that");
    assert_eq!(project.home.run(&["hook", "uninstall", "--scope", "project"]).exits(0).stderr, "");
}

#[test]
fn installing_again_leaves_one_hook_and_every_other() {
    let project = Project::new();
    project.home.write(FILE, SETTINGS);
    assert_eq!(project.home.json(0, &INSTALL)["changed"], true);
    assert_eq!(project.home.json(0, &INSTALL)["changed"], false);
    let joined = text(&project).replace("\"*\",", "\"*\", \"note\": 1,").replacen(
        "\"hooks\": [\n",
        "\"hooks\": [{\"type\": \"command\", \"command\": \"./also-mine.sh\"},\n",
        1,
    );
    project.home.write(FILE, joined);
    let lease = project.lease();
    project.home.run(&["hook", "install", "--lease", &lease]).exits(0);
    let after = text(&project);
    assert_eq!(after.matches("hook claude-code").count(), 1);
    assert!(
        [&lease, "./mine.sh", "./also-mine.sh", "\"note\""].iter().all(|it| after.contains(it))
    );
}

/// Taken out one at a time, these would take hours.
#[test]
fn any_number_of_our_hooks_go_in_one_pass() {
    let project = Project::new();
    let (ours, other) = (json!({"command": "ambitgate hook claude-code"}), json!({"command": "x"}));
    let settings = |groups: &[Value]| {
        let groups: Vec<_> = groups.iter().map(|hooks| json!({"hooks": hooks})).collect();
        format!("{:#}", json!({"hooks": {"PreToolUse": vec![groups; 3000].concat()}}))
    };
    let mixed = [json!([ours]), json!([ours, ours, other, ours, other, ours]), json!([ours, ours])];
    project.home.write(FILE, settings(&mixed));
    project.home.run(&["hook", "uninstall"]).exits(0);
    assert!(text(&project) == settings(&[json!([other, other])]));
}

#[test]
fn settings_that_cannot_be_understood_are_left_alone() {
    let project = Project::new();
    for (before, reason) in [
        ("{\"a\": 1, // why\n}", "line 1"),
        ("{\"a\": 1, \"a\": 2}", "`a`"),
        ("[]", "not a JSON object"),
        ("{\"hooks\": []}", "`hooks` is not an object"),
        ("{\"hooks\": {\"PreToolUse\": {}}}", "not an array"),
        ("{\"disableAllHooks\": true}", "would switch it off"),
    ] {
        project.home.write(FILE, before);
        project.home.run(&INSTALL).exits(2).says(FILE).says(reason);
        assert_eq!(text(&project), before);
    }
}

#[test]
fn nothing_is_written_for_a_dry_run_or_for_a_hook_that_could_not_work() {
    let project = Project::new();
    project.home.write("broken.json", "{}");
    project
        .home
        .run(&["hook", "install", "--manifest", "broken.json"])
        .exits(2)
        .says("broken.json");
    project.home.run(&["hook", "install"]).exits(2).says("--manifest");
    project.home.run(&["hook", "uninstall"]).exits(0).says("is not in");
    project.home.run(&[&INSTALL[..], &["--dry-run"]].concat()).exits(0).says("onFailure");
    assert!(!project.home.path(".claude").exists());
}

#[cfg(unix)]
#[test]
fn a_linked_file_stays_a_link_and_keeps_its_permissions() {
    use std::os::unix::fs::{PermissionsExt as _, symlink};
    let project = Project::new();
    let (real, folder) =
        (project.home.write("dotfiles.json", SETTINGS), project.home.root().join("user/.claude"));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir_all(&folder).unwrap();
    symlink(&real, folder.join("settings.json")).unwrap();
    project.home.run(&[&INSTALL[..], &["--scope", "user"]].concat()).exits(0);
    assert!(folder.join("settings.json").is_symlink());
    assert!(fs::read_to_string(&real).unwrap().contains("hook claude-code"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
