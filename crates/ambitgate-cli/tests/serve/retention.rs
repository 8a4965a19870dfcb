//! A server that archives and prunes under load, and is killed again and again.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, thread};

use ambitgate::api::Transport as _;
use ambitgate::{Digest, EvidenceId};
use ambitgate_server::{Client, ClientSettings};
use ambitgate_testkit::postgres::Postgres;
use ambitgate_testkit::release::{FRESH, Signer, candidate, manifest};
use ambitgate_testkit::{eventually, repository};
use serde_json::{Value, json};

use crate::{Serving, Site, request};

const ROUNDS: usize = 6;
const DECISIONS: usize = 60;
const SERVE: &str =
    "serve --listen 127.0.0.1:0 --archive archive --archive-every 1s --prune-after 1s";

/// Calls that go on until `left` is used up or their server dies.
struct Load {
    retriever: String,
    holder: String,
    lease_id: String,
    left: AtomicUsize,
    /// The id in every answer.
    answered: Mutex<Vec<String>>,
}

impl Load {
    fn keep_calling(&self, url: &str, release: &str) -> Option<()> {
        let connect = |token: &String| {
            Client::new(url, ClientSettings { token: Some(token.clone()), ..Default::default() })
        };
        let (retriever, holder) =
            (connect(&self.retriever).unwrap(), connect(&self.holder).unwrap());
        let call = |client: &Client, operation: &str, body: Value| {
            let answer = client.send(operation, body.to_string().into());
            let answer = answer.inspect_err(|it| assert_eq!(it.code, "server_unreachable", "{it}"));
            let answer: Value = serde_json::from_slice(&answer.ok()?).unwrap();
            let id = answer["evidence"]["id"].as_str().unwrap_or_else(|| unreachable!("{answer}"));
            self.answered.lock().unwrap().push(id.into());
            Some(answer)
        };
        let chunk = |n| {
            let mut chunk = candidate(release, "leave.md");
            chunk["chunk_id"] = json!(format!("{n:0500}"));
            chunk
        };
        let request = json!({"candidates": Vec::from_iter((0..50).map(chunk))});
        while self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            let decision = call(&retriever, "gate", request.clone())?;
            assert_eq!(decision["status"], "PASS", "{decision}");
            let (id, digest) = (&decision["evidence"]["id"], Digest::of(""));
            let assemble = json!({"evidence_id": id, "chunk_ids": [], "context_sha256": digest});
            let refusal = &call(&retriever, "assemble", assemble)?["refusal"];
            assert!(refusal.is_null() || refusal["code"] == "decision_pruned", "{refusal}");
            let check =
                call(&holder, "lease/check", json!({"lease_id": self.lease_id, "tool": "Read"}))?;
            assert_eq!(check["decision"], "allow", "{check}");
        }
        Some(())
    }

    /// Runs the load, and `meanwhile` beside it.
    fn run(&self, url: &str, release: &str, meanwhile: impl FnOnce()) {
        thread::scope(|scope| {
            (0..3).for_each(|_| _ = scope.spawn(|| self.keep_calling(url, release)));
            meanwhile();
        });
    }
}

