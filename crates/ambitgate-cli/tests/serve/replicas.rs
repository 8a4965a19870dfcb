//! Two servers on one PostgreSQL database.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, RwLock};
use std::time::Duration;
use std::{fs, thread};

use ambitgate::api::Transport as _;
use ambitgate_server::{Client, ClientSettings};
use ambitgate_testkit::postgres::Postgres;
use ambitgate_testkit::{eventually, repository};
use serde_json::{Value, json};

use crate::{Serving, Site, request};

/// A site that reaches the database as a role which cannot alter records.
fn fleet(database: &Postgres) -> Site {
    database.sql(&database.url(), "CREATE ROLE service LOGIN PASSWORD 's'").unwrap();
    let grant = format!("journal grant {} --service service", database.url());
    Site::new(None).run(&grant).exits(0);
    Site::activated(Some(database.url_for("service", "s", "postgres")))
}

/// Issues a lease that may take this many steps.
fn lease(site: &Site, steps: usize) -> String {
    let example = fs::read(repository().join("examples/agent.json")).unwrap();
    let mut manifest: Value = serde_json::from_slice(&example).unwrap();
    manifest["budget"]["steps"] = json!(steps);
    site.home.write("agent.json", manifest.to_string());
    site.run("lease issue agent.json -q").exits(0).stdout.trim().into()
}

#[test]
fn what_one_replica_changes_holds_for_the_next_call_on_the_other() {
    let Some(database) = Postgres::start() else { return };
    let site = fleet(&database);
    let (admin, lease_id) = (site.token("admin"), lease(&site, 10));
    let (one, other) = (site.serve(), site.serve());
    let on_one = |line: &str| {
        let mut command = site.command(&format!("--json --url {} {line}", one.url));
        crate::Outcome::of(command.env("AMBITGATE_TOKEN", &admin)).exits(0).json()
    };
    let retriever = on_one("token create --role retriever");
    let (token, check) =
        (retriever["token"].as_str(), json!({"lease_id": lease_id, "tool": "Read"}));
    let (mut asking, mut checking) = (other.connect(), other.connect());
    asking.call("gate", token, request()).is(200);
    checking.call("lease/check", Some(&admin), &check).is(200);

    on_one("release activate r2 --key docs.pub");
    assert_eq!(asking.call("gate", token, request()).is(409)["context_release_id"], "r2");
    on_one(&format!("lease revoke {lease_id} --reason done"));
    checking.call("lease/check", Some(&admin), &check).is(409);
    site.run("keys rotate").exits(0);
    asking.call("gate", token, request()).is(409);
    on_one(&format!("token revoke {}", retriever["id"].as_str().unwrap()));
    asking.call("gate", token, request()).is(401);
    assert!(!other.log().contains("can alter records"));

    let mut as_owner = site.command("serve --listen 127.0.0.1:0");
    let as_owner = site.start(as_owner.env("AMBITGATE_STORE", database.url()));
    eventually("a warning", || as_owner.log().contains("can alter records").then_some(()));
}

#[test]
fn a_replica_with_its_own_copy_of_the_keys_fails_closed_until_it_has_the_rotated_ones() {
    let Some(database) = Postgres::start() else { return };
    let site = fleet(&database);
    let (token, keys) = (site.token("retriever"), site.home.path("copy/keys"));
    let copy_keys = || {
        fs::create_dir_all(&keys).unwrap();
        for file in fs::read_dir(site.home.home().join("keys")).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), keys.join(file.file_name())).unwrap();
        }
    };
    copy_keys();
    let replica = site.start(&mut site.command("--home copy serve --listen 127.0.0.1:0"));
    let gate = || replica.connect().call("gate", Some(&token), request());
    gate().is(200);
    site.run("keys rotate").exits(0);
    replica.connect().get("/readyz").is(503);
    gate().is(503);
    copy_keys();
    replica.connect().get("/readyz").is(200);
    gate().is(200);
    site.run("journal verify").exits(0);
}

#[test]
fn a_request_is_held_while_the_database_restarts() {
    let Some(database) = Postgres::start() else { return };
    let site = fleet(&database);
    let (token, replica) = (site.token("retriever"), site.serve());
    database.shut_down();
    thread::scope(|scope| {
        let gate = scope.spawn(|| replica.connect().call("gate", Some(&token), request()).is(200));
        replica.connect().get("/healthz").is(200);
        assert!(!gate.is_finished());
        database.resume();
    });
}

/// Calls that go on while things fail.
struct Load {
    token: String,
    urls: [RwLock<String>; 2],
    /// The lease that checks spend from.
    lease_id: RwLock<String>,
    /// For each replica: every answer that names a record, with the lease that it was about.
    answers: [Mutex<Vec<(String, Value)>>; 2],
    over: AtomicBool,
}

