//! Where the gateway's lease comes from, and what happens when it ends.

use ambitgate_testkit::postgres::Postgres;
use ambitgate_testkit::{Outcome, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::fixture::{Fixture, Listening, MOCK};
use crate::session::*;

#[test]
fn revoking_cancels_what_runs_and_denies_what_follows() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    session.send(order(1, "hold"));
    session.ping();
    let lease = fixture.lease_id();
    fixture.run(&["lease", "revoke", &lease, "--reason", "enough"]).exits(0);
    assert_error(&session.next(), 403, "the lease was revoked");
    fixture.receives(|message| message["params"]["requestId"] == 1);
    assert_denied(&session.ask(call(2, "echo", json!({}))), "the lease was revoked");
    assert_eq!(session.ask(request(3, "tools/list", json!({})))["result"], json!({"tools": []}));
    assert_eq!(session.close(), Some(0));
    assert!(fixture.records("lease.check").iter().all(|record| record["origin"] == "gateway"));
    fixture
        .run(&["mcp", "--lease", &lease, "--name", "s", "--", "true"])
        .exits(1)
        .says("is revoked");
}

#[test]
fn calls_outlive_a_restart_of_the_database_and_fail_closed_in_a_longer_outage() {
    let Some(database) = Postgres::start() else { return };
    let (fixture, url) = (Fixture::new(), database.url());
    let ask = |line: &[&str]| fixture.json(0, &[&["--store", &url], line].concat());
    let mut command = fixture.gateway(&MOCK);
    command.env("AMBITGATE_STORE", &url).env("PGPASSWORD", "the journal's");
    let mut session = Session::start(command);
    session.send(order(1, "hold"));
    session.send(call(2, "danger", json!({})));
    let waiting = eventually("a request", || ask(&["approvals", "list"]).get(0).cloned());

    database.shut_down();
    session.send(order(3, "release"));
    database.resume();
    assert_eq!(session.answers::<2>().each_ref().map(text), ["released", "done"]);
    ask(&["approvals", "approve", waiting["id"].as_str().unwrap()]);
    assert!(session.next()["result"]["isError"] != true);
    assert!(!text(&session.ask(order(6, "environment"))).contains("PGPASSWORD"));

    session.send(order(4, "hold"));
    session.ping();
    database.stop();
    assert_error(&session.next(), 403, "the lease cannot be shown to be live");
    session.ask(call(5, "echo", json!({})));
    assert_eq!(fixture.calls_received(), [1, 3, 2, 6, 4]);
    std::thread::scope(|scope| {
        scope.spawn(|| database.resume());
        assert_eq!(session.close(), Some(0));
    });
    assert_eq!(ask(&["lease", "list"])[0]["status"], "completed");
}

#[test]
fn a_call_is_cancelled_when_the_server_that_decided_it_dies_or_hangs() {
    for signal in [Signal::KILL, Signal::STOP] {
        let fixture = Fixture::new();
        let engine = Listening::start(&mut fixture.command(&["serve", "--listen", "127.0.0.1:0"]));
        let lease = fixture.run(&["lease", "issue", "agent.json", "-q"]).exits(0).stdout;
        let token = fixture.run(&["lease", "token", lease.trim()]).exits(0).stdout;
        let gateway = ["--url", &engine.url, "mcp", "--lease", lease.trim(), "--name", "s"];
        let mut command = fixture.command(&[&gateway[..], &MOCK].concat());
        command.env("AMBITGATE_TOKEN", token.trim());
        let mut session = Session::start(command);
        session.send(order(1, "hold"));
        fixture.receives(|message| message["id"] == 1);
        kill_process(Pid::from_child(&engine.child), signal).unwrap();
        assert_error(&session.next(), 403, "the lease cannot be shown to be live");
        fixture.receives(|message| message["params"]["requestId"] == 1);
        // The holder of a token runs this gateway, so its records are only that holder's word.
        assert_eq!(fixture.records("lease.check")[0]["origin"], "asked");
    }
}

