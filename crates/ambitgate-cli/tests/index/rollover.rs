//! A live pgvector index goes from one edition to the next while retrievers query it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use ambitgate::api::Backend;
use ambitgate::context::{Candidate, Candidates};
use ambitgate::gate::{Decision, GateRequest};
use ambitgate::{Digest, Engine, Home};
use ambitgate_testkit::postgres::Postgres;
use serde_json::{Value, json};

use crate::Corpus;

const RETRIEVERS: usize = 3;
const TOP: usize = 20;

#[test]
fn a_live_index_rolls_over_with_nothing_stale_admitted_and_nothing_unchanged_embedded() {
    let Some(index) = Index::create() else { return };
    let mut corpus = Corpus::new(40);
    let table = format!("--postgres {} --table chunks", index.0.url());

    let (old, old_files) = (corpus.build("r1"), corpus.files.clone());
    corpus.run(&format!("index sync r1 --key docs.pub {table} --apply --plan plan.jsonl")).exits(0);
    assert_eq!(index.ingest(&corpus).len(), 40);
    corpus.run("release activate r1 --key docs.pub").exits(0);

    (0..4).for_each(|page| corpus.write(page, "second"));
    (4..7).for_each(|page| corpus.remove(page));
    (40..42).for_each(|page| corpus.write(page, "first"));
    let new = corpus.build("r2");
    let unchanged =
        "SELECT id, xmin, ctid FROM chunks WHERE metadata ->> 'page' !~ '^([0-6]|4.)$' ORDER BY id";
    let rows_before = index.sql(unchanged);
    assert_eq!(rows_before.lines().count(), 33 * 4);

    let engine = Engine::open(Home::locate(Some(&corpus.home.home())).unwrap()).unwrap();
    let load = Load {
        corpus: &corpus,
        index: &index,
        table: &table,
        gate: engine.into(),
        requests: Mutex::default(),
    };
    thread::scope(|scope| {
        // The retrievers stop when these are dropped, on a failure too.
        let served = Vec::from_iter((0..RETRIEVERS).map(|seed| {
            let ((sender, receiver), load) = (mpsc::sync_channel(1), &load);
            scope.spawn(move || load.retrieve(seed as u64, &sender));
            receiver
        }));
        let step = |status, command: &str| {
            let answer = corpus.json(status, command);
            served.iter().for_each(await_requests);
            answer
        };
        let r2 = format!("r2 --key docs.pub {table}");
        assert_eq!(step(1, &format!("index audit {r2}"))["admitted"], 33 * 4);
        let plan = step(0, &format!("index sync {r2} --apply --plan plan.jsonl"));
        assert_eq!(json!([plan["restamp"], plan["held"], plan["delete"]]), json!([0, 28, 0]));
        assert_eq!(index.ingest(&corpus), ["0.md", "1.md", "2.md", "3.md", "40.md", "41.md"]);
        assert_eq!(step(0, &format!("index audit {r2}"))["admitted"], 39 * 4);
        step(0, "release activate r2 --key docs.pub");
        assert_eq!(step(0, &format!("index sync {table} --apply --retire"))["delete"], 28);
        assert_eq!(step(0, &format!("index audit {table}"))["chunks"], 39 * 4);
    });

    assert_eq!(index.sql(unchanged), rows_before);
    let approved = HashMap::from([(&old, &old_files), (&new, &corpus.files)]);
    let (mut passes, mut refusals) = (HashMap::<_, usize>::new(), 0);
    for Request { filtered_for, decision, chunks } in load.requests.into_inner().unwrap() {
        assert_eq!(chunks.len(), TOP);
        match decision {
            Decision::Pass(judgement) => {
                let files = approved[&judgement.manifest_sha256.to_string()];
                for (source_id, text) in &chunks {
                    assert!(files[source_id].contains(text), "stale: {text}");
                }
                *passes.entry(judgement.manifest_sha256.to_string()).or_default() += 1;
            }
            Decision::Fail(judgement) => {
                assert_eq!((&filtered_for, &judgement.manifest_sha256.to_string()), (&old, &new));
                refusals += 1;
            }
            other => panic!("{other}"),
        }
    }
    // With the old filter, a retriever is refused at most once: when it finds a page that changed.
    assert!(refusals <= RETRIEVERS, "{refusals}");
    assert!(passes[&old] >= 15 && passes[&new] >= 15, "{passes:?}");
}