impl Load {
    fn keep_calling(&self, replica: usize, operation: &str) {
        while !self.over.load(Ordering::Relaxed) {
            let settings = ClientSettings { token: Some(self.token.clone()), ..Default::default() };
            let client = Client::new(&self.urls[replica].read().unwrap(), settings).unwrap();
            let lease_id = self.lease_id.read().unwrap().clone();
            let check = json!({"lease_id": lease_id, "tool": "Read"});
            let body = if operation == "gate" { request() } else { check };
            let answer = client.send(operation, body.to_string().into());
            let answer = answer.map(|json| serde_json::from_slice::<Value>(&json).unwrap());
            match answer.ok().filter(|it| it["status"] != "ERROR" || it["evidence"].is_object()) {
                Some(answer) => self.answers[replica].lock().unwrap().push((lease_id, answer)),
                None => thread::sleep(Duration::from_millis(20)),
            }
        }
    }

    fn await_progress(&self, replica: usize) {
        let count = || self.answers[replica].lock().unwrap().len();
        let goal = count() + 20;
        eventually("more answers", || (count() >= goal).then_some(()));
    }

    fn await_denial(&self, lease_id: &str) {
        let denied =
            |(lease, answer): &(String, Value)| lease == lease_id && answer["decision"] == "deny";
        let on = |replica: usize| self.answers[replica].lock().unwrap().iter().any(denied);
        eventually("the budget to run out", || (on(0) && on(1)).then_some(()));
    }
}

/// Ends the load even if the test fails.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.over.store(true, Ordering::Relaxed);
    }
}

#[test]
fn killing_either_replica_or_the_database_loses_nothing_and_overspends_nothing() {
    const STEPS: usize = 60;
    let Some(database) = Postgres::start() else { return };
    let site = fleet(&database);
    let leases = [(); 3].map(|()| lease(&site, STEPS));
    let mut replicas = [site.serve(), site.serve()];
    let load = Load {
        token: site.token("admin"),
        urls: replicas.each_ref().map(|replica| replica.url.clone().into()),
        lease_id: leases[0].clone().into(),
        answers: Default::default(),
        over: false.into(),
    };
    let mut checkpoints = Vec::new();
    let mut keep_checkpoint = |replica: &Serving| {
        let signed = replica.connect().call("journal/checkpoint", Some(&load.token), "").is(200);
        checkpoints.push(signed["checkpoint"].as_str().unwrap().to_owned());
    };

    thread::scope(|scope| {
        let (_ending, load) = (Ending(&load), &load);
        for (replica, operation) in
            [0, 1].into_iter().flat_map(|it| [(it, "gate"), (it, "lease/check")])
        {
            (0..2).for_each(|_| _ = scope.spawn(move || load.keep_calling(replica, operation)));
        }
        // Each failure strikes while a budget is being spent through both replicas.
        for (victim, lease_id) in [Some(0), Some(1), None].into_iter().zip(&leases) {
            load.lease_id.write().unwrap().clone_from(lease_id);
            load.await_progress(victim.unwrap_or(0));
            keep_checkpoint(&replicas[victim.unwrap_or(0)]);
            if let Some(victim) = victim {
                // Its port could go to another test's server, which must not get these calls.
                *load.urls[victim].write().unwrap() = "unix:gone".into();
                replicas[victim].process.kill().unwrap();
                load.await_progress(1 - victim);
                replicas[victim] = site.serve();
                load.urls[victim].write().unwrap().clone_from(&replicas[victim].url);
            } else {
                database.stop();
                for replica in &replicas {
                    replica.connect().call("gate", Some(&load.token), request()).is(503);
                    replica.connect().get("/readyz").is(503);
                    replica.connect().get("/healthz").is(200);
                }
                database.resume();
            }
            load.await_denial(lease_id);
            (0..2).for_each(|replica| load.await_progress(replica));
        }
    });

    let export = site.run("journal export").exits(0).stdout;
    let records: Vec<Value> = export.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let recorded: HashSet<_> = records.iter().map(|record| &record["id"]).collect();
    let answers = load.answers.map(|answers| answers.into_inner().unwrap()).concat();
    let answered: HashSet<_> = answers.iter().map(|(_, it)| &it["evidence"]["id"]).collect();
    assert!(answered.is_subset(&recorded), "an answered decision was lost");
    for lease_id in &leases {
        let allows = |it: &&Value| it["decision"] == "allow";
        let given = answers.iter().filter(|it| it.0 == *lease_id).map(|it| &it.1).filter(allows);
        let spent = records.iter().filter(|it| it["lease_id"] == *lease_id).filter(allows);
        assert!(given.count() <= STEPS);
        assert_eq!(spent.count(), STEPS);
    }
    for checkpoint in checkpoints {
        site.home.write("checkpoint.txt", checkpoint);
        site.run("journal verify --checkpoint checkpoint.txt").exits(0);
    }
    let replay = site.run("--json journal replay").json();
    assert!(replay["mismatched"] == 0 && replay["replayed"].as_u64() > Some(100), "{replay}");
}
