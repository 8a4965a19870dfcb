//! What a check adds to the matcher: the file system, steps, and records.

use std::fs;

use ambitgate::check::{Check, CheckAll, permit_each};
use ambitgate::lease::ActionKind::{self, Command, Host, Read, Tool, Write};
use ambitgate::lease::{Action, Issue, LeaseId, Observed, Origin, Reason, RecordDenials};
use serde_json::json;

use crate::{Site, outcome};

#[test]
#[cfg(unix)]
fn a_path_is_judged_where_it_leads_and_a_deny_holds_for_both_ends_of_a_link() {
    let site = Site::new();
    site.set_policy("sandbox.executable = ['out/**']");
    fs::create_dir_all(site.path("out/deep")).unwrap();
    for (link, target) in [
        ("out/away", "../.."),
        ("out/dangling", "../../absent/new"),
        ("out/inside", "../src/new"),
        ("out/secret", "../.env"),
        ("out/loop", "loop"),
        ("out/tool", "/usr/bin/sudo"),
        ("shortcut", "out/deep"),
        ("sub", "out"),
        ("out/.env", "plain"),
    ] {
        std::os::unix::fs::symlink(target, site.path(link)).unwrap();
    }
    let id = site.root(json!({"allow": {"read_paths": ["**"], "write_paths": ["out/**"]}}));
    for (kind, path, expected) in [
        (Write, "out/new/file", "allow"),
        (Write, "shortcut/../file", "allow"),
        (Write, "out/../file", "path_not_granted"),
        (Write, "out/inside", "path_not_granted"),
        (Write, "out/away/file", "path_outside_workspace"),
        (Write, "out/absent/../away/file", "path_outside_workspace"),
        (Write, "out/dangling", "path_outside_workspace"),
        (Read, "out/secret", "path_denied"),
        (Read, "out/.env", "path_denied"),
        (Read, "out/deep/../.env", "path_denied"),
        (Read, "out/loop", "malformed_request"),
        (Read, "out/a\0b", "malformed_request"),
        (Read, "", "malformed_request"),
        (Command, "./sub/built", "allow"),
        (Command, "out/tool", "command_denied"),
    ] {
        assert_eq!(site.check(id, kind, path), expected, "{path}");
    }
    site.audit();
}

#[test]
fn the_issuers_home_is_out_of_reach_even_inside_a_workspace() {
    let site = Site::new();
    let request = site.request(None, json!({"allow": {"read_paths": ["**"]}}));
    let request = Issue { workspace: Some(site.root.path().into()), ..request };
    let id = site.engine.call(request).unwrap().into_lease().unwrap().lease_id;
    let outcomes = ["work/a", "home/keys/lease.key"].map(|path| site.check(id, Read, path));
    assert_eq!(outcomes, ["allow", "path_protected"]);
}

#[test]
fn only_an_allowed_tool_spends_a_step() {
    let site = Site::new();
    let allow = json!({"tools": ["Read", "Write"], "commands": ["git"]});
    let id = site.root(json!({"allow": allow, "approvals": ["Write"], "budget": {"steps": 1}}));
    for (kind, text, expected) in [
        (Tool, "Bash", "tool_not_granted"),
        (Tool, "Write", "approval_required"),
        (Command, "git", "allow"),
        (Tool, "Read", "allow"),
        (Tool, "Read", "steps_exhausted"),
        (Tool, "Write", "steps_exhausted"),
        (Command, "git", "allow"),
    ] {
        assert_eq!(site.check(id, kind, text), expected, "{text}");
    }
    assert_eq!(site.use_tool(LeaseId([7; 16])), "lease_unknown");
    site.audit();
}

#[test]
fn the_parts_of_one_call_are_allowed_together_or_spend_nothing() {
    let site = Site::new();
    let id = site.root(json!({"allow": {"commands": ["git", "npm"]}, "approvals": ["npm"]}));
    let decide = |commands: &[&str]| {
        let commands = commands.iter().map(|name| Check::new(id, Command, *name));
        let checks = commands.chain([Check::new(id, Tool, "Read")]).collect();
        let outcomes =
            Vec::from_iter(site.engine.call(CheckAll { checks }).unwrap().iter().map(outcome));
        (outcomes.join(" "), site.show(id).summary.spent.steps)
    };
    assert_eq!(decide(&["git", "npm", "rm"]), ("command_not_granted".into(), 0));
    assert_eq!(decide(&["git", "npm"]), ("approval_required".into(), 0));
    assert_eq!(decide(&["git"]), ("allow allow".into(), 1));
    site.audit();
}

#[test]
fn a_permit_dials_only_an_address_that_was_checked() {
    let site = Site::new();
    let id = site.root(json!({"allow": {"hosts": ["api.anthropic.com"]}}));
    let connect = |address: &str| Action::Connect {
        target: "api.anthropic.com:443".parse().unwrap(),
        address: address.parse().unwrap(),
    };
    let actions = [Action::host("api.anthropic.com:443"), connect("9.9.9.9"), connect("10.0.0.1")];
    let checked = permit_each(&site.engine, actions.map(|it| Check::of(id, it)).into()).unwrap();
    let checked = Vec::from_iter(checked.into_iter().map(Result::unwrap));
    let dials = checked.iter().map(|it| it.as_ref().ok().map(|permit| permit.socket_address()));
    assert_eq!(Vec::from_iter(dials), [Some(None), Some("9.9.9.9:443".parse().ok()), None]);
}

#[test]
fn records_hold_no_arguments_passwords_or_url_paths() {
    let site = Site::new();
    let id = site.root(json!({}));
    let requests: [(ActionKind, _); 4] = [
        (Command, "git push hunter2"),
        (Command, "curl https://a.test/hunter2"),
        (Host, "u:hunter2@a.test"),
        (Host, "a.test/hunter2"),
    ];
    for (kind, text) in requests {
        assert_eq!(site.check(id, kind, text), "malformed_request", "{text}");
    }
    assert!(!json!(site.export(false)).to_string().contains("hunter2"));
}

#[test]
fn denials_made_elsewhere_are_recorded() {
    let site = Site::new();
    let lease_id = site.root(json!({}));
    let (action, denial) = (Action::command("rm"), Reason::CommandNotGranted.into());
    let denials = vec![Observed { action, denial, repeats: 2 }];
    site.engine
        .call(RecordDenials { lease_id, denials, unrecorded: 9, origin: Origin::Asked })
        .unwrap();
    let records = site.export(false);
    let [.., one, many] = &records[..] else { panic!() };
    assert_eq!(
        one["summary"],
        "only asked: deny command rm (command_not_granted), and 2 more times"
    );
    assert_eq!(many["unrecorded"], 9);
    site.audit();
}
