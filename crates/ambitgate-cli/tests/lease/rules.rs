//! The example that opens docs/rules.md.

use std::fs;

use ambitgate_testkit::lease::manifest;
use ambitgate_testkit::{Outcome, TestHome};
use serde_json::json;

const AMBITGATE: &str = env!("CARGO_BIN_EXE_ambitgate");

#[test]
fn the_example_prints_what_the_page_shows() {
    let page = include_str!("../../../../docs/rules.md");
    let block = |start| page.split_once(start).unwrap().1.split_once("```").unwrap().0;
    let home = TestHome::new(AMBITGATE);
    fs::create_dir(home.home()).unwrap();
    fs::write(home.home().join("policy.toml"), block("```toml\n")).unwrap();
    let tools = ["billing/refund", "github:open-pr"];
    let allow = json!({"tools": tools, "hosts": ["api.github.com"], "commands": ["git"]});
    home.write("agent.json", manifest(json!({"allow": allow})).to_string());
    let lease = home.json(0, &["lease", "issue", "agent.json"]);

    let steps: Vec<_> = block("```text\n").split("$ ambitgate ").skip(1).collect();
    assert_eq!(steps.len(), 6);
    for (line, shown) in steps.iter().map(|step| step.split_once('\n').unwrap()) {
        let mut shell = home.program("sh");
        shell.args(["-c", &format!("\"$0\" {line}"), AMBITGATE]);
        let checked = Outcome::of(shell.env("LEASE", lease["lease_id"].as_str().unwrap()));
        checked.exits(shown.starts_with("deny").into()).says(shown.split_once("record").unwrap().0);
    }
    home.run(&["journal", "replay"]).exits(0);
}
