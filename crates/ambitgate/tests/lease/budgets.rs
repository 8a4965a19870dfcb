//! Budgets hold across a tree, and across engines that share a home.

use std::thread;

use ambitgate::Engine;
use ambitgate::check::Check;
use ambitgate::lease::{ActionKind, Amount, Issued, LeaseId, Spend};
use serde_json::json;

use crate::Site;

fn spend(engine: &Engine, lease_id: LeaseId, steps: u64, tokens: u64, cost_usd: f64) -> bool {
    engine.call(Spend { lease_id, steps, tokens, cost_usd }).unwrap().verdict.is_allow()
}

#[test]
fn racing_siblings_never_overspend() {
    let site = Site::new();
    let engines = [site.engine.clone(), Engine::open(site.engine.home().clone()).unwrap()];
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (steps, tokens) = (random.u64(5..25), random.u64(50..400));
        let mut tree = vec![site.root(json!({"budget": {"steps": steps, "tokens": tokens}}))];
        for _ in 0..7 {
            let parent = tree[random.usize(..tree.len().min(3))];
            let own = json!({"budget": {"tokens": random.u64(20..400)}});
            tree.push(site.lease(Some(parent), own).lease_id);
        }
        let race = |(index, id): (usize, LeaseId)| {
            let (engine, mut random) =
                (&engines[index % 2], fastrand::Rng::with_seed(seed + index as u64));
            let mut got = Amount::default();
            for _ in 0..12 {
                let tokens = random.u64(1..20);
                got.tokens += if spend(engine, id, 0, tokens, 0.0) { tokens } else { 0 };
                let decision = engine.call(Check::new(id, ActionKind::Tool, "Read")).unwrap();
                got.steps += u64::from(decision.verdict.is_allow());
            }
            got
        };
        let got: Vec<_> = thread::scope(|scope| {
            let racers = tree.iter().copied().enumerate().map(|it| scope.spawn(move || race(it)));
            racers.collect::<Vec<_>>().into_iter().map(|racer| racer.join().unwrap()).collect()
        });
        let shown: Vec<_> = tree.iter().map(|id| site.show(*id)).collect();
        for (id, lease) in tree.iter().zip(&shown) {
            let under = shown
                .iter()
                .zip(&got)
                .filter(|(other, _)| other.summary.lease_id == *id || other.ancestors.contains(id));
            let answered =
                under.fold((0, 0), |sum, (_, got)| (sum.0 + got.steps, sum.1 + got.tokens));
            assert_eq!(answered, (lease.summary.spent.steps, lease.summary.spent.tokens));
            assert!(Some(answered.1) <= lease.lease.manifest.budget.tokens, "seed {seed}");
        }
        assert_eq!(shown[0].summary.spent.steps, steps, "seed {seed}");
    }
    site.audit();
}

#[test]
fn racing_requests_never_exceed_the_fan_out() {
    let site = Site::new();
    let request = site.request(Some(site.root(json!({"budget": {"fan_out": 3}}))), json!({}));
    let issue = || Engine::open(site.engine.home().clone()).unwrap().call(request.clone()).unwrap();
    let answers =
        thread::scope(|scope| [(); 8].map(|()| scope.spawn(issue)).map(|it| it.join().unwrap()));
    assert_eq!(answers.iter().filter(|it| matches!(it, Issued::Granted(_))).count(), 3);
    site.audit();
}

#[test]
fn cost_adds_up_exactly_and_a_spend_is_all_or_nothing() {
    let site = Site::new();
    let (engine, id) = (&site.engine, site.root(json!({"budget": {"cost_usd": 0.3, "tokens": 5}})));
    assert!(!spend(engine, id, 1, 6, 0.1));
    assert_eq!(site.show(id).summary.spent, Amount::default());
    assert_eq!([0.1, 0.2, 1e-12].map(|cost| spend(engine, id, 0, 0, cost)), [true, true, false]);
    for cost_usd in [-1.0, f64::NAN, f64::INFINITY] {
        assert!(engine.call(Spend { lease_id: id, steps: 0, tokens: 0, cost_usd }).is_err());
    }
    site.audit();
}

#[test]
fn a_child_is_granted_only_what_every_ancestor_has_left() {
    let site = Site::new();
    let root = site.root(json!({"budget": {"tokens": 100}}));
    let (first, second) = (site.child(root), site.child(root));
    assert!(spend(&site.engine, first, 0, 70, 0.0));
    assert_eq!(site.show(second).left.tokens, Some(30));
    let budget = site.lease(Some(second), json!({"budget": {"tokens": 99}})).manifest.budget;
    assert_eq!((budget.tokens, budget.depth), (Some(30), Some(1)));
}
