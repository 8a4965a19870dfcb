//! The parts of `bench/leases.py` that run in one process. Each prints seconds, as JSON.
//!
//! `matcher`: a pure check with 10 and with 10,000 entries in every list.
//! `homes DIR`: issuing and checking in `DIR/100` and `DIR/100000`, which it fills.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed benchmark")]

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;
use std::{env, thread};

use ambitgate::check::Check;
use ambitgate::lease::{
    Access, Action, ActionKind, Grant, Issue, LeaseId, ListLeases, Manifest, Place,
};
use ambitgate::{Engine, Home};
use ambitgate_testkit::lease::manifest;
use serde_json::{Map, Value, json};

fn main() {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["matcher"] => println!("{}", matcher()),
        ["homes", folder] => println!("{}", homes(folder.as_ref())),
        _ => eprintln!("run bench/leases.py"),
    }
}

/// The median seconds of `run` for each of two sides, which take turns.
fn medians(rounds: usize, mut run: impl FnMut(usize, usize)) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..rounds {
        for side in [round % 2, 1 - round % 2] {
            let start = Instant::now();
            run(side, round);
            times[side].push(start.elapsed().as_secs_f64());
        }
    }
    times.map(|mut times| *times.select_nth_unstable_by(rounds / 2, f64::total_cmp).1)
}

/// Entry `n`'s own word, of a fixed length and with no prefix in common with its neighbours'.
fn word(n: usize) -> String {
    format!("{:08x}", (n as u32).wrapping_mul(0x9e37_79b1))
}

fn grant(entries: usize) -> Grant {
    let list = |forms: &[&str]| -> Vec<_> {
        (0..entries).map(|n| forms[n % forms.len()].replace('#', &word(n))).collect()
    };
    let document = manifest(json!({
        "allow": {
            "tools": list(&["server/#"]),
            "commands": list(&["c#"]),
            "hosts": list(&["#.example.com", "*.#.example.com"]),
            "read_paths": list(&["src/#/**", "docs/#/*.md", "**/*.#"]),
        },
        "deny": {
            "commands": list(&["d#"]),
            "hosts": list(&["#.bad.example", "*.#.bad.example"]),
            "paths": list(&["secrets/#", "**/#.key", "~/.#/**"]),
        },
    }));
    let user_home = Some("/home/user".into());
    let place = Place { workspace: "/home/user/work".into(), user_home, ..Place::default() };
    Grant::new(Manifest::from_json(&document).unwrap(), Default::default(), place)
}

fn matcher() -> Value {
    type Parse = fn(&str) -> Action;
    const REQUESTS: usize = 1000;
    let read = |path: &str| Action::path(Access::Read, &Path::new("/home/user/work").join(path));
    let kinds: [(_, Parse, &[&str]); 4] = [
        ("host", Action::host, &["#.example.com:443", "api.#.example.com:443"]),
        ("command", Action::command, &["c#"]),
        ("tool", Action::tool, &["server/#"]),
        ("path", read, &["src/#/lib/mod.rs", "docs/#/guide.md", "data/set/part.#"]),
    ];
    let sizes = [10, 10_000];
    let grants = sizes.map(grant);
    let mut seconds = Map::new();
    for (kind, action, forms) in kinds {
        // Requests are spread over the whole list, and one in four names no entry.
        let requests = sizes.map(|size| {
            let entry = |i: usize| if i % 4 == 3 { size + i } else { i * 7919 % size };
            let text = |n: usize| forms[n % forms.len()].replace('#', &word(n));
            Vec::from_iter((0..REQUESTS).map(|i| action(&text(entry(i)))))
        });
        let times = medians(301, |side, _| {
            let allowed =
                requests[side].iter().filter(|it| grants[side].decide(black_box(it)).is_allow());
            assert_eq!(allowed.count(), REQUESTS * 3 / 4);
        });
        seconds.insert(kind.into(), json!(times.map(|time| time / REQUESTS as f64)));
    }
    seconds.into()
}

fn issue(engine: &Engine, parent: Option<LeaseId>) -> LeaseId {
    let request = Issue { parent, ..Issue::new(manifest(json!({}))) };
    engine.call(request).unwrap().into_lease().unwrap().lease_id
}

/// A home with `count` live leases, in families of a root and four children.
fn filled(folder: &Path, count: usize) -> (Engine, Vec<LeaseId>) {
    const WRITERS: usize = 20;
    let engine =
        Engine::open(Home::locate(Some(&folder.join(count.to_string()))).unwrap()).unwrap();
    let family = |_| {
        let root = issue(&engine, None);
        [(); 4].map(|()| issue(&engine, Some(root)))
    };
    let children = thread::scope(|scope| {
        let write = || Vec::from_iter((0..count / WRITERS / 5).flat_map(family));
        let writers = [(); WRITERS].map(|()| scope.spawn(write));
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    (engine, children)
}

fn homes(folder: &Path) -> Value {
    let homes = [100, 100_000].map(|count| filled(folder, count));
    // As many leases in use on each side, from all over the home.
    let in_use =
        homes.each_ref().map(|(_, all)| Vec::from_iter(all.iter().step_by(all.len() / 80)));
    let check = medians(1001, |side, round| {
        let check = Check::new(*in_use[side][round % 80], ActionKind::Tool, "Read");
        assert!(homes[side].0.call(check).unwrap().verdict.is_allow());
    });
    let list = medians(101, |side, _| {
        let page = homes[side].0.call(ListLeases { limit: Some(20), ..ListLeases::default() });
        assert_eq!(page.unwrap().leases.len(), 20);
    });
    let issue = medians(201, |side, _| _ = issue(&homes[side].0, None));
    json!({"issue": issue, "check": check, "list": list, "leases": in_use.map(|ids| ids[40])})
}