/// Returns once the retriever has served several requests that began after this call.
fn await_requests(served: &Receiver<()>) {
    (0..6).for_each(|_| served.recv_timeout(Duration::from_secs(120)).unwrap());
}

struct Load<'a> {
    corpus: &'a Corpus,
    index: &'a Index,
    table: &'a str,
    gate: Backend,
    requests: Mutex<Vec<Request>>,
}

struct Request {
    filtered_for: String,
    decision: Decision,
    /// The source id and the text of each.
    chunks: Vec<(String, String)>,
}

impl Load<'_> {
    /// Queries and gates without pause, and takes the active release's filter after any refusal.
    fn retrieve(&self, seed: u64, served: &SyncSender<()>) {
        let active_filter = || self.corpus.json(0, &format!("index filter {}", self.table));
        let (mut filter, mut random) = (active_filter(), fastrand::Rng::with_seed(seed));
        loop {
            let rows = self.index.nearest(&filter["filter"], &random.u64(..).to_string());
            let rows = Vec::from_iter(rows.lines().map(|row| Vec::from_iter(row.split('|'))));
            let candidates =
                rows.iter().map(|row| Candidate::from_row(row[..4].try_into().unwrap()));
            let decision =
                self.gate.decide(GateRequest::new("load", Candidates::new(candidates).unwrap()));
            let filtered_for = filter["manifest_sha256"].as_str().unwrap().into();
            if !matches!(decision, Decision::Pass(_)) {
                filter = active_filter();
            }
            let chunks = rows.iter().map(|row| (row[1].into(), row[4].into())).collect();
            self.requests.lock().unwrap().push(Request { filtered_for, decision, chunks });
            if let Err(mpsc::TrySendError::Disconnected(())) = served.try_send(()) {
                return;
            }
        }
    }
}

struct Index(Postgres);

impl Index {
    fn create() -> Option<Self> {
        let index = Self(Postgres::start()?);
        index.sql(
            "CREATE EXTENSION vector;
             CREATE TABLE chunks (id serial PRIMARY KEY, body text, metadata jsonb, embedding vector(8));
             CREATE INDEX ON chunks USING hnsw (embedding vector_l2_ops)",
        );
        Some(index)
    }

    fn sql(&self, sql: &str) -> String {
        self.0.sql(&self.0.url(), sql).unwrap()
    }

    /// The ingestion job: embeds the sources that `plan.jsonl` asks for, and returns their ids.
    fn ingest(&self, corpus: &Corpus) -> Vec<String> {
        let mut steps = corpus.json_lines("plan.jsonl");
        steps.retain(|step| step["action"] == "add" || step["action"] == "reingest");
        let sources =
            Vec::from_iter(steps.iter().map(|it| it["source_id"].as_str().unwrap().to_owned()));
        let rows = sources.iter().flat_map(|source_id| {
            let text = &corpus.files[source_id];
            let metadata = json!({
                "page": source_id.trim_end_matches(".md"),
                "ambitgate_source_id": source_id,
                "ambitgate_source_content_sha256": Digest::of(text),
            });
            text.lines().map(move |line| format!("('{line}', '{metadata}', '{}')", embed(line)))
        });
        let rows = Vec::from_iter(rows).join(", ");
        self.sql(&format!("INSERT INTO chunks (body, metadata, embedding) VALUES {rows}"));
        sources
    }

    /// Through the HNSW index, which the planner would pass over in a table this small.
    fn nearest(&self, filter: &Value, question: &str) -> String {
        let [columns, from] = ["columns", "from"].map(|part| filter[part].as_str().unwrap());
        self.sql(&format!(
            "SET enable_sort = off; SET hnsw.iterative_scan = strict_order;
             SELECT {columns}, body FROM {from} ORDER BY embedding <-> '{}' LIMIT {TOP}",
            embed(question)
        ))
    }
}

fn embed(text: &str) -> String {
    format!("{:?}", &Digest::of(text).0[..8])
}
