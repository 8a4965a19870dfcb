//! What each command makes of a journal that has been pruned.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use ambitgate::gate::{Abandon, Assemble, GateRequest};
use ambitgate::lease::{FindLease, Issue};
use ambitgate::release::{Activate, ReleaseSettings, TrustSettings};
use ambitgate::{Digest, Time, maintenance, token};
use ambitgate_testkit::Outcome;
use ambitgate_testkit::postgres::Postgres;
use ambitgate_testkit::release::{FRESH, Signer, candidate, manifest};
use ambitgate_testkit::repository;
use ambitgate_testkit::s3::S3;
use serde_json::json;

use crate::{PRUNE, Site};

/// With releases `r1` and `r2`, the first of them active, and an agent's manifest.
fn site() -> Site {
    let site = Site::new();
    let signer = Signer::new(site.home.path("docs.pub"));
    for id in ["r1", "r2"] {
        signer.publish(&site.home.path(id), manifest(id, &[("leave.md", FRESH)]).to_string());
        site.home.write(&format!("{id}.json"), json!([candidate(id, "leave.md")]).to_string());
    }
    for name in ["agent.json", "worker.json"] {
        site.home.write(name, fs::read(repository().join("examples").join(name)).unwrap());
    }
    site.run("release activate r1 --key docs.pub").exits(0);
    site.home.write("log.key", site.printed("journal key"));
    site
}

#[test]
fn each_reader_says_what_is_elsewhere_and_reads_it_there_when_asked() {
    let site = site();
    let old = site.evidence("gate r1.json");
    site.run(&format!("assemble {old} r1.json --no-chunks")).exits(0);
    site.run("release activate r2 --key docs.pub").exits(0);
    site.run(PRUNE).exits(2).says("archive is not a folder");
    site.run("journal archive archive").exits(0);
    let new = site.evidence("gate r2.json");
    site.run(&format!("assemble {new} r2.json --no-chunks")).exits(0);
    site.run("journal prune --before 1h --archive archive").exits(0).says("removed 0 records");
    site.run(PRUNE).exits(0).says("removed 3 records and 2 blobs").says("left 2 older records");

    let elsewhere = format!("the archive {} has the first 4", site.home.path("archive").display());
    for line in ["journal log", "journal export", "journal verify", "journal replay"] {
        let alone = site.run(line).exits(0).says(&elsewhere);
        assert!(!alone.stdout.contains(&old), "{line}");
        let whole = site.run(&format!("{line} --archive archive")).exits(0);
        assert!(!format!("{}{}", whole.stdout, whole.stderr).contains("note:"), "{line}");
    }
    assert_eq!(site.json(0, "journal replay")["replayed"], 1);
    assert_eq!(site.json(0, "journal replay --archive archive")["replayed"], 2);
    assert_eq!(site.json(0, "journal verify")["elsewhere"]["records"], 4);
    site.run(&format!("journal replay --only {new}")).exits(0).says("1 replayed");
    for line in [
        format!("explain {old}"),
        format!("journal prove {old}"),
        format!("journal replay --only {old}"),
        format!("journal replay --context {old} r1.json"),
        "journal log --since 1h".into(),
        "journal replay --until 2020-01-01".into(),
    ] {
        site.run(&line).exits(2).says(&elsewhere).says("--archive");
        site.run(&format!("{line} --archive archive")).exits(0);
    }
    site.run(&format!("explain {old} --archive archive")).exits(0).says("sent as");
    site.run("explain 1-0000000000000000").exits(2).says("there is no record");
    site.run(&format!("assemble {old} r1.json --no-chunks")).exits(1).says("decision_pruned");

    let other = self::site();
    other.run("journal archive archive").exits(0);
    let wrong = format!("journal verify --archive {}", other.home.path("archive").display());
    site.run(&wrong).exits(1).says("another log");

    site.run("release activate r1 --key docs.pub").exits(1).says("was replaced");
    // The refusal stored the release again, though no record cites it.
    assert_eq!(site.prune_all()["removed_blobs"], 2);
    site.run("release activate r1 --key docs.pub --rollback").exits(0);
    site.run("gate r1.json").exits(0);
    site.assert_sound();
}