#[test]
fn a_task_is_reached_only_by_the_live_lease_that_made_it() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    let eras = [json!({"task": {"taskId": "old"}}), json!({"resultType": "task", "taskId": "new"})];
    for result in eras {
        session.ask(call(1, "echo", json!({"do": "return", "result": result})));
    }
    let news = |task: &str| notification("notifications/tasks", json!({"taskId": task}));
    let answer = json!({"jsonrpc": "2.0", "id": 1, "result": {}});
    let lines = [news("other"), news("new"), answer.clone()].map(|line| line.to_string());
    session.send(call(1, "echo", json!({"do": "say", "lines": lines})));
    assert_eq!([session.next(), session.next()], [news("new"), answer]);
    let mut ask =
        |method: &str, task: &str| session.ask(request(2, method, json!({"taskId": task})));
    let listed = ask("tasks/list", "");
    assert_eq!(listed["result"]["tasks"], json!([{"taskId": "old"}, {"taskId": "new"}]));
    let methods = ["tasks/get", "tasks/result", "tasks/update"];
    for method in methods {
        assert_eq!(ask(method, "old")["result"]["served"], method);
        assert_error(&ask(method, "other"), -32602, "made that task");
    }
    fixture.run(&["lease", "revoke", &fixture.lease_id(), "--reason", "enough"]).exits(0);
    for method in methods {
        assert_error(&ask(method, "new"), 403, "the lease was revoked");
    }
    assert_eq!(ask("tasks/list", "")["result"]["tasks"], json!([]));
    assert_eq!(ask("tasks/cancel", "new")["result"]["served"], "tasks/cancel");
    assert_error(&ask("tasks/cancel", "other"), -32602, "made that task");
}

#[test]
fn a_manifests_lease_is_replaced_after_its_lifetime_but_not_after_its_budget() {
    for (budget, is_replaced) in [(json!({}), true), (json!({"wall_clock_ms": 2000}), false)] {
        let fixture = Fixture::new().with_policy("lifetime = '2s'").with_budget(budget);
        let mut session = fixture.mock();
        session.ping();
        let first = fixture.lease_id();
        eventually("its expiry", || (fixture.lease()["status"] == "expired").then_some(()));
        let answer = session.ask(call(1, "echo", json!({})));
        assert_eq!(text(&answer) == "done", is_replaced, "{answer}");
        assert_eq!(fixture.lease_id() != first, is_replaced);
    }
}

#[test]
fn piped_requests_are_answered_and_the_lease_is_completed() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    session.send(call(1, "echo", json!({})));
    assert_eq!(session.close(), Some(0));
    assert_eq!(text(&session.next()), "done");
    assert_eq!(fixture.lease()["status"], "completed");

    let mut session = fixture.mock();
    session.ping();
    session.terminate();
    assert_eq!(session.status(), Some(0));
    assert_eq!(fixture.lease()["status"], "completed");
}

#[test]
fn the_two_kinds_of_url_are_never_confused() {
    let fixture = Fixture::new();
    let engine = Listening::start(&mut fixture.command(&["serve", "--listen", "127.0.0.1:0"]));
    let server = fixture.mock_over_http();
    let lease = fixture.run(&["lease", "issue", "agent.json", "-q"]).exits(0).stdout;
    let token = fixture.run(&["lease", "token", lease.trim()]).exits(0).stdout;
    // With a home that is empty, every decision must come from the ambitgate server.
    let remote = |before: &[&str], after: &[&str]| {
        let args = [before, &["mcp", "--lease", lease.trim(), "--name", "s"], after].concat();
        let mut command = fixture.command(&args);
        command.env("AMBITGATE_TOKEN", token.trim()).env("AMBITGATE_HOME", fixture.path("none"));
        command
    };
    let mut by_variable = remote(&[], &["--url", &server.url]);
    by_variable.env("AMBITGATE_URL", &engine.url);
    for command in [
        by_variable,
        remote(&["--url", &engine.url], &["--url", &server.url]),
        remote(&[], &["--url", &server.url, "--ambitgate-url", &engine.url]),
        remote(&["--url", &engine.url], &MOCK),
    ] {
        let mut session = Session::start(command);
        assert!(!text(&session.ask(order(1, "environment"))).contains(token.trim()));
        session.send(call(2, "danger", json!({})));
        fixture.answer("approve", &fixture.queue_of(1)[0]);
        assert_eq!(text(&session.next()), "done");
    }
    let mut both = remote(&[], &["--url", &engine.url, "--", "true"]);
    Outcome::of(&mut both).exits(2).says("--ambitgate-url");
    Outcome::of(&mut remote(&[], &["--url", &server.url])).exits(2).says("there is no lease");
    assert!(!json!(fixture.received()).to_string().contains(token.trim()));
}
