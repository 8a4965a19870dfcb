//! How a run ends.

use ambitgate_testkit::{Outcome, eventually};
use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{ALL, Session, User, descendants, is_running};

/// Leaves a process behind that has its own session and ignores what it can, then waits.
fn stubborn(user: &User, flags: &str) -> (Session, String) {
    let mark = format!("mark{}", user.root().display());
    let code = "
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN); signal.signal(signal.SIGHUP, signal.SIG_IGN)
if not os.fork():
    os.setsid(); print('ready', flush=True); time.sleep(600)
input()
";
    (Session::start(user.confined(flags, &["python3", "-c", code, &mark])), mark)
}

#[test]
fn every_process_ends_with_the_command() {
    let user = User::new();
    let (mut session, mark) = stubborn(&user, "");
    assert_eq!(session.line(), "ready");
    assert!(is_running(&mark));
    session.proceed();
    session.finish().exits(0);
    assert!(!is_running(&mark));
}

#[test]
fn a_killed_supervisor_leaves_no_process_and_no_placeholder() {
    let user = User::new();
    user.outside("git init -q; echo a > a; git add a; git commit -qm one");
    let (mut session, mark) = stubborn(&user, &format!("{ALL} --deny absent.key --deny keys/**"));
    assert_eq!(session.line(), "ready");
    let status = "git status --short --ignored; ls -A";
    assert_eq!(user.outside(status).stdout, ".git\na\n");
    session.signal(Signal::KILL);
    assert_eq!(session.finish().status, None);
    eventually("the last process to end", || (!is_running(&mark)).then_some(()));
    assert_eq!(user.outside(status).stdout, ".git\na\n");
}

#[test]
fn revoking_an_ancestor_ends_the_run() {
    let user = User::new();
    user.manifest("agent.json", json!({"commands": ["python3"]}), json!({}));
    let parent = user.issue("agent.json");
    let child = user.json(0, &["lease", "issue", "agent.json", "--parent", &parent]);
    let (mut session, mark) =
        stubborn(&user, &format!("--lease {}", child["lease_id"].as_str().unwrap()));
    assert_eq!(session.line(), "ready");
    user.run(&["lease", "revoke", &parent, "--reason", "test"]).exits(0);
    session.finish().exits(126).says("the lease is revoked, so `python3` was ended");
    assert!(!is_running(&mark));
}

#[test]
fn expiry_ends_the_run_even_while_its_supervisor_is_stopped() {
    let user = User::new();
    // A lifetime that a loaded machine outlasts before the command is up is tried again, longer.
    let mut session = [2000, 10_000, 60_000].into_iter().find_map(|lifetime| {
        user.manifest(
            "agent.json",
            json!({"commands": ["sh"]}),
            json!({"budget": {"wall_clock_ms": lifetime}}),
        );
        let mut session =
            Session::start(user.confined("agent.json", &["sh", "-c", "echo ready; read line"]));
        (session.line() == "ready").then_some(session)
    });
    let session = session.take().unwrap();
    let supervisor = session.child.as_ref().unwrap().id();
    session.signal(Signal::STOP);
    let children =
        std::fs::read_to_string(format!("/proc/{supervisor}/task/{supervisor}/children")).unwrap();
    let keeper = format!("/proc/{}/stat", children.trim());
    eventually("the sandbox to end", || {
        std::fs::read_to_string(&keeper).unwrap().contains(") Z ").then_some(())
    });
    session.signal(Signal::CONT);
    session.finish().exits(126).says("the lease is expired");
}

#[test]
fn nothing_runs_while_the_supervisor_is_stopped() {
    let user = User::new();
    let mut session = Session::start(user.sh_command("", "", "echo ready; read line; echo on"));
    assert_eq!(session.line(), "ready");
    let command = descendants(session.child.as_ref().unwrap().id()).pop().unwrap();
    session.signal(Signal::STOP);
    eventually("the command to stop", || {
        let stat = std::fs::read_to_string(format!("/proc/{command}/stat")).unwrap();
        stat.contains(") T ").then_some(())
    });
    session.proceed();
    session.signal(Signal::CONT);
    assert_eq!(session.finish().exits(0).stdout, "on\n");
}

#[test]
fn a_lease_that_run_issued_is_completed_and_a_given_one_stays_live() {
    let user = User::new();
    user.manifest("agent.json", json!({"commands": ["sh"]}), json!({}));
    let status = |id: &str| user.json(0, &["lease", "show", id])["status"].clone();
    let issued = Outcome::of(
        &mut user.confined("agent.json", &["sh", "-c", "printf $AMBITGATE_LEASE; exit 7"]),
    );
    assert_eq!(status(&issued.exits(7).stdout), "completed");

    let given = user.issue("agent.json");
    let run =
        || Outcome::of(&mut user.confined(&format!("--lease {given}"), &["sh", "-c", "echo ran"]));
    run().exits(0);
    assert_eq!(status(&given), "live");
    user.run(&["lease", "complete", &given]).exits(0);
    assert_eq!(run().exits(126).says("the lease is completed").stdout, "");

    let attached = user.journal().into_iter().filter(|record| record["kind"] == "lease.attached");
    assert_eq!(
        attached.map(|record| record["containment"].clone()).collect::<Vec<_>>(),
        ["enforced"; 2]
    );
}

#[test]
fn signals_reach_the_command_and_none_comes_back_out() {
    let user = User::new();
    let mut session = Session::start(user.sh_command(
        "",
        "",
        "trap 'echo caught; exit 3' TERM; echo ready; read line",
    ));
    assert_eq!(session.line(), "ready");
    session.signal(Signal::TERM);
    assert_eq!(session.finish().exits(3).stdout, "caught\n");
    user.sh("", "", "kill -KILL 0").exits(137);
}

#[test]
fn a_closed_pipe_ends_the_writer() {
    let user = User::new();
    let mut command = user.sh_command("", "", "while :; do echo y; done");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Outcome::of(command.stdout(writer)).exits(141);
}
