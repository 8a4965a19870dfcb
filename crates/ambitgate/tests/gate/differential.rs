//! Our gate beside the reference's Python listing, on seeded input.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use ambitgate::api::Backend;
use ambitgate::context::Manifest;
use ambitgate::release::ReleaseSettings;
use ambitgate::{Digest, Time};
use ambitgate_testkit::release::{FRESH, candidate, manifest};
use ambitgate_testkit::{Outcome, repository, shared};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{Site, chunks, first, request};

/// Ids that differ by case, by Unicode form, and between code point and UTF-16 order.
const PIECES: [&str; 12] =
    ["a", "A", "b/", ".md", " ", "é", "e\u{301}", "ß", "\u{ff21}", "\u{1d400}", "\"\\", "\n"];

#[test]
fn whole_decisions_equal_the_references() {
    let Some(seeds) = shared("seeds") else { return };
    let (site, mut rng) = (Site::new(), Rng::with_seed(2));
    let (mut asked, mut ours) = (Vec::new(), Vec::new());
    for round in 0..30 {
        let (folder, release) = (site.path(&format!("release-{round}")), random_manifest(&mut rng));
        site.signer.publish(&folder, release.to_string());
        let gate = Backend::from(
            site.engine.with_release(ReleaseSettings::folder(&folder, site.path("key.pub"))),
        );
        for _ in 0..100 {
            let question = json!({"request_id": word(&mut rng), "candidates": random_candidates(&mut rng, &release)});
            let mut decision = json!(gate.decide(request(question.clone())));
            let evidence = decision.as_object_mut().unwrap().remove("evidence").unwrap();
            asked.push(ask(&folder.join("manifest.json"), question, &evidence["decided_at"]));
            ours.push(decision);
        }
    }
    let theirs = reference(&seeds, &site, &asked);
    for ((ours, theirs), asked) in ours.iter().zip(&theirs).zip(&asked) {
        assert_eq!(ours, theirs, "{asked}");
    }
    // The comparison means something only if every kind of answer came up.
    let passes = ours.iter().filter(|decision| decision["status"] == "PASS").count();
    let denials = ours.iter().flat_map(|decision| decision["denied"].as_array().unwrap());
    let reasons: BTreeSet<_> = denials.map(|denial| denial["reasons"].to_string()).collect();
    assert!((500..2500).contains(&passes), "{passes} passes");
    assert_eq!(reasons.len(), 8, "unlisted, and each mix of the other three: {reasons:?}");
}

#[test]
fn each_spelling_of_an_expiry_ends_on_the_references_microsecond() {
    let Some(seeds) = shared("seeds") else { return };
    let (site, mut rng) = (Site::new(), Rng::with_seed(3));
    let (mut asked, mut ours) = (Vec::new(), Vec::new());
    for round in 0..300 {
        let year = rng.u32(2..9999);
        let expiry = random_expiry(&mut rng, year);
        let (path, bytes) =
            (site.path(&format!("{round}.json")), manifest("r1", &[("a", &expiry)]).to_string());
        fs::write(&path, &bytes).unwrap();
        let (parsed, candidates) =
            (Manifest::parse(bytes.as_bytes()).unwrap(), chunks("r1", &["a"]));
        for step in [-1, 0] {
            let now = Time::from_micros(parsed.source("a").unwrap().expires_at.micros() + step);
            let denied = parsed.denials(&request(candidates.clone()).candidates.unwrap(), now);
            assert_eq!(denied.len() as i64, step + 1);
            ours.push(json!(denied));
            asked.push(ask(
                &path,
                json!({"request_id": expiry, "candidates": candidates}),
                &json!(now),
            ));
        }
    }
    for (ours, theirs) in ours.iter().zip(reference(&seeds, &site, &asked)) {
        assert_eq!(*ours, theirs["denied"], "{theirs}");
    }
}

#[test]
fn no_damaged_manifest_admits_what_the_reference_denies() {
    let Some(seeds) = shared("seeds") else { return };
    let (site, mut rng) = (Site::new(), Rng::with_seed(4));
    let (now, candidates) = (ambitgate::now(), chunks("r1", &["a.md", "b.md"]));
    let mut asked = Vec::new();
    for round in 0..20_000 {
        let mut bytes = first().to_string().into_bytes();
        let (at, byte) =
            (rng.usize(..bytes.len()), *rng.choice(b"019afAF\"\\,:.+- TtZz[]{}\t\0\xff").unwrap());
        match rng.u8(..3) {
            0 => bytes[at] = byte,
            1 => bytes.insert(at, byte),
            _ => drop(bytes.remove(at)),
        }
        let admits = |it: Manifest| {
            it.denials(&request(candidates.clone()).candidates.unwrap(), now).is_empty()
        };
        if Manifest::parse(&bytes).is_ok_and(admits) && asked.len() < 600 {
            let path = site.path(&format!("{round}.json"));
            fs::write(&path, bytes).unwrap();
            asked.push(ask(
                &path,
                json!({"request_id": "q", "candidates": candidates}),
                &json!(now),
            ));
        }
    }
    assert!(asked.len() > 300, "only {} still pass", asked.len());
    for (theirs, asked) in reference(&seeds, &site, &asked).iter().zip(&asked) {
        assert_eq!(theirs["status"], "PASS", "{asked}: {theirs}");
    }
}

