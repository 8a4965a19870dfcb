//! Rules on requests and on commands, with git and curl in a sandbox.

use std::fs;
use std::process::Stdio;

use ambitgate_testkit::eventually;
use serde_json::{Value, json};

use crate::site::{ACCEPTED, Site};

const REQUESTS: &str = r#"
    { host = "api.test", methods = ["GET"] },
    { host = "api.test", methods = ["POST"], path = "/*.git/git-upload-pack" },
    { host = "api.test", methods = ["POST"], path = "/shop.git/git-receive-pack", needs = "git:push" },
    { host = "api.test", methods = ["POST"], path = "/open/*" },
    { host = "open.test", methods = ["GET"] },"#;
const COMMANDS: &str = r#"
    { command = "git", arguments = ["push"], needs = "git:push" },
    { command = "git" },"#;
const COMMIT: &str = "git clone -q $URL/shop.git; cd shop; echo > a; git add a
    git -c user.name=a -c user.email=a@example.test commit -qm push";

fn site(rules: &str) -> Option<Site> {
    let site = Site::new(&[])?;
    let more = format!("allow.tools = ['run', 'git:push']\nrule = [{rules}]");
    site.policy(r#"env = "API_KEY""#, &more);
    site.manifest(&["api"], json!({}));
    site.outside("git init -q --bare ../shop.git");
    Some(site)
}

fn pushed(site: &Site) -> bool {
    !site.outside("git -C ../shop.git log --all --oneline").stdout.is_empty()
}

/// Gives the lease the tool, has a person approve one push, and returns what they were shown.
fn push_with_an_approval(site: &Site) -> Value {
    let mut manifest: Value = fs::read_to_string(site.path("agent.json")).unwrap().parse().unwrap();
    manifest["allow"]["tools"].as_array_mut().unwrap().push("git:push".into());
    manifest["approvals"] = json!(["git:push"]);
    site.write("agent.json", manifest.to_string());
    let mut push = site.sh_command("git -C shop push -q origin HEAD");
    let mut push = push.stderr(Stdio::null()).spawn().unwrap();
    let asked = eventually("a question", || site.json(0, &["approvals", "list"]).get(0).cloned());
    assert!(!pushed(site));
    site.run(&["approvals", "approve", asked["id"].as_str().unwrap()]).exits(0);
    assert!(eventually("the push", || push.try_wait().unwrap()).success() && pushed(site));
    asked["arguments"].clone()
}

#[test]
fn a_push_over_https_is_denied_without_its_tool_and_waits_for_a_person() {
    let Some(site) = site(REQUESTS) else { return };
    site.sh(COMMIT).exits(0);
    site.sh("git -C shop push origin HEAD").exits(1).says("403").says("`git:push` in allow.tools");
    assert!(!pushed(&site));
    let url = format!("{}/shop.git/git-receive-pack", site.url);
    assert_eq!(push_with_an_approval(&site), json!({"method": "POST", "url": url}));
    site.finish();
}

#[test]
fn no_spelling_of_a_request_reaches_the_server_past_the_rules() {
    let Some(site) = site(REQUESTS) else { return };
    let script = r#"
        c() { curl -s --path-as-is -H "Authorization: Bearer $API_KEY" "$@"; echo; }
        c -X POST $URL/open/hush
        c -X POST $URL/open/..
        c -X POST $URL/open/..%2Fclosed
        c -H 'X-HTTP-Method-Override: DELETE' $URL/closed
        c -H 'X-Forwarded-Host: other.test' $URL/closed
        c -X POST https://open.test:${URL##*:}/closed"#;
    let ran = site.sh(script).exits(0).says(ACCEPTED);
    assert_eq!(ran.stdout.matches("none matches").count(), 5, "{}", ran.stdout);

    let first = site.records("lease.request").remove(0);
    assert!(first["rules"] == json!([4]) && !first.to_string().contains("hush"), "{first}");
    for (path, status) in [("/open/hush", 0), ("/open/other", 1)] {
        site.write("kept.json", json!({"method": "POST", "path": path}).to_string());
        let id = first["id"].as_str().unwrap();
        site.run(&["journal", "replay", "--input", id, "kept.json"]).exits(status);
    }
    assert_eq!(site.finish().len(), 1);
}

#[test]
fn the_sandbox_stops_a_push_however_git_is_told_to() {
    let Some(site) = site(COMMANDS) else { return };
    site.sh(COMMIT).exits(0);
    for line in [
        "git -C shop push origin HEAD",
        "cd shop; git -c alias.up=push up origin HEAD",
        "cd shop; git config -f ../aliases alias.up push; git -c include.path=$PWD/../aliases up origin HEAD",
        "cd shop; $(git --exec-path)/git-push origin HEAD",
    ] {
        site.sh(&format!("{line} || echo stopped"))
            .says("stopped")
            .says("`git:push` in allow.tools");
    }
    assert!(!pushed(&site));
    assert_eq!(push_with_an_approval(&site)["argv"][3], "push");
    site.finish();
}

#[test]
fn a_listed_subcommand_may_start_its_own_helpers() {
    let Some(site) = site(r#"{ command = "git", arguments = ["clone"] }"#) else { return };
    site.sh("git clone -q $URL/shop.git").exits(0);
    site.sh("git -C shop status || echo stopped").says("stopped").says("none matches");
    site.finish();
}
