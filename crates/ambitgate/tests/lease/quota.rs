//! A tree of leases cannot take more of the journal than its quota.

use ambitgate::api::{Caller, Operation};
use ambitgate::approval::Arguments;
use ambitgate::check::{Check, CheckAll, permit_each};
use ambitgate::gate::{GateRequest, decide_each};
use ambitgate::lease::{
    Action, ActionKind, Attach, Attachment, Containment, Heartbeat, Issue, LeaseId, Observed,
    Origin, Reason, RecordDenials, Spend, Status,
};
use ambitgate::token::CreateLeaseToken;
use ambitgate_testkit::lease::manifest;
use ambitgate_testkit::release::candidate;
use serde_json::json;

use crate::Site;

fn site() -> Site {
    let site = Site::new();
    site.set_policy("journal_quota_mib = 1");
    site
}

fn holder(lease_id: LeaseId) -> Caller {
    Caller::Holder { lease_id: lease_id.to_string() }
}

fn flood(lease_id: LeaseId) -> RecordDenials {
    let action = Action::Read("x".repeat(1000));
    let denials = vec![Observed { action, denial: Reason::PathDenied.into(), repeats: 0 }; 100];
    RecordDenials { lease_id, denials, unrecorded: 0, origin: Origin::Asked }
}

/// How many times `operation` is answered before the quota refuses it.
#[track_caller]
fn answers<O: Operation + Clone>(site: &Site, caller: &Caller, operation: O) -> usize {
    let call = || site.engine.call_as(caller, operation.clone());
    let answered = (0..100).take_while(|_| call().is_ok()).count();
    assert_eq!(call().err().unwrap().code, "journal_quota_exceeded", "{}", O::NAME);
    answered
}

#[test]
fn a_flood_stops_its_own_tree_and_no_other() {
    let site = site();
    let (root, other) = (site.root(json!({"budget": {"steps": 1}})), site.root(json!({})));
    let (child, sibling) = (site.child(root), site.child(root));
    // Each request takes an eighth of the quota, and the one that crosses it is the last.
    assert_eq!(answers(&site, &holder(child), flood(child)), 8);

    let ending = site.show(root).summary.ending.unwrap();
    assert_eq!(ending.status, Status::Stopped);
    assert_eq!(ending.reason.unwrap(), "its journal quota of 1 MiB is used up");
    assert_eq!(site.show(sibling).summary.status, Status::Revoked);
    assert_eq!(site.use_tool(other), "allow");
    site.audit();
}

#[test]
fn gate_requests_that_are_decided_together_stop_at_the_quota() {
    let site = site();
    let lease_id = site.root(json!({}));
    let chunk = |n| candidate("r", &format!("{n:0>450}"));
    let request =
        GateRequest::parse(json!(Vec::from_iter((0..140).map(chunk))).to_string().as_bytes());
    let decisions = decide_each(&site.engine, &holder(lease_id), vec![request; 20]).unwrap();
    let recorded = decisions.iter().filter(|it| it.evidence().is_some()).count();
    assert!((1..=8).contains(&recorded), "{recorded}");
    assert_eq!(site.show(lease_id).summary.status, Status::Stopped);
}

#[test]
fn no_call_writes_for_a_tree_that_is_past_its_quota() {
    let site = site();
    let (lease_id, other) = (site.root(json!({})), site.root(json!({})));
    answers(&site, &holder(lease_id), flood(lease_id));
    let records = site.export(false).len();

    let check = Check::new(lease_id, ActionKind::Host, "a.test");
    let attachment = Attachment::here(Containment::Advisory);
    let child = Issue { parent: Some(lease_id), ..Issue::new(manifest(json!({}))) };
    for caller in [&holder(lease_id), &Caller::Operator] {
        answers(&site, caller, check.clone());
        answers(&site, caller, CheckAll { checks: vec![check.clone()] });
        answers(&site, caller, flood(lease_id));
        answers(&site, caller, Spend { lease_id, steps: 1, tokens: 0, cost_usd: 0.0 });
        answers(&site, caller, Heartbeat { lease_id });
        let attach = Attach { lease_id, attachment: attachment.clone(), origin: Origin::Asked };
        answers(&site, caller, attach);
        answers(&site, caller, child.clone());
    }
    answers(&site, &holder(lease_id), CreateLeaseToken { lease_id: lease_id.to_string() });
    assert_eq!(site.export(false).len(), records);

    // The proxy decides for many leases in one commit.
    let both = [lease_id, other].map(|id| Check::of(id, Action::tool("Read")));
    let decided = permit_each(&site.engine, both.into()).unwrap();
    assert!(matches!(decided[..], [Err(_), Ok(Ok(_))]), "{decided:?}");
}

#[test]
fn arguments_that_wait_for_a_person_count_too() {
    let site = site();
    let lease_id = site.root(json!({"approvals": ["Read"]}));
    let ask = |call: usize| {
        let arguments = Arguments::try_from(&json!({"call": call, "text": "x".repeat(400_000)}));
        let check = Check::new(lease_id, ActionKind::Tool, "Read");
        site.engine.call(Check { arguments: Some(arguments.unwrap()), ..check })
    };
    assert_eq!((0..10).take_while(|call| ask(*call).is_ok()).count(), 3);
    site.audit();
}