fn bytes_under(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(files) => files.map(|file| bytes_under(&file.unwrap().path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}

fn serve_for_rounds(site: &Site, serve: &str, store_bytes: impl Fn() -> u64) {
    let signer = Signer::new(site.home.path("own.pub"));
    let activate = |id: &str| {
        signer.publish(&site.home.path(id), manifest(id, &[("leave.md", FRESH)]).to_string());
        site.run(&format!("--json release activate {id} --key own.pub")).exits(0).json()
    };
    activate("first");
    let mut agent: Value =
        serde_json::from_slice(&fs::read(repository().join("examples/agent.json")).unwrap())
            .unwrap();
    agent["budget"]["steps"] = json!(1000);
    site.home.write("agent.json", agent.to_string());
    let printed = |line: &str| site.run(line).exits(0).stdout.trim().to_owned();
    let (lease_id, auditor) = (printed("lease issue agent.json -q"), site.token("auditor"));
    let load = Load {
        retriever: site.token("retriever"),
        holder: printed(&format!("lease token {lease_id}")),
        lease_id: lease_id.clone(),
        left: 0.into(),
        answered: Mutex::default(),
    };
    site.home.write("log.key", printed("journal key"));
    site.home.write("checkpoint.txt", printed("journal checkpoint"));

    let start = || site.start(&mut site.command(serve));
    let ask = |server: &Serving, operation: &str, body: Value| {
        server.connect().call(operation, Some(&auditor), body).is(200)
    };
    let (mut server, mut sizes) = (start(), Vec::new());
    for round in 0..ROUNDS {
        let release = format!("round-{round}");
        let prove = json!({"evidence_id": activate(&release)["evidence"]["id"]});
        let receipt = ask(&server, "journal/prove", prove);
        site.home.write(&format!("{release}.json"), receipt.to_string());

        load.left.store(DECISIONS, Relaxed);
        load.run(&server.url.clone(), &release, || {
            let goal = DECISIONS * (round + 1) / (ROUNDS + 2);
            eventually("some of the load", || (load.left.load(Relaxed) <= goal).then_some(()));
            server.process.kill().unwrap();
        });
        assert!(!server.log().contains("failing"), "{}", server.log());
        server = start();
        load.run(&server.url, &release, || ());

        let last: EvidenceId = load.answered.lock().unwrap().last().unwrap().parse().unwrap();
        eventually("the prune", || {
            let gone = server.connect().call(
                "journal/prove",
                Some(&auditor),
                json!({"evidence_id": last}),
            );
            (gone.status() == 404).then_some(())
        });
        sizes.push(store_bytes());
    }
    let round_bytes = bytes_under(&site.home.path("archive")) / ROUNDS as u64;
    eprintln!("each round archived {round_bytes} bytes, and left a store of {sizes:?}");
    assert!(round_bytes > 1 << 20 && sizes.iter().all(|&size| size < 2 * round_bytes));
    assert!(ask(&server, "journal/pruned", json!({}))["records"].as_u64() > Some(900));
    assert!(
        server
            .connect()
            .get("/metrics")
            .text()
            .contains("ambitgate_task_failing{task=\"archive\"} 0")
    );
    server.terminate();
    server.ends_well();

    for superseded in ["first", "round-0", "round-4"] {
        site.run(&format!("release activate {superseded} --key own.pub"))
            .exits(1)
            .says("was replaced");
    }
    for round in 0..ROUNDS {
        site.run(&format!("journal check-proof round-{round}.json --log-key log.key")).exits(0);
    }
    site.run("journal verify --checkpoint checkpoint.txt").exits(0).says("give --archive");
    site.run("journal verify --checkpoint checkpoint.txt --archive archive").exits(0);
    let replay = site.run("--json journal replay --archive archive").json();
    let replayed = replay["replayed"].as_u64().unwrap() as usize;
    assert!(replay["mismatched"] == 0 && replayed > ROUNDS * DECISIONS * 3 / 2, "{replay}");

    let export = printed("journal export --archive archive");
    let records: Vec<Value> = export.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let recorded: HashSet<_> = records.iter().filter_map(|record| record["id"].as_str()).collect();
    assert!(load.answered.lock().unwrap().iter().all(|id| recorded.contains(&**id)));
    let checks = records.iter().filter(|record| record["kind"] == "lease.check").count();
    let lease = site.run(&format!("--json lease show {lease_id}")).exits(0).json();
    assert_eq!((&lease["status"], &lease["spent"]["steps"]), (&json!("live"), &json!(checks)));
}

#[test]
fn the_embedded_store_levels_off_and_forgets_nothing_that_is_live() {
    let site = Site::new(None);
    // A write-ahead log has a limit of its own, and its pages are counted here.
    let pages = |name: &str| {
        let database = rusqlite::Connection::open(site.home.home().join("journal").join(name));
        database.unwrap().query_row("PRAGMA page_count", [], |row| row.get::<_, u32>(0)).unwrap()
    };
    serve_for_rounds(&site, SERVE, || {
        u64::from(pages("journal.db") + pages("journal.db-index")) * 4096
    });
}

#[test]
fn postgresql_levels_off_and_forgets_nothing_that_is_live() {
    let Some(database) = Postgres::start() else { return };
    let sql = |sql: &str| database.sql(&database.url(), sql).unwrap();
    sql("CREATE ROLE service LOGIN PASSWORD 's'; CREATE ROLE pruner LOGIN PASSWORD 's'");
    let grant = format!("journal grant {} --service service --pruner pruner", database.url());
    Site::new(None).run(&grant).exits(0);
    let site = Site::new(Some(database.url_for("service", "s", "postgres")));
    site.run(SERVE).exits(2).says("may not prune").says("--prune-store");

    let serve = format!("{SERVE} --prune-store {}", database.url_for("pruner", "s", "postgres"));
    serve_for_rounds(&site, &serve, || {
        // As autovacuum does, at a slower pace than this test's.
        sql("VACUUM");
        let size = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables";
        sql(size).parse().unwrap()
    });
}

#[test]
fn a_server_whose_archive_fails_goes_on_serving_and_prunes_nothing() {
    let site = Site::activated(None);
    site.run("serve --prune-after 1s").exits(2).says("--archive");
    site.run("serve --archive ftp://host").exits(2).says("an archive is a folder");
    site.run(&format!("{SERVE} --prune-store postgres://pruner@db")).exits(2).says("--store");

    let (obstacle, token) = (site.home.write("archive", ""), site.token("admin"));
    let server = site.start(&mut site.command(SERVE));
    let failing = |value: u8| {
        let series = format!("ambitgate_task_failing{{task=\"archive\"}} {value}");
        server.connect().get("/metrics").text().contains(&series).then_some(())
    };
    let pruned = || server.connect().call("journal/pruned", Some(&token), "").is(200);
    eventually("the failure", || failing(1));
    server.connect().call("gate", Some(&token), request()).is(200);
    assert!(pruned().is_null());

    fs::remove_file(obstacle).unwrap();
    eventually("a prune", || failing(0).filter(|()| pruned().is_object()));
    eventually("the cause", || server.log().contains("archive is not a folder").then_some(()));
}
