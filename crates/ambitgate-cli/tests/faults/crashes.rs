//! SIGKILL at random points, and many processes at once.

use std::process::Stdio;
use std::thread;
use std::time::Instant;

use ambitgate_testkit::Outcome;
use ambitgate_testkit::release::{FRESH, manifest};
use fastrand::Rng;

use crate::{GATE, Site, evidence};

/// Kills commands somewhere in their lives, however fast or busy this machine is.
struct Killer {
    rng: Rng,
    /// Follows a command's run time: up after a kill, down after an escape.
    wait_limit: std::time::Duration,
    killed: usize,
}

impl Killer {
    fn new(site: &Site, seed: u64) -> Self {
        let started = Instant::now();
        site.run(&["--version"]).exits(0);
        Self { rng: Rng::with_seed(seed), wait_limit: started.elapsed() * 3, killed: 0 }
    }

    fn run(&mut self, site: &Site, args: &[&str]) -> Outcome {
        let mut command = site.command(&[args, &["--json"]].concat());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        thread::sleep(self.wait_limit.mul_f64(0.3 + self.rng.f64()));
        child.kill().unwrap();
        let outcome = Outcome::from(child.wait_with_output().unwrap());
        self.killed += usize::from(outcome.status.is_none());
        self.wait_limit =
            self.wait_limit.mul_f64(if outcome.status.is_none() { 1.15 } else { 0.85 });
        assert!(matches!(outcome.status, None | Some(0 | 1)), "{args:?}: {outcome:?}");
        outcome
    }
}

#[test]
fn killing_concurrent_writers_loses_no_answer_and_overspends_nothing() {
    let site = Site::new();
    site.write("prompt.txt", "prompt");
    let (lease, pass) = (site.lease(), site.json(0, &GATE)["evidence"]["id"].clone());
    let commands: [&[&str]; 12] = [
        &GATE,
        &["assemble", pass.as_str().unwrap(), "prompt.txt", "--chunk", "a.md#0"],
        &["release", "activate", "release", "--key", "key.pub"],
        &["lease", "spend", &lease, "--steps", "30"],
        &["lease", "check", &lease, "--host", "api.anthropic.com"],
        &["lease", "heartbeat", &lease],
        &["lease", "issue", "agent.json"],
        &["lease", "issue", "agent.json", "--parent", &lease],
        &["policy", "allow", "--host", "example.test"],
        &["token", "create", "--role", "auditor"],
        &["keys", "rotate"],
        &["journal", "archive", "archive"],
    ];
    let writer = |seed: u64| {
        let mut killer = Killer::new(&site, seed);
        let order = (0..60).map(|turn| commands[(turn + seed as usize * 3) % commands.len()]);
        let outcomes: Vec<_> = order.map(|args| (args[1], killer.run(&site, args))).collect();
        assert!(killer.killed >= 10, "only {} were killed", killer.killed);
        outcomes
    };
    let outcomes: Vec<_> = thread::scope(|scope| {
        let writers = [1, 2, 3, 4].map(|seed| scope.spawn(move || writer(seed)));
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });

    let answered: Vec<_> = outcomes.iter().filter_map(|(_, outcome)| evidence(outcome)).collect();
    assert!(answered.len() >= 10, "only {} were answered", answered.len());
    site.assert_intact(&answered);
    let allowed =
        outcomes.iter().filter(|(name, it)| *name == "spend" && it.stdout.contains("\"allow\""));
    let spent = site.json(0, &["lease", "show", &lease])["spent"]["steps"].as_u64().unwrap();
    assert!((30 * allowed.count() as u64..=200).contains(&spent), "{spent} steps were spent");
    for args in commands {
        assert!(matches!(site.run(args).status, Some(0 | 1)), "{args:?} no longer works");
    }
    site.json(0, &["journal", "verify", "--store", "archive"]);
}

#[test]
fn an_answered_revocation_or_activation_outlives_the_kill() {
    let site = Site::new();
    let mut killer = Killer::new(&site, 5);
    for round in 0..20 {
        let lease = site.lease();
        let revoked =
            evidence(&killer.run(&site, &["lease", "revoke", &lease, "--reason", "test"]));
        let check = site.run(&["lease", "check", &lease, "--tool", "Read"]);
        assert!(
            check.status == Some(1) || (check.status == Some(0) && revoked.is_none()),
            "{check:?}"
        );

        let next = format!("next-{round}");
        site.signer.publish(&site.path("next"), manifest(&next, &[("a.md", FRESH)]).to_string());
        if evidence(&killer.run(&site, &["release", "activate", "next", "--key", "key.pub"]))
            .is_some()
        {
            assert_eq!(site.json(0, &["release", "show"])["release_id"], next);
        }
    }
    site.assert_intact(&[]);
}

#[test]
fn a_home_whose_first_use_was_killed_still_works() {
    let mut killer = Killer::new(&Site::new(), 6);
    for round in 0..24 {
        let site = Site::new();
        let first = [&["init"][..], &GATE, &["lease", "issue", "agent.json"]][round % 3];
        let answered = Vec::from_iter(evidence(&killer.run(&site, first)));
        site.json(0, &GATE);
        site.lease();
        site.assert_intact(&answered);
    }
}

#[test]
fn many_processes_starting_on_one_new_home_share_one_journal_and_one_set_of_keys() {
    for _ in 0..3 {
        let site = Site::new();
        let start = |n: usize| {
            let args = [&GATE[..], &["lease", "issue", "agent.json"], &["init"]][n % 3];
            site.command(&[args, &["--json"]].concat()).stdout(Stdio::piped()).spawn().unwrap()
        };
        let children: Vec<_> = (0..18).map(start).collect();
        let finish =
            |child: std::process::Child| Outcome::from(child.wait_with_output().unwrap()).exits(0);
        let outcomes: Vec<_> = children.into_iter().map(finish).collect();
        for issued in outcomes.iter().skip(1).step_by(3) {
            site.write("lease.json", &issued.stdout);
            site.json(0, &["lease", "verify", "lease.json"]);
        }
        site.assert_intact(&outcomes.iter().filter_map(evidence).collect::<Vec<_>>());
    }
}

#[test]
fn a_key_rotation_under_way_is_not_taken_for_tampering() {
    let site = Site::new();
    site.json(0, &GATE);
    thread::scope(|scope| {
        let rotating =
            scope.spawn(|| (0..60).for_each(|_| drop(site.json(0, &["keys", "rotate"]))));
        while !rotating.is_finished() {
            site.json(0, &["journal", "verify"]);
            site.json(0, &["journal", "archive", "archive"]);
        }
    });
    // The last rotation may have come after the last run, whose head the home's key did not sign.
    site.json(0, &["journal", "archive", "archive"]);
    site.json(0, &["journal", "verify", "--store", "archive"]);
}
