//! A wall clock that steps back.

use ambitgate_testkit::release::manifest;
use ambitgate_testkit::{Outcome, tool};

use crate::{GATE, Site};

#[test]
fn a_clock_that_steps_back_revives_nothing() {
    let Some(faketime) = tool("faketime/lib/faketime/libfaketime.so.1") else { return };
    let site = Site::new();
    let lease = site.json(0, &["lease", "issue", "agent.json"]);
    let expiry: ambitgate::Time = lease["expires_at"].as_str().unwrap().parse().unwrap();
    site.signer.publish(
        &site.path("release"),
        manifest("r1", &[("a.md", &expiry.to_string())]).to_string(),
    );
    let check = ["lease", "check", lease["lease_id"].as_str().unwrap(), "--tool", "Read"];

    // The exit statuses of both halves, with the clock stopped so many seconds after the expiry.
    let at = |seconds: i64| {
        let clock = ambitgate::Time::from_micros(expiry.micros() + seconds * 1_000_000);
        [&GATE[..], &check].map(|args| {
            let mut command = site.command(args);
            command.env("LD_PRELOAD", &faketime).env("TZ", "UTC").env("DONT_FAKE_MONOTONIC", "1");
            Outcome::of(
                command.env("FAKETIME", format!("{clock:.0}").replace('T', " ").replace('Z', "")),
            )
            .status
        })
    };
    assert_eq!(at(-20), [Some(0); 2]);
    assert_eq!(at(5), [Some(1); 2]);
    assert_eq!(at(-20), [Some(1); 2], "a small step back keeps the journal's time");
    assert_eq!(at(-1800), [Some(2); 2], "a large one is an error");
    assert_eq!(at(10), [Some(1); 2]);
    site.assert_intact(&[]);
}
