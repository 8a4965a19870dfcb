use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::process::{Command, Stdio};

use ambitgate_testkit::Outcome;

use super::*;

#[test]
fn check_list_approve_and_check_again() {
    let desk = Desk::new();
    let lease = desk.lease().to_string();
    let check = ["lease", "check", &lease, "--tool", "deploy"];
    let asked = desk.home.json(3, &check);
    let listed = desk.home.json(0, &["approvals", "list"]);
    assert_eq!(listed[0]["id"], asked["approval"]["id"]);
    assert_eq!([&listed[0]["lease_id"], &listed[0]["action"]], [&json!(lease), &json!("deploy")]);

    let id = listed[0]["id"].as_str().unwrap();
    assert_eq!(desk.home.json(0, &["approvals", "show", id]), listed[0]);
    let record = asked["evidence"]["id"].as_str().unwrap();
    let mistaken = desk.home.run(&["approvals", "approve", record]).exits(1);
    mistaken.says("that is a `lease.check` record").says("`approvals list`");
    desk.home.run(&["approvals", "approve", id]).exits(0).says("approved");
    desk.home.run(&["approvals", "show", id]).exits(1).says("was approved already");
    desk.home.run(&["approvals", "reject", id]).exits(1).says("was approved already");
    desk.home.run(&["approvals", "list"]).exits(0).says("nothing is waiting");
    assert_eq!(desk.home.json(0, &check)["decision"], "allow");
    desk.home.run(&["approvals", "approve", id]).exits(1).says("was approved already by operator");
    assert_eq!(desk.home.json(3, &check)["decision"], "approval_required");
    desk.home.run(&["approvals", "approve", "nonsense"]).exits(2);
}

#[test]
fn a_check_can_wait_for_the_answer() {
    let desk = Desk::new();
    let lease = desk.lease().to_string();
    let check =
        ["lease", "check", &lease, "--command", "git", "--arguments", "[\"push\"]", "--wait"];
    for (answer, status) in [("approve", 0), ("reject", 1)] {
        let waiter =
            desk.home.command(&check).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let id = desk.next_request().to_string();
        desk.home.run(&["approvals", answer, &id]).exits(0);
        Outcome::from(waiter.unwrap().wait_with_output().unwrap()).exits(status).says(&id);
    }
}

#[test]
fn an_agents_text_never_reaches_the_terminal_raw() {
    let desk = Desk::new();
    let steering = "\u{1b}[2K\r\u{9b}1A\u{7f}\u{202e}\u{2028}\u{e0041}\u{8}";
    let arguments = json!({steering: [steering, "café\nnext"]});
    let lease = desk.lease_for(&format!("Ship{steering}it."), None);
    let id = desk.ask(&deploy(lease, &arguments.to_string())).to_string();

    let watched = |args: &[&str]| {
        let mut watch = desk.home.command(args).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
        let shown = lines.into_iter().find(|line| line.contains("café")).unwrap();
        watch.kill().and_then(|()| watch.wait()).unwrap();
        shown
    };
    let as_json = desk.home.run(&["approvals", "list", "--json"]).exits(0);
    assert_eq!(as_json.json()[0]["arguments"], arguments);
    let outputs = [
        as_json.stdout,
        desk.home.run(&["approvals", "list"]).exits(0).says(r#""café\nnext""#).says("Ship").stdout,
        watched(&["approvals", "watch"]),
        watched(&["approvals", "watch", "--json"]),
        desk.home.run(&["approvals", "reject", &id, "--reason", steering]).exits(0).stdout,
        desk.home.run(&["journal", "log"]).exits(0).says("rejected by operator").stdout,
    ];
    for output in outputs {
        assert!(output.chars().all(|c| matches!(c, ' '..='~' | '\n' | 'é' | '…')), "{output:?}");
    }
}

#[test]
fn watch_asks_in_a_terminal() {
    let desk = Desk::new();
    let (yes, no) = (deploy(desk.lease(), "[1]"), deploy(desk.lease(), "[2]"));
    desk.ask(&yes);
    desk.ask(&no);
    let mut terminal = Command::new("python3")
        .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_ambitgate")])
        .args(["approvals", "watch", "--home"])
        .arg(desk.home.home())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut keys, screen) = (terminal.stdin.take().unwrap(), terminal.stdout.take().unwrap());
    let mut screen = BufReader::new(screen).bytes().map(Result::unwrap);
    let mut answer = |typed: &str| {
        let mut shown = Vec::new();
        while !shown.ends_with(b"or skip: ") {
            shown.push(screen.next().unwrap());
        }
        keys.write_all(typed.as_bytes()).unwrap();
    };
    answer("\n");
    // The second line was typed before the next request was shown, so it does not count.
    answer("Yes\nyes\n");
    answer("no, too late in the day\n");
    desk.ask(&deploy(desk.lease(), "[3]"));
    answer("\u{4}");
    terminal.wait().unwrap();

    assert!(desk.check(&yes).verdict.is_allow());
    assert!(desk.check(&no).reason.ends_with("rejected the action: too late in the day"));
    assert_eq!(desk.queue().len(), 1);
}