fn ask(manifest: &Path, mut request: Value, now: &Value) -> Value {
    request["manifest"] = json!(manifest);
    request["now"] = now.clone();
    request
}

fn reference(seeds: &Path, site: &Site, requests: &[Value]) -> Vec<Value> {
    let lines: String = requests.iter().map(|request| format!("{request}\n")).collect();
    fs::write(site.path("requests.jsonl"), lines).unwrap();
    let mut python = Command::new("python3");
    python.arg(repository().join("bench/reference.py")).arg(seeds.parent().unwrap());
    let output =
        Outcome::of(python.stdin(fs::File::open(site.path("requests.jsonl")).unwrap())).exits(0);
    let answers: Vec<Value> = output.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(answers.len(), requests.len());
    answers
}

fn word(rng: &mut Rng) -> String {
    (0..rng.usize(1..4)).map(|_| *rng.choice(&PIECES).unwrap()).collect()
}

fn random_expiry(rng: &mut Rng, year: u32) -> String {
    let date = format!("{year:04}-{:02}-{:02}", rng.u8(1..=12), rng.u8(1..=28));
    let clock = format!("{:02}:{:02}:{:02}", rng.u8(..24), rng.u8(..60), rng.u8(..60));
    let digits: String = (0..rng.usize(..10)).map(|_| rng.digit(10)).collect();
    let (sign, colon) = (rng.choice(["+", "-"]).unwrap(), rng.choice([":", ""]).unwrap());
    let offset = format!("{sign}{:02}{colon}{:02}", rng.u8(..24), rng.u8(..60));
    let (separator, zone) =
        (rng.choice(["T", " "]).unwrap(), if rng.bool() { "Z" } else { &offset });
    format!("{date}{separator}{clock}{}{digits}{zone}", if digits.is_empty() { "" } else { "." })
}

fn random_manifest(rng: &mut Rng) -> Value {
    let ids: BTreeSet<_> = (0..rng.usize(1..40)).map(|_| word(rng)).collect();
    let sources: Vec<_> = ids.iter().map(|id| (id.as_str(), FRESH)).collect();
    let mut release = manifest(&word(rng), &sources);
    for state in release["source_states"].as_array_mut().unwrap() {
        let year = if rng.u8(..8) == 0 { rng.u32(2..2020) } else { rng.u32(2200..9999) };
        state["expires_at"] = random_expiry(rng, year).into();
        if rng.u8(..4) == 0 {
            state["content_sha256"] = recase(rng, &state["content_sha256"]);
        }
    }
    release
}

fn random_candidates(rng: &mut Rng, release: &Value) -> Value {
    let faults = rng.choice([0, 0, 30, 120]).unwrap();
    let chunk = |n| {
        let state = rng.choice(release["source_states"].as_array().unwrap()).unwrap();
        let mut chunk = candidate(
            release["release_id"].as_str().unwrap(),
            state["source_id"].as_str().unwrap(),
        );
        chunk["chunk_id"] = format!("{}{n}", word(rng)).into();
        chunk["source_content_sha256"] = state["content_sha256"].clone();
        for (member, wrong) in [
            ("source_id", word(rng).into()),
            ("context_release_id", word(rng).into()),
            ("source_content_sha256", json!(Digest::of(word(rng)))),
            ("source_content_sha256", recase(rng, &state["content_sha256"])),
            ("source_content_sha256", word(rng).into()),
        ] {
            if rng.u8(..) < faults {
                chunk[member] = wrong;
            }
        }
        chunk
    };
    let count = 1 + faults as usize / 20 + release["release_id"].as_str().unwrap().len() % 5;
    (0..count).map(chunk).collect()
}

fn recase(rng: &mut Rng, digest: &Value) -> Value {
    let flip = |c: char| if rng.u8(..16) == 0 { c.to_ascii_uppercase() } else { c };
    digest.as_str().unwrap().chars().map(flip).collect::<String>().into()
}