#[test]
fn leases_that_ended_are_forgotten_but_live_ones_are_not() {
    let site = site();
    let issue = |more: &str| site.printed(&format!("lease issue -q {more}"));
    let [live, done, revoked] = [(); 3].map(|()| issue("agent.json"));
    let [child, sibling, _] =
        [&live, &live, &done].map(|parent| issue(&format!("worker.json --parent {parent}")));
    site.run(&format!("lease token {done}")).exits(0);
    site.run(&format!("lease spend {child} --tokens 5")).exits(0);
    site.run(&format!("lease complete {done}")).exits(0);
    site.run(&format!("lease revoke {revoked} --reason test")).exits(0);
    // The policy that the live tree was issued under is no longer in force.
    site.run("policy allow --host example.test").exits(0);

    assert_eq!(site.prune_all()["forgotten_leases"], 3);
    for _ in 0..2 {
        site.run(&format!("lease spend {child} --tokens 5")).exits(0);
        let check = site.evidence(&format!("lease check {sibling} --read a.md"));
        site.run(&format!("journal replay --only {check}")).exits(0);
        let denied = site.json(1, &format!("lease check {done} --tool Read"));
        assert_eq!(denied["code"], "lease_unknown");
        let only = format!("journal replay --only {}", denied["evidence"]["id"].as_str().unwrap());
        site.run(&only).exits(0);
        site.run(&format!("{only} --archive archive")).exits(0);
        assert_eq!(
            site.json(1, &format!("lease check {revoked} --tool Read"))["code"],
            "lease_unknown"
        );
        site.assert_sound();
        assert_eq!(site.prune_all()["forgotten_leases"], 0);
    }
    assert_eq!(site.json(0, &format!("lease show {live}"))["spent"]["tokens"], 15);
    let grants = site.json(0, "journal log --kind lease.granted --archive archive");
    let is_stored = |grant: &&serde_json::Value| {
        site.run(&format!("explain {}", grant["id"].as_str().unwrap())).status == Some(0)
    };
    assert_eq!(grants.as_array().unwrap().iter().filter(is_stored).count(), 3);
    site.run("lease list --search handbook").exits(0).says(&live);
    site.run("lease list --denials").exits(0).says("pruned");
}

#[test]
fn a_process_that_knew_a_forgotten_lease_takes_it_for_unknown() {
    let site = site();
    let (engine, parent) = (site.engine(), site.printed("lease issue -q agent.json"));
    let child = Issue::from_file(&site.home.path("worker.json")).unwrap();
    let child = Issue { parent: Some(parent.parse().unwrap()), ..child };
    engine.call(child.clone()).unwrap();
    site.run(&format!("lease complete {parent}")).exits(0);
    site.run("gate r1.json").exits(0);
    assert_eq!(site.prune_all()["forgotten_leases"], 2);
    let answer = serde_json::to_string(&engine.call(child).unwrap()).unwrap();
    assert!(answer.contains("parent_unknown"), "{answer}");
    site.assert_sound();
}

#[test]
fn a_forgotten_lease_takes_its_token_and_key_along_but_a_stopped_one_keeps_its_key() {
    let site = site();
    let engine = site.engine();
    let lease_for = |key: &str| {
        let agent = Issue::from_file(&site.home.path("agent.json")).unwrap();
        engine.call(Issue { key: Some(key.into()), ..agent }).unwrap();
        engine.call(FindLease { key: key.into(), parent: None }).unwrap().unwrap().lease_id
    };
    let [done, stopped] = ["done", "stopped"].map(lease_for);
    let secret = site.printed(&format!("lease token {done}"));
    site.run(&format!("lease complete {done}")).exits(0);
    site.run(&format!("lease stop {stopped}")).exits(0);
    site.run("gate r1.json").exits(0);
    token::authenticate(&engine, &secret).unwrap();

    assert_eq!(site.prune_all()["forgotten_leases"], 1);
    assert_eq!(token::authenticate(&engine, &secret).unwrap_err().code, "token_invalid");
    assert_eq!(lease_for("stopped"), stopped);
    assert_ne!(lease_for("done"), done);
    site.assert_sound();
}

