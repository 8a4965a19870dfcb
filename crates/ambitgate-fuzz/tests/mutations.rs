//! Each target on its seeds, and on random edits of them that are the same in each run.

use std::panic;
use std::sync::atomic::{AtomicUsize, Ordering};

use ambitgate_fuzz::TARGETS;
use fastrand::Rng;

const EDITS_OF_A_SEED: usize = 40;
const PIECES: [&str; 16] = [
    "\0",
    "\n",
    "\r",
    " ",
    "\"",
    "'",
    "\\",
    "{",
    "]",
    ",",
    "-",
    "*",
    "é",
    "\u{feff}",
    "1e999",
    "99999999999999999999",
];

#[test]
fn every_target_survives_edits_of_its_seeds() {
    // The proxy's tasks panic on threads of their own, where no test would notice.
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        PANICS.fetch_add(1, Ordering::SeqCst);
        report(info);
    }));
    ambitgate_fuzz::pass_over_caught_panics();

    let mut findings = Vec::new();
    for target in TARGETS {
        let mut chance = Rng::with_seed(1);
        for seed in (target.seeds)() {
            let edits = (0..EDITS_OF_A_SEED).map(|_| edited(&seed, &mut chance));
            for input in edits.chain([seed.clone()]) {
                let _ = panic::catch_unwind(|| (target.run)(&input));
                if PANICS.swap(0, Ordering::SeqCst) > 0 {
                    findings.push(format!("{}: {}", target.name, input.escape_ascii()));
                }
            }
        }
    }
    assert!(findings.is_empty(), "{}", findings.join("\n"));
}

fn edited(seed: &[u8], chance: &mut Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..chance.usize(1..=3) {
        let start = chance.usize(..=bytes.len());
        let end = bytes.len().min(start + chance.usize(..4));
        let new = match chance.u8(..4) {
            0 => Vec::new(),
            1 => vec![chance.u8(..)],
            2 => PIECES[chance.usize(..PIECES.len())].into(),
            _ => seed[chance.usize(..seed.len())..]
                .iter()
                .take(chance.usize(..16))
                .copied()
                .collect(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}
