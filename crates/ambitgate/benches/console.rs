//! The part of bench/console.py that must run inside Rust.
//!
//!     console HOME MANIFEST RECORDS    records agents at work until the journal has RECORDS

#![expect(clippy::unwrap_used, reason = "a failure here is a failed benchmark")]

use std::{env, thread};

use ambitgate::api::Backend;
use ambitgate::check::Check;
use ambitgate::context::{Candidate, Candidates};
use ambitgate::gate::GateRequest;
use ambitgate::lease::{Action, Complete, Issue, LeaseId};
use ambitgate::{Engine, Error, Home};

const THREADS: u64 = 64;
const TURNS: usize = 20;
const CANDIDATES: usize = 5;

/// Each source's id and digest.
struct Corpus {
    release_id: String,
    sources: Vec<(String, String)>,
}

fn main() {
    let [_, home, manifest, records] = &env::args().collect::<Vec<_>>()[..] else {
        return eprintln!("run bench/console.py");
    };
    let engine = Engine::open(Home::locate(Some(home.as_ref())).unwrap()).unwrap();
    let (issue, records) = (Issue::from_file(manifest.as_ref()).unwrap(), records.parse().unwrap());
    let corpus = ambitgate::release::with_current_release(&engine, None, |release| {
        let sources = release.manifest().sources();
        let sources = sources.map(|it| (it.source_id.into(), it.content_sha256.to_string()));
        Corpus { release_id: release.manifest().release_id().into(), sources: sources.collect() }
    });
    let size = || engine.raw_journal().read(|it| Ok::<_, Error>(it.size())).unwrap();
    thread::scope(|scope| {
        for seed in 0..THREADS {
            let (engine, issue, corpus) = (&engine, &issue, corpus.as_ref().unwrap());
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed);
                while size() < records {
                    let root = engine.call(issue.clone()).unwrap().into_lease().unwrap().lease_id;
                    let child = engine.call(Issue { parent: Some(root), ..issue.clone() }).unwrap();
                    for lease_id in [root, child.into_lease().unwrap().lease_id] {
                        (0..TURNS).for_each(|_| turn(engine, corpus, lease_id, &mut rng));
                    }
                    engine.call(Complete { lease_id: root }).unwrap();
                }
            });
        }
    });
    engine.raw_journal().catch_up().unwrap();
    println!("{}", size());
}

/// A retrieval, its assembly and an action. One in ten of each is denied.
fn turn(engine: &Engine, corpus: &Corpus, lease_id: LeaseId, rng: &mut fastrand::Rng) {
    let (first, stale) = (rng.usize(..corpus.sources.len() - CANDIDATES), rng.u8(..10) == 0);
    let sources = &corpus.sources[first..first + CANDIDATES];
    let candidates = sources.iter().enumerate().map(|(place, (id, digest))| Candidate {
        chunk_id: id,
        source_id: id,
        source_content_sha256: digest,
        context_release_id: if stale && place == 0 { "earlier" } else { &corpus.release_id },
    });
    let mut request =
        GateRequest::new(rng.u64(..).to_string(), Candidates::new(candidates).unwrap());
    request.lease_id = Some(lease_id.to_string());
    match engine.gate(request) {
        Ok(admitted) => drop(admitted.record_assembly([&*sources[0].0], "prompt").unwrap()),
        Err(_) => assert!(stale),
    }
    let tool = if rng.u8(..10) == 0 { "Bash" } else { "Read" };
    let permit = Backend::from(engine.clone())
        .permit(Check::of(lease_id, Action::tool(tool)), |_| false)
        .unwrap();
    assert_eq!(permit.is_ok(), tool == "Read");
}