#[test]
fn releases_are_activated_while_prunes_take_their_documents() {
    let site = site();
    let (engine, pruner, over) = (site.engine(), site.engine(), AtomicBool::new(false));
    let trust = TrustSettings { key: Some(site.home.path("docs.pub")), ..Default::default() };
    let activate = |id: &str| {
        let file = |name| site.home.path(id).join(name);
        let (manifest, signature) = (file("manifest.json"), file("manifest.sigstore.json"));
        let release = Activate::from_files(&manifest, &signature, trust.load()?)?;
        engine.call(Activate { rollback: true, ..release })
    };
    let archive = site.home.path("archive").to_str().unwrap().to_owned();
    let prune = || {
        maintenance::archive(&pruner, &archive, &[])?;
        maintenance::prune(&pruner, Time::MAX, &archive)
    };
    thread::scope(|scope| {
        let activating = scope.spawn(|| {
            let mut ids = ["r2", "r1"].into_iter().cycle().take_while(|_| !over.load(Relaxed));
            // A pause lets a prune see no later record of the release that comes next.
            ids.try_for_each(|id| {
                activate(id).map(|_| thread::sleep(Duration::from_millis(fastrand::u64(..40))))
            })
        });
        let pruned = (0..40).try_for_each(|_| prune().map(drop));
        over.store(true, Relaxed);
        assert_eq!((pruned, activating.join().unwrap()), (Ok(()), Ok(())));
    });
    site.assert_sound();
}

