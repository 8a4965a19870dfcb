//! Which targets are dialled. Tests of refusals start no server, so their stub reaches nothing.

use ambitgate::evidence::Replay;
use ambitgate::lease::Reason;

use crate::rig::{PUBLIC, Rig};
use crate::wire::echo;

/// Asks for `host` in all three protocols, and asserts that each is denied and recorded alike.
#[track_caller]
fn denied(rig: &Rig, host: &str, port: u16, record: &str) {
    let before = rig.records().len();
    let target = format!("{host}:{port}");
    rig.client().connect(&target).answered(403);
    assert_eq!(rig.client().socks(host, port), 2);
    rig.client().get(&format!("http://{target}/"), &target).answered(403);
    assert_eq!(rig.records()[before..].join("; "), [record; 3].join("; "));
    assert!(rig.network.dials().is_empty());
}

#[test]
fn a_deny_holds_in_any_case_and_with_a_final_dot_and_is_never_looked_up() {
    let rig = Rig::new();
    denied(&rig, "BAD.test.", 443, "deny host bad.test:443 (host_denied)");
    assert!(rig.network.queries().is_empty());
    assert_eq!(*rig.denials.lock(), [Reason::HostDenied; 3]);
}

#[test]
fn a_refusal_says_why_and_what_would_allow_it() {
    let answer = Rig::new().client().connect("ok.test:22").answered(403);
    assert!(answer.starts_with("HTTP/1.1 403 Forbidden (ambitgate: port_not_allowed)\r\n"));
    assert!(answer.contains("\r\nAmbitgate-Reason: port_not_allowed\r\n"));
    assert!(answer.ends_with("it needs `22` in the root policy's egress.ports\n"), "{answer}");
}

#[test]
fn a_punycode_deny_holds_for_the_name_in_unicode() {
    let rig = Rig::new();
    rig.client().connect("Bücher.test:443").answered(403);
    assert_eq!(rig.client().socks("bücher.test", 443), 2);
    assert_eq!(rig.records(), ["deny host xn--bcher-kva.test:443 (host_denied)"; 2]);
    rig.client().get("http://bücher.test/", "bücher.test").answered(400);
    assert!(rig.network.queries().is_empty());
}

#[test]
fn a_target_that_parsers_read_differently_is_denied() {
    let rig = Rig::new();
    let malformed = "deny host (malformed) (malformed_request)";
    denied(&rig, "ok.test:80@bad.test", 443, malformed);
    for name in ["ok.test\\@bad.test", "ok.test\0.bad.test", "ok.test%00", "", "ok.test/"] {
        let answer = rig.client().connect(&format!("{name}:443")).message();
        assert!(answer.contains("(ambitgate: malformed_request)"), "{name:?}: {answer}");
        assert_eq!(rig.client().socks(name, 443), 2, "{name:?}");
    }
    rig.client().connect("ok.test").answered(403);
    assert_eq!(rig.records(), [malformed; 14]);
    assert!(rig.network.queries().is_empty());
}

#[test]
fn every_spelling_of_an_address_is_judged_as_that_address() {
    let rig = Rig::new();
    for spelling in ["2130706433", "0x7f000001", "[::ffff:127.0.0.1]", "127.1"] {
        denied(&rig, spelling, 80, "deny host 127.0.0.1:80 (host_not_granted)");
    }
    let mut client = rig.client();
    client.send([5, 1, 0]).bytes(2);
    let mapped = [&[5, 1, 0, 4][..], &[0; 10], &[255, 255, 127, 0, 0, 1, 0, 80]].concat();
    assert_eq!(client.send(mapped).bytes(10)[1], 2);
    assert_eq!(rig.records()[12], "deny host 127.0.0.1:80 (host_not_granted)");
}

#[test]
fn a_granted_name_with_an_address_that_is_not_public_is_denied() {
    let rig = Rig::new();
    for address in ["127.0.0.1", "10.1.2.3", "169.254.7.7", "::1", "fe80::1", "fd00::1"] {
        rig.network.name("ok.test", &[address]);
        let record = format!("deny host ok.test:80 at {address} (address_not_public)");
        denied(&rig, "ok.test", 80, &format!("allow host ok.test:80; {record}"));
    }
}

#[test]
fn a_granted_host_is_denied_on_a_port_that_the_policy_lacks() {
    denied(&Rig::new(), "ok.test", 22, "deny host ok.test:22 (port_not_allowed)");
}

#[test]
fn a_name_is_resolved_once_and_recorded_before_its_checked_address_is_dialled() {
    let rig = Rig::new();
    rig.server(&format!("{PUBLIC}:443"), echo);
    let mut client = rig.client();
    client.connect("OK.test.:443").answered(200);
    client.echoes();
    assert_eq!(rig.network.queries(), ["ok.test"]);
    assert_eq!(rig.network.dials(), [format!("{PUBLIC}:443")]);
    let recorded = rig.network.state.lock().recorded_before.clone();
    assert_eq!(recorded, [format!("allow host ok.test:443 at {PUBLIC}")]);
    assert_eq!(rig.engine.call(Replay::default()).unwrap().mismatched, 0);
}

#[test]
fn only_allowed_addresses_are_tried_and_each_try_is_recorded() {
    let rig = Rig::new();
    rig.network.name("ok.test", &["10.1.2.3", "93.184.216.35", PUBLIC]);
    rig.client().connect("ok.test:443").answered(502);
    assert_eq!(rig.network.dials(), ["93.184.216.35:443".into(), format!("{PUBLIC}:443")]);
    assert_eq!(rig.records()[0], "allow host ok.test:443");
    assert_eq!(rig.records()[1..], rig.network.state.lock().recorded_before);
}

#[test]
fn an_address_that_the_policy_vouches_for_is_used_without_a_query() {
    let rig = Rig::new();
    rig.client().connect("wiki.test:443").answered(502);
    assert_eq!(rig.network.dials(), ["10.0.0.7:443"]);
    assert!(rig.network.queries().is_empty());
}

#[test]
fn a_query_that_finds_nothing_is_still_recorded() {
    let rig = Rig::new();
    let answer = rig.client().connect("gone.test:443").answered(502);
    assert!(answer.ends_with("gone.test does not resolve\n"));
    assert_eq!(rig.client().socks("gone.test", 443), 4);
    assert_eq!(rig.records(), ["allow host gone.test:443"; 2]);
}
