//! Statuses, releases that change, readiness and metrics.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fs, thread};

use ambitgate::api::Role;
use ambitgate::release::ReleaseSettings;
use ambitgate::token::{CreateToken, RevokeToken};
use ambitgate_server::{Server, Settings};
use ambitgate_testkit::eventually;
use ambitgate_testkit::http::Connection;
use ambitgate_testkit::release::{FRESH, manifest};
use serde_json::json;

use crate::{Fixture, asking_for, on_any_port};

#[test]
fn only_a_pass_is_a_success_and_each_decision_is_counted() {
    let fixture = Fixture::new();
    let (token, mut connection) = (fixture.token(Role::Retriever), fixture.connect());
    for (body, status, outcome, decision) in [
        (asking_for("fresh.md").to_string(), 200, "yes", "PASS"),
        (format!("\u{feff}{:#}\r\n", asking_for("fresh.md")), 200, "yes", "PASS"),
        (asking_for("stale.md").to_string(), 409, "no", "FAIL"),
        (json!({"candidates": []}).to_string(), 424, "incomplete", "INSUFFICIENT_DATA"),
        ("{".into(), 422, "error", "ERROR"),
        ("[".repeat(100_000), 422, "error", "ERROR"),
    ] {
        let reply = connection.call("gate", Some(&token), body);
        let answer = reply.is(status);
        assert!(answer["status"] == decision && answer["evidence"]["id"].is_string(), "{answer}");
        assert_eq!(reply.headers["ambitgate-outcome"], outcome);
    }
    let (lease_id, holder) = fixture.lease();
    let check = json!({"lease_id": lease_id, "host": "unlisted.example"});
    let code = connection.call("lease/check", Some(&holder), check).is(409)["code"].clone();

    let page = connection.get("/metrics").text();
    let samples: HashMap<_, _> = page.lines().filter_map(|line| line.rsplit_once(' ')).collect();
    let value = |name: &str| samples[&*format!("ambitgate_{name}")].parse::<f64>().unwrap();
    let decided = |labels: &str| value(&format!("decisions_total{{operation={labels}}}"));
    assert_eq!(decided(r#""gate",status="PASS",reason="""#), 2.0);
    assert_eq!(decided(r#""gate",status="FAIL",reason="source_state_expired""#), 1.0);
    assert_eq!(decided(r#""gate",status="ERROR",reason="candidate_invalid""#), 2.0);
    assert_eq!(decided(&format!(r#""lease/check",status="deny",reason={code}"#)), 1.0);
    assert_eq!(value(r#"request_duration_seconds_bucket{le="+Inf",operation="gate"}"#), 6.0);
    assert_eq!(value(r#"release_expired_sources{corpus="default"}"#), 1.0);
    let expected = FRESH.parse::<ambitgate::Time>().unwrap().saturating_since(ambitgate::now());
    let reported = value(r#"release_next_expiry_seconds{corpus="default"}"#);
    assert!((0.0..3600.0).contains(&(reported - expected.as_secs_f64())));
}

#[test]
fn the_series_that_alerts_watch_exist_before_their_first_event() {
    let page = Fixture::new().connect().get("/metrics").text();
    for series in [
        r#"requests_total{operation="gate",code="503"}"#,
        r#"requests_total{operation="lease/check",code="503"}"#,
        r#"decisions_total{operation="gate",status="FAIL",reason="source_state_expired"}"#,
        r#"decisions_total{operation="gate",status="FAIL",reason="source_digest_mismatch"}"#,
    ] {
        assert!(page.contains(&format!("\nambitgate_{series} 0\n")), "{series}");
    }
}

#[test]
fn the_metrics_tell_one_policy_from_another_and_record_neither() {
    let fixture = Fixture::new();
    let labels = || {
        let page = fixture.connect().get("/metrics").text();
        page.lines().find_map(|it| it.strip_prefix("ambitgate_policy_info")).unwrap().to_owned()
    };
    let with_file = |text| {
        fs::write(fixture.engine.home().policy_file(), text).unwrap();
        labels()
    };
    let without = labels();
    assert!(without.contains(r#"origin="journal""#), "{without}");
    assert_eq!(
        with_file(ambitgate_core::lease::DEFAULT_POLICY),
        without.replace("journal", "file")
    );
    assert_ne!(with_file("lifetime = '1h'"), with_file("lifetime = '2h'"));
    fs::remove_file(fixture.engine.home().policy_file()).unwrap();
    assert_eq!(labels(), without);
}

#[test]
fn a_request_sees_exactly_one_release_while_they_change() {
    let fixture = Fixture::new();
    let (retriever, admin) = (fixture.token(Role::Retriever), fixture.token(Role::Admin));
    let activations = ["r1", "r2", "r3", "r4"].map(|id| fixture.activation(id));
    let digests = activations.each_ref().map(|it| json!(ambitgate::Digest::of(&it.manifest)));
    let active = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut connection = fixture.connect();
                loop {
                    let at_least = active.load(Ordering::SeqCst);
                    let reply = connection.call("gate", Some(&retriever), asking_for("fresh.md"));
                    let decision = reply.is(if reply.status() == 200 { 200 } else { 409 });
                    let seen = digests.iter().position(|it| *it == decision["manifest_sha256"]);
                    let seen = seen.unwrap();
                    assert!(seen >= at_least, "an activation that was answered did not hold");
                    assert_eq!(decision["context_release_id"], format!("r{}", seen + 1));
                    assert_eq!(decision["status"] == "PASS", seen == 0);
                    if seen == 3 {
                        return;
                    }
                }
            });
        }
        for (number, activation) in activations.iter().enumerate().skip(1) {
            fixture.connect().call("release/activate", Some(&admin), json!(activation)).is(200);
            active.store(number, Ordering::SeqCst);
        }
    });
    assert_eq!(fixture.connect().get("/readyz").is(200)["release_id"], "r4");
}

#[test]
fn callers_that_share_a_token_get_their_own_answers_until_it_is_revoked() {
    let fixture = Fixture::new();
    let made = fixture.engine.call(CreateToken { role: Role::Retriever, name: None }).unwrap();
    let (answered, is_revoked) = (AtomicUsize::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        for source in ["fresh.md", "stale.md"].iter().cycle().take(8) {
            scope.spawn(|| {
                let mut connection = fixture.connect();
                loop {
                    let mut asked = asking_for(source);
                    asked["request_id"] = json!(format!("{:?}", thread::current().id()));
                    let was_revoked = is_revoked.load(Ordering::SeqCst);
                    let reply = connection.call("gate", Some(&made.token), &asked);
                    if was_revoked || reply.status() == 401 {
                        return drop(reply.is(401));
                    }
                    let decision = reply.is(if *source == "fresh.md" { 200 } else { 409 });
                    assert_eq!(decision["request_id"], asked["request_id"]);
                    answered.fetch_add(1, Ordering::SeqCst);
                }
            });
        }
        eventually("many answers", || (answered.load(Ordering::SeqCst) > 200).then_some(()));
        fixture.engine.call(RevokeToken { id: made.id.clone() }).unwrap();
        is_revoked.store(true, Ordering::SeqCst);
    });
}

#[test]
fn readiness_follows_the_release_on_disk() {
    let fixture = Fixture::start(|_| on_any_port());
    let folder = fixture.folder.path().join("release");
    let release = ReleaseSettings::folder(&folder, &fixture.signer.public_key);
    let server = Server::start(fixture.engine.with_release(release), on_any_port()).unwrap();
    let (token, mut connection) = (fixture.token(Role::Retriever), Connection::open(server.url()));
    assert_eq!(connection.get("/readyz").is(503)["code"], "artifact_missing");
    connection.get("/healthz").is(200);

    let publish =
        |id| fixture.signer.publish(&folder, manifest(id, &[("fresh.md", FRESH)]).to_string());
    publish("r1");
    assert_eq!(connection.get("/readyz").is(200)["release_id"], "r1");
    connection.call("gate", Some(&token), asking_for("fresh.md")).is(200);

    fs::write(folder.join("manifest.json"), "{}").unwrap();
    let unready = connection.get("/readyz").is(503);
    assert!(unready["ready"] == false && unready["code"] == "signature_invalid");
    assert!(connection.get("/metrics").text().contains("\nambitgate_ready 0\n"));
    connection.call("gate", Some(&token), asking_for("fresh.md")).is(422);

    publish("r\"2");
    assert_eq!(connection.get("/readyz").is(200)["release_id"], "r\"2");
    let edition = connection.get("/readyz").is(200).to_string();
    let metrics = connection.get("/metrics").text().to_owned();
    let (_, labels) = metrics.split_once("edition=\"").unwrap();
    assert!(
        edition.contains(&labels[..12]) && labels[12..].starts_with(r#"",release_id="r\"2"} 1"#)
    );
}

#[test]
fn a_server_of_leases_alone_is_ready_and_records_expiries_by_itself() {
    let fixture = Fixture::start(|_| Settings { ready_without_release: true, ..on_any_port() });
    assert_eq!(fixture.connect().get("/readyz").is(200), json!({"ready": true}));

    let mut brief = crate::example("worker.json");
    brief["budget"]["wall_clock_ms"] = json!(1000);
    let (_, holder) = fixture.lease();
    let lease = fixture.connect().call("lease/issue", Some(&holder), json!({"manifest": brief}));
    let search = json!({"lease_id": lease.is(200)["lease_id"]});
    let auditor = fixture.token(Role::Auditor);
    eventually("the expiry's record", || {
        let log = fixture.connect().call("journal/log", Some(&auditor), &search).text();
        log.contains("expired").then_some(())
    });
}

#[test]
fn unknown_routes_and_methods_are_named_as_such() {
    let fixture = Fixture::new();
    assert_eq!(fixture.connect().get("/v1/nothing").is(404)["code"], "operation_unknown");
    let reply = fixture.connect().get("/v1/gate");
    assert!(reply.is(405)["code"] == "method_not_allowed" && reply.headers["allow"] == "POST");
}
