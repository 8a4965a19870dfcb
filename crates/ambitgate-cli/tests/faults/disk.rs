//! A real file system that is full, and one that is read-only.

use std::io::Write as _;
use std::process::Command;
use std::{env, fs, thread};

use ambitgate_testkit::{Outcome, skip};

use crate::{GATE, Site, evidence};

#[test]
fn on_a_full_disk_each_answer_is_recorded_or_an_error_and_service_returns() {
    on_a_small_disk(|site| {
        let (lease, filler) = (site.lease(), site.home().join("filler"));
        let check = ["lease", "check", &lease, "--host", "api.anthropic.com"];
        let (mut answered, mut errors) = (Vec::new(), 0);
        for _ in 0..2 {
            fs::write(&filler, vec![1; 8 << 20]).unwrap_err();
            for args in [&GATE[..], &check].repeat(30) {
                let outcome = site.run(&[args, &["--json"]].concat());
                match (outcome.status, evidence(&outcome)) {
                    (Some(0), Some(id)) => answered.push(id),
                    _ => {
                        errors +=
                            usize::from(outcome.exits(2).stdout.contains("evidence_unavailable"))
                    }
                }
            }
            fs::remove_file(&filler).unwrap();
            site.json(0, &GATE);
            site.json(0, &check);
        }
        assert!(errors > 0, "the disk never filled");
        site.assert_intact(&answered);
    });
}

#[test]
fn leases_and_tokens_can_be_revoked_on_a_full_disk() {
    on_a_small_disk(|site| {
        let leases = [(); 12].map(|()| site.lease());
        let token = site.json(0, &["token", "create", "--role", "retriever"]);
        let mut filler = fs::File::create(site.home().join("filler")).unwrap();
        let check = ["lease", "check", &leases[0], "--host", "api.anthropic.com"];
        let mut answered = Vec::new();
        for lease in &leases {
            // Neither another program nor ordinary records get the space that is left over.
            while filler.write_all(&[1; 4096]).is_ok() {}
            assert!((0..200).any(|_| site.run(&check).status == Some(2)), "the disk never filled");
            let revoked = site.run(&["lease", "revoke", lease, "--reason", "enough", "--json"]);
            answered.extend(evidence(&revoked.exits(0)));
            assert_eq!(site.json(0, &["lease", "show", lease])["status"], "revoked");
        }
        site.run(&["token", "revoke", token["id"].as_str().unwrap()]).exits(0);
        filler.set_len(0).unwrap();
        site.json(0, &GATE);
        site.assert_intact(&answered);
    });
}

#[test]
fn a_read_only_home_allows_nothing_and_can_still_be_audited() {
    on_a_small_disk(|site| {
        let lease = site.lease();
        let answered = Vec::from_iter(evidence(&site.run(&[&GATE[..], &["--json"]].concat())));
        Outcome::of(Command::new("mount").args(["-o", "remount,bind,ro"]).arg(site.home()))
            .exits(0);
        assert_eq!(site.json(2, &GATE)["code"], "evidence_unavailable");
        site.json(2, &["lease", "check", &lease, "--tool", "Read"]);
        site.json(2, &["lease", "issue", "agent.json"]);
        site.assert_intact(&answered);
    });
}

/// Runs the calling test again in a mount namespace of its own, with its home on a 4 MB tmpfs.
fn on_a_small_disk(test: impl FnOnce(&Site)) {
    const INSIDE: &str = "AMBITGATE_TEST_IN_NAMESPACE";
    if env::var_os(INSIDE).is_some() {
        let site = Site::new();
        fs::create_dir(site.home()).unwrap();
        Outcome::of(
            Command::new("mount").args(["-t", "tmpfs", "-o", "size=4m", "tmpfs"]).arg(site.home()),
        )
        .exits(0);
        test(&site);
        Outcome::of(Command::new("umount").arg(site.home())).exits(0);
    } else if Command::new("unshare").args(["-Urm", "true"]).status().is_ok_and(|it| it.success()) {
        let mut again = Command::new("unshare");
        again
            .arg("-Urm")
            .arg(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap()]);
        Outcome::of(again.env(INSIDE, "1")).exits(0).says("1 passed");
    } else {
        skip("this user cannot make a mount namespace");
    }
}