#[test]
fn an_approval_outlasts_the_record_of_its_request() {
    let site = site();
    site.run("init").exits(0);
    let policy = site.home.home().join("policy.toml");
    let text = fs::read_to_string(&policy).unwrap();
    fs::write(policy, text.replace("approvals = []", r#"approvals = ["Write"]"#)).unwrap();
    let lease = site.printed("lease issue agent.json -q");
    let check = format!("lease check {lease} --tool Write --arguments {{}}");
    site.run(&check).exits(3);
    site.prune_all();
    let id = site.json(0, "approvals list")[0]["id"].as_str().unwrap().to_owned();
    site.run(&format!("approvals approve {id}")).exits(0);
    site.prune_all();
    site.run(&check).exits(0);
    site.run(&check).exits(3);
    site.assert_sound();
}

#[test]
fn a_process_that_stays_open_stores_its_release_again_and_revives_no_abandoned_pass() {
    let site = site();
    let trust = TrustSettings { key: Some(site.home.path("docs.pub")), ..Default::default() };
    let manifest = Some(site.home.path("r2/manifest.json"));
    let settings = ReleaseSettings { manifest, trust, ..Default::default() };
    let engine = site.engine().with_release(settings);
    let gate = || {
        let request = GateRequest::parse(&fs::read(site.home.path("r2.json")).unwrap());
        let decision = engine.call(request).unwrap();
        assert_eq!(decision.status().as_str(), "PASS", "{decision}");
        decision.evidence().unwrap().id
    };
    let abandoned = gate();
    engine.call(Abandon { evidence_id: abandoned, reason: String::new() }).unwrap();
    assert_eq!(site.prune_all()["removed_blobs"], 2);

    let assemble = |id| engine.call(Assemble::new(id, vec![], Digest::of(""))).unwrap().refusal;
    assert_eq!(assemble(abandoned).unwrap().code, "decision_pruned");
    assert_eq!(assemble(gate()), None);
    site.assert_sound();
}

#[test]
fn a_bucket_is_read_back_and_a_pruned_home_moves_into_postgresql() {
    let (Some(bucket), Some(database)) = (S3::start(), Postgres::start()) else { return };
    let (site, archive) = (site(), format!("{}/evidence", bucket.url()));
    let run = |line: &str| {
        let mut command = site.home.command(&line.split(' ').collect::<Vec<_>>());
        Outcome::of(command.envs(bucket.variables()))
    };
    site.run(&format!("assemble {} --abandon test", site.evidence("gate r1.json"))).exits(0);
    run(&format!("journal archive {archive}")).exits(0);
    run(&format!("journal prune --before 2999-01-01 --archive {archive}"))
        .exits(0)
        .says("removed 2");

    database.sql(&database.url(), "CREATE ROLE service LOGIN PASSWORD 's'").unwrap();
    let (owner, service) = (database.url(), database.url_for("service", "s", "postgres"));
    run(&format!("journal grant {owner} --service service")).exits(0);
    run(&format!("journal move {service}")).exits(2).says("may not prune");
    run("journal verify").exits(0);
    run(&format!("journal move {owner}")).exits(0);
    run(&format!("--store {service} journal replay --archive {archive}"))
        .exits(0)
        .says("1 replayed");
    run(&format!("--store {service} gate r1.json")).exits(0);
    run(&format!("--store {service} journal verify --archive {archive}")).exits(0);
}

#[test]
fn a_tlog_proof_checks_however_it_was_saved_and_not_once_it_is_altered() {
    let site = site();
    let prove = format!("journal prove {} --format tlog-proof", site.evidence("gate r1.json"));
    let proof = site.run(&prove).exits(0).stdout;
    site.prune_all();
    let check = |text: &[u8]| {
        site.home.write("saved", text);
        site.run("journal check-proof saved --log-key log.key")
    };
    let utf16 = format!("\u{feff}{proof}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let from_archive = site.run(&format!("--json {prove} --archive archive")).exits(0).stdout;
    let saved = [proof.clone(), format!("\u{feff}{}", proof.replace('\n', " \r\n")), from_archive];
    for text in saved.map(Vec::from).into_iter().chain([utf16]) {
        check(&text).exits(0).says("gate record");
    }
    for (from, to, why) in [
        ("index 1", "index 0", "not in the checkpoint's tree"),
        ("index 1", "index 01", "line 3"),
        ("extra eyJhdCI6IjI", "extra eyJhdCI6IjE", "not in the checkpoint's tree"),
        ("@v1", "@v2", "its version"),
        ("\n2\n", "\n3\n", "not signed"),
    ] {
        check(proof.replacen(from, to, 1).as_bytes()).exits(1).says(why);
    }
}

#[test]
fn the_uses_of_a_source_are_never_silently_short() {
    let site = site();
    let send =
        |pass: &str| site.run(&format!("assemble {pass} r1.json --chunk leave.md#0")).exits(0);
    let old = site.evidence("gate r1.json");
    send(&old);
    site.run("journal archive archive").exits(0);
    let start = ambitgate::now();
    send(&old);
    let later = ambitgate::now();
    send(&site.evidence("gate r1.json"));
    site.run(PRUNE).exits(0).says("left 3 older records");

    let uses = |more: &str| {
        let found = site.json(0, format!("journal uses leave.md {more}").trim_end());
        (found["uses"].as_array().unwrap().len(), found["elsewhere"].is_object())
    };
    assert_eq!([uses(""), uses("--archive archive")], [(1, true), (3, false)]);
    // The first call since the start is kept, but the decision that names its sources is not.
    assert_eq!([start, later].map(|it| uses(&format!("--since {it}"))), [(1, true), (1, false)]);
    site.run("journal uses leave.md --since 1h").exits(2).says("--archive");
    site.run("journal uses leave.md --csv").exits(0).says("note: the archive");
    site.run("journal uses gone.md").exits(2).says("but the archive");

    let check = "journal check-bundle b.json --log-key log.key --key docs.pub";
    site.run("journal uses leave.md --bundle b.json").exits(0).says("note: the archive");
    site.run(check).exits(0).says("1 model call held").says("made without all the records");
    site.run("journal uses leave.md --bundle b.json --archive archive").exits(0);
    site.run(check).exits(0).says("3 model calls held");
}
