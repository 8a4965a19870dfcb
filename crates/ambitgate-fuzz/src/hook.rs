//! What the hook reads. Nothing here runs a command.

use std::fs;

use ambitgate_core::json;
use ambitgate_hook::{self as hook, Agent, Settings, ToolCall};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{Target, seeds};

pub const INPUT: Target = Target {
    name: "hook-input",
    seeds: || {
        seeds([
            call("Edit", json!({"file_path": "~/a/../b.md"})),
            call("Glob", json!({"pattern": "src/**/*.{rs,md}", "path": "a"})),
            call("Grep", json!({"glob": "*.rs,!{a,b} c", "type": "rust"})),
            call("WebFetch", json!({"url": "https://user@wiki.test:8443/a"})),
            call("mcp__files__read", json!({"file_paths": ["a"]})),
            call("apply_patch", json!({"command": "*** Update File: a\n*** Move to: b"})),
            call("replace", json!({"file_path": "@a/%2e"})).replace("PreToolUse", "BeforeTool"),
            call("PowerShell", json!({"command": "type .\\a 'b' | sort; dir"})),
        ])
    },
    run: read,
};

pub const SHELL: Target = Target {
    name: "shell-line",
    seeds: || {
        seeds([
            "cd a && A=1 env -i timeout 5 grep -r \"x $(cat 'b')\" *.rs 2>&1 | tee -a ~/c; echo `ls`",
            "cat >f <<-E <<'F'\n\t${a:-$(id)} $((1+2))\nE\n$x\nF\n",
            "for a in b {c,d}; do if [[ -f $a ]]; then (ls) & else { wc <(ls) <<<$'\\n'; }; fi; done",
            "<<'' $(a) ${b} 2<&-\n\n",
            "f() { case $1 in a|b) xargs -n1 ls;; esac; }; find . -exec sh -c 'ls' \\; # c",
        ])
    },
    run: |bytes| read(call("Bash", json!({"command": String::from_utf8_lossy(bytes)})).as_bytes()),
};

/// Installing and uninstalling the hook keeps every other setting.
pub const SETTINGS: Target = Target {
    name: "hook-settings",
    seeds: || {
        let group = json!({"hooks": [{"command": "x"}, {"command": "ambitgate hook claude-code"}]});
        let full = json!({"model": "é", "hooks": {"Stop": [], "PreToolUse": [group]}});
        seeds([format!("{full:#}"), full.to_string(), "\u{feff}{\r\n\t\"a\": 1\r\n}".into()])
    },
    run: |bytes| {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        let Ok(mut settings) = Settings::open(Agent::ClaudeCode, file.path()) else { return };
        let others = |settings: &Settings| {
            let mut value = json::parse(settings.text().as_bytes()).unwrap();
            value.as_object_mut().unwrap().remove("hooks");
            value
        };
        let (before, words) = (others(&settings), ["ambitgate", "hook", "claude-code"]);
        settings.install(&words.map(String::from)).unwrap();
        assert!(settings.text().contains("ambitgate hook claude-code"));
        settings.uninstall().unwrap();
        assert_eq!(others(&settings), before);
    },
};

fn call(tool: &str, input: Value) -> String {
    let event = "PreToolUse";
    json!({"hook_event_name": event, "cwd": "/project", "tool_name": tool, "tool_input": input})
        .to_string()
}

/// On the hook's own stack, which its limits on nesting are set for.
fn read(input: &[u8]) {
    for call in Agent::ALL.into_iter().filter_map(|agent| ToolCall::parse(agent, input).ok()) {
        hook::guarded(|| Ok([false, true].map(|it| call.can_be_checked(it)))).unwrap();
    }
}
