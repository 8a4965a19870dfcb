//! A home, a database and their archives, which commit 07e0273 wrote with `make-release.sh`.

use std::fs;
use std::path::Path;
use std::process::Command;

use ambitgate::api::Role;
use ambitgate::token;
use ambitgate_testkit::Outcome;
use ambitgate_testkit::postgres::{PASSWORD, Postgres};
use serde_json::json;

use crate::{PRUNE, Site};

const RECORDS: usize = 16;
const DECISIONS: usize = 6;

fn stored(name: &str) -> Site {
    let (site, folder) = (Site::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let stored = folder.join("tests/stored").join(name).join(".");
    Outcome::of(Command::new("cp").arg("-R").arg(stored).arg(site.home.root())).exits(0);
    site
}

impl Site {
    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.home.path(name)).unwrap().trim().into()
    }

    /// All that was stored verifies and replays, when read with these arguments.
    fn assert_holds_it_all(&self, reach: &str) {
        let verify = format!("journal verify --checkpoint checkpoint.txt --log-key log.key{reach}");
        let found = self.json(0, &verify);
        assert!(found["records"] == RECORDS + self.has_pruned() && found["elsewhere"].is_null());
        let replay = self.json(0, &format!("journal replay --key docs.pub{reach}"));
        assert_eq!(replay, json!({"replayed": DECISIONS, "mismatched": 0, "incomplete": 0}));
        // The stored search index lacks the terms that these go by.
        let calls = self.json(0, &format!("journal log --status accepted{reach}"));
        let uses = self.json(0, &format!("journal uses a.md{reach}"));
        assert_eq!([&calls, &uses["uses"]].map(|it| it.as_array().unwrap().len()), [2, 2]);
    }

    fn has_pruned(&self) -> usize {
        self.printed("journal log --kind pruned").lines().count()
    }

    fn assert_goes_on(&self) {
        self.run("journal check-proof receipt.json --log-key log.key").exits(0);
        assert_eq!(
            self.json(1, "release activate old --key docs.pub")["code"],
            "release_superseded"
        );
        self.run(&format!("assemble {} --abandon test", self.evidence("gate pass.json"))).exits(0);
        let lease = self.text("lease.txt");
        self.run(&format!("lease check {lease} --tool Read")).exits(0);
        assert_eq!(self.json(0, &format!("lease show {lease}"))["spent"]["tokens"], 100);
        let bearer = token::authenticate(&self.engine(), &self.text("token.txt")).unwrap();
        assert_eq!(bearer.role(), Role::Retriever);
        self.assert_sound();
    }
}

#[test]
fn a_home_and_its_archive_open_verify_replay_and_can_be_pruned() {
    let site = stored("format-1-released/embedded");
    site.assert_holds_it_all("");
    site.assert_holds_it_all(" --store archive");
    assert!(site.json(0, PRUNE)["removed_records"].as_u64() > Some(10));
    site.assert_holds_it_all(" --archive archive");
    site.assert_goes_on();

    site.prune_all();
    site.run("journal archive archive").exits(0);
    fs::remove_dir_all(site.home.home().join("journal")).unwrap();
    site.run("journal restore archive").exits(0).says("as before, the archive");
    site.assert_goes_on();
}

/// That home has most kinds of record, so this cuts between a record and all that it rests on.
#[test]
fn wherever_a_history_is_cut_the_rest_verifies_and_replays() {
    let site = stored("format-1");
    let records = site.json(0, "journal log");
    let replay = |more: &str| site.json(0, &format!("journal replay --key docs.pub{more}"));
    let whole = replay("");
    let mut left = vec![whole["replayed"].as_u64().unwrap()];
    let last_check = records.as_array().unwrap().iter().rfind(|it| it["kind"] == "lease.check");
    let last_check = last_check.unwrap()["id"].as_str().unwrap();
    for record in records.as_array().unwrap() {
        let before = record["at"].as_str().unwrap();
        site.run(&format!("journal prune --before {before} --archive archive")).exits(0);
        site.run("journal verify --checkpoint checkpoint.txt").exits(0);
        left.extend(replay("")["replayed"].as_u64());
        let only = site.run(&format!("journal replay --key docs.pub --only {last_check}"));
        assert!(only.status == Some(0) || only.stderr.contains("pruned"), "{}", only.stdout);
    }
    left.dedup();
    assert!(left.is_sorted_by(|a, b| a > b) && left.len() > 8, "{left:?}");
    assert_eq!(replay(" --archive archive"), whole);
}

#[test]
fn a_database_opens_under_its_old_roles_and_its_owner_makes_it_prunable() {
    let Some(server) = Postgres::start() else { return };
    let mut site = stored("format-1-released/postgresql");
    let [owner, service, auditor, pruner] = ["owner", "service", "auditor", "pruner"].map(|role| {
        server
            .sql(&server.url(), &format!("CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'"))
            .unwrap();
        server.url_for(role, PASSWORD, "ambitgate")
    });
    let load_dump = |site: &Site| {
        server.sql(&server.url(), "CREATE DATABASE ambitgate OWNER owner").unwrap();
        server.sql(&owner, &site.text("dump.sql")).unwrap();
    };
    let version = || server.sql(&auditor, "SELECT version FROM ambitgate.format").unwrap();
    load_dump(&site);
    site.store = Some(service.clone());
    site.assert_holds_it_all("");
    site.assert_holds_it_all(&format!(" --store {auditor}"));
    site.assert_holds_it_all(" --store archive");
    site.run(PRUNE).exits(2).says("journal grant --pruner");
    site.assert_goes_on();
    assert_eq!(version(), "1");

    // The owner needs no grant, and upgrades the tables as it prunes.
    server.sql(&server.url(), "DROP DATABASE ambitgate WITH (FORCE)").unwrap();
    load_dump(&site);
    site.run(&format!("{PRUNE} --store {owner}")).exits(0);
    assert_eq!(version(), "2");
    site.assert_holds_it_all(&format!(" --store {auditor} --archive archive"));

    server.sql(&server.url(), "DROP DATABASE ambitgate WITH (FORCE)").unwrap();
    load_dump(&site);
    site.run(&format!("journal grant {owner} --pruner pruner")).exits(0);
    site.run(PRUNE).exits(2).says("may not prune");
    let pruned = site.json(0, &format!("{PRUNE} --store {pruner}"));
    assert!(pruned["removed_records"].as_u64() > Some(10));
    site.assert_holds_it_all(" --archive archive");
    site.assert_goes_on();
}
