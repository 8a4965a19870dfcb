//! One decision is replayed from a few records, and must come out as it does among all of them.

use std::collections::BTreeSet;
use std::fs;

use ambitgate::approval::{Approve, Reject};
use ambitgate::check::Check;
use ambitgate::evidence::{Log, Replay, ReplayReport};
use ambitgate::lease::{ActionKind, Revoke};

use super::*;

const POLICY: &str = "approvals = ['Write']\n[budget]\nfan_out = 2\nsteps = ";

/// Leases that share scarce budgets, approvals, and retrievals across changes of release and policy.
fn bustle(site: &Site, rng: &mut fastrand::Rng) {
    let manifest_file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/agent.json");
    let issue = Issue::from_file(manifest_file.as_ref()).unwrap();
    let (engine, mut leases, mut release) = (&site.engine, Vec::<LeaseId>::new(), 1);
    for step in 0..150 {
        if step % 50 == 0 {
            fs::write(engine.home().policy_file(), format!("{POLICY}{}", 3 + step / 50)).unwrap();
            release += 1;
            site.publish(manifest(&format!("r{release}"), &[("a.md", FRESH), ("old.md", STALE)]));
        }
        match (rng.u8(..12), rng.choice(leases.iter().rev().take(5)).copied()) {
            (0, _) | (_, None) => leases.extend(grant(engine, issue.clone())),
            (1 | 2, parent) => leases.extend(grant(engine, Issue { parent, ..issue.clone() })),
            (3, Some(lease_id)) => {
                engine.call(Revoke { lease_id, reason: "done".into(), by: None }).unwrap();
            }
            (4..=6, Some(lease_id)) => {
                let source = if rng.u8(..3) == 0 { "old.md" } else { "a.md" };
                let asked = request(chunks(&format!("r{release}"), &[source]));
                let asked = GateRequest { lease_id: Some(lease_id.to_string()), ..asked };
                match (engine.gate(asked), rng.u8(..3)) {
                    (Ok(pass), 0) => drop(pass.record_assembly(["a.md#0"], "prompt").unwrap()),
                    (Ok(pass), 1) => drop(pass.abandon("not needed").unwrap()),
                    _ => {}
                }
            }
            (_, Some(lease_id)) => {
                let tool = if rng.bool() { "Read" } else { "Write" };
                let decision = engine.call(Check::new(lease_id, ActionKind::Tool, tool)).unwrap();
                match decision.approval.map(|pending| pending.id) {
                    Some(id) if rng.bool() => drop(engine.call(Approve { id }).unwrap()),
                    Some(id) => drop(engine.call(Reject { id, reason: None }).unwrap()),
                    None => {}
                }
            }
        }
    }
}

fn grant(engine: &Engine, issue: Issue) -> Option<LeaseId> {
    Some(engine.call(issue).unwrap().into_lease().ok()?.lease_id)
}

#[test]
fn every_status_that_is_recorded_can_be_searched_for() {
    let (site, mut statuses) = (Site::new(), BTreeSet::new());
    bustle(&site, &mut fastrand::Rng::with_seed(9));
    let journal = site.engine.raw_journal();
    for entry in journal.read(|all| all.entries(0..all.size())).unwrap() {
        let mut keep =
            |field, value: &str| statuses.extend((field == "status").then(|| value.into()));
        journal.kinds().terms(&entry, &mut keep).unwrap();
    }
    assert!(statuses.len() >= 10, "{statuses:?}");
    for status in statuses {
        let found = site.engine.call(Log { status: Some(status), ..Log::default() });
        assert!(!found.unwrap().is_empty());
    }
}

#[test]
fn the_replays_of_each_record_add_up_to_that_of_the_journal() {
    let site = Site::new();
    bustle(&site, &mut fastrand::Rng::with_seed(9));
    let records = site.engine.call(Log::default()).unwrap();
    let has = |text| records.iter().any(|record| record.summary.contains(text));
    for text in
        ["steps_exhausted", "lease refused", "approved by", "lease_revoked", "was abandoned"]
    {
        assert!(has(text), "the journal has no `{text}`");
    }

    let mut sum = ReplayReport::default();
    for record in &records {
        let one = Replay { evidence_id: Some(record.id), ..Replay::default() };
        let one = site.engine.call(one).unwrap();
        sum.replayed += one.replayed;
        sum.mismatched += one.mismatched;
        sum.incomplete += one.incomplete;
        sum.problems.extend(one.problems);
    }
    assert_eq!(sum, site.engine.call(Replay::default()).unwrap());
    assert!(sum.mismatched == 0 && sum.incomplete > 0, "{sum:?}");
}
