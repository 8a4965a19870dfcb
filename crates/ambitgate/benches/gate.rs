//! The parts of bench/gate.py that must run inside Rust.
//!
//!     gate decide (MANIFEST REQUESTS)...  seconds for one pure decision, for each pair
//!     gate fill HOME REQUESTS COUNT       records COUNT decisions against the default corpus

#![expect(clippy::unwrap_used, reason = "a failure here is a failed benchmark")]

use std::hint::black_box;
use std::time::Instant;
use std::{env, fs, thread};

use ambitgate::context::{Candidate, Candidates, Manifest};
use ambitgate::gate::GateRequest;
use ambitgate::{Engine, Home};

const ROUNDS: usize = 501;

fn main() {
    let args: Vec<_> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["decide", ref cases @ ..] => decide(cases.as_chunks().0),
        ["fill", home, requests, count] => fill(home, &read(requests), count.parse().unwrap()),
        _ => eprintln!("run bench/gate.py"),
    }
}

fn read(requests: &str) -> Vec<Candidates> {
    let parse = |line: &str| GateRequest::parse(line.as_bytes()).candidates.unwrap();
    fs::read_to_string(requests).unwrap().lines().map(parse).collect()
}

/// The cases take turns, so that noise falls on all alike.
fn decide(cases: &[[&str; 2]]) {
    let load = |[manifest, requests]: &[&str; 2]| {
        (Manifest::parse(&fs::read(manifest).unwrap()).unwrap(), read(requests), Vec::new())
    };
    let mut cases: Vec<_> = cases.iter().map(load).collect();
    for round in 0..ROUNDS {
        for (manifest, requests, times) in &mut cases {
            let batch = requests.chunks(100).cycle().nth(round).unwrap();
            times.push(time_decisions(manifest, batch));
        }
    }
    let median = |(.., mut times): (_, _, Vec<f64>)| {
        *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    };
    println!("{:?}", cases.into_iter().map(median).collect::<Vec<_>>());
}

/// Like the listing, each call starts from plain strings and checks them, and reads the clock.
fn time_decisions(manifest: &Manifest, requests: &[Candidates]) -> f64 {
    // A request that has just arrived is in the processor's cache, as a fresh copy is.
    let requests = requests.to_vec();
    let plain: Vec<Vec<Candidate>> = requests.iter().map(|all| all.iter().collect()).collect();
    let started = Instant::now();
    for request in &plain {
        let candidates = Candidates::new(black_box(request).iter().copied()).unwrap();
        assert!(black_box(manifest.denials(&candidates, ambitgate::now())).is_empty());
    }
    started.elapsed().as_secs_f64() / plain.len() as f64
}

/// Each decision is followed by its assembly, as in real use.
fn fill(home: &str, requests: &[Candidates], count: usize) {
    const THREADS: usize = 64;
    let engine = Engine::open(Home::locate(Some(home.as_ref())).unwrap()).unwrap();
    let started = Instant::now();
    thread::scope(|scope| {
        for first in 0..THREADS {
            let engine = &engine;
            scope.spawn(move || {
                for n in (first..count).step_by(THREADS) {
                    let candidates = &requests[n % requests.len()];
                    let admitted =
                        engine.gate(GateRequest::new(n.to_string(), candidates.clone())).unwrap();
                    admitted
                        .record_assembly(candidates.iter().take(5).map(|it| it.chunk_id), "prompt")
                        .unwrap();
                }
            });
        }
    });
    println!("{}", started.elapsed().as_secs_f64());
}
