//! Properties of narrowing and of globs, on seeded random input.

use std::path::Path;

use ambitgate_core::lease::{
    Access, Action, Below, Globs, Grant, Manifest, Verdict, differences, narrow,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{grant, manifest};

const HOSTS: &str = "* *.test *.a.test a.test b.test b.a.test localhost 127.0.0.1 10.0.0.1 9.9.9.9";
const GLOBS: &str = "** a/** a/b/** ./a/** a a/ a/b a/* */b **/b a*/** {a,b}/** {a/** {a/b,b} \
                     [ab]/** a/{..,b}/b b/**";
const NAMES: &str = "run git npm rm";
const POLICY: &str = "providers = ['http://127.0.0.1', 'http://localhost']\n\
                      sandbox.executable = ['a/**']";

fn some(random: &mut Rng, words: &'static str, most: usize) -> Vec<&'static str> {
    let count = random.usize(..=most);
    random.choose_multiple(words.split_whitespace(), count)
}

fn random_manifest(random: &mut Rng) -> Manifest {
    let mut budget = json!({});
    for name in some(random, "steps tokens wall_clock_ms cost_usd fan_out", 5) {
        budget[name] = random.u8(1..9).into();
    }
    manifest(json!({
        "allow": {
            "tools": ([some(random, NAMES, 4), vec!["run"]].concat()),
            "commands": some(random, NAMES, 4),
            "hosts": some(random, HOSTS, 8),
            "read_paths": some(random, GLOBS, 9),
            "write_paths": some(random, GLOBS, 9),
        },
        "deny": {
            "commands": some(random, NAMES, 1),
            "hosts": some(random, HOSTS, 1),
            "paths": some(random, GLOBS, 1),
        },
        "budget": budget,
        "approvals": some(random, NAMES, 1),
    }))
}

fn requests() -> Vec<Action> {
    let hosts = HOSTS.split(' ').chain(["c.b.a.test", "test", "[::1]", "2130706433"]);
    let mut actions: Vec<_> = hosts.map(|host| Action::host(&format!("{host}:80"))).collect();
    actions.extend(NAMES.split(' ').flat_map(|name| [Action::tool(name), Action::command(name)]));
    for path in ["", "a", "b", "ab", "a/a", "a/b", "b/b", "ab/b", "a/b/b", "{a/b", "b/a/b"] {
        let path = Path::new("/home/u/work").join(path);
        actions.extend([Access::Read, Access::Write].map(|access| Action::path(access, &path)));
        actions.push(Action::command(path.to_str().unwrap()));
    }
    actions
}

fn freedom(grant: &Grant, action: &Action) -> u8 {
    match grant.decide(action) {
        Verdict::Deny(_) => 0,
        Verdict::ApprovalRequired => 1,
        Verdict::Allow => 2,
    }
}

#[test]
fn no_chain_of_children_can_do_what_an_ancestor_cannot() {
    let (mut random, requests, mut allowed) = (Rng::with_seed(3), requests(), 0);
    let model = grant(manifest(json!({})), POLICY);
    let compile = |manifest| Grant::new(manifest, model.policy().clone(), model.place().clone());
    for _ in 0..400 {
        let mut chain = vec![compile(random_manifest(&mut random))];
        for _ in 0..4 {
            let declared = compile(random_manifest(&mut random));
            let child = narrow(declared.manifest(), chain.last().unwrap().manifest()).unwrap();
            let child = compile(child);
            // Nor can it do what it did not declare.
            for bound in chain.iter().chain([&declared]) {
                for action in &requests {
                    let context = (bound.manifest(), child.manifest());
                    assert!(
                        freedom(&child, action) <= freedom(bound, action),
                        "{action} {context:#?}"
                    );
                }
                let limits = child.manifest().budget.limits().into_iter();
                for ((name, own), (_, most)) in limits.zip(bound.manifest().budget.limits()) {
                    assert!(own.unwrap_or(f64::MAX) <= most.unwrap_or(f64::MAX), "{name}");
                }
            }
            allowed += requests.iter().filter(|action| freedom(&child, action) == 2).count();
            chain.push(child);
        }
    }
    assert!(allowed > 5000, "only {allowed} requests were allowed");
}

#[test]
fn a_star_does_not_hand_down_this_machine_or_a_private_address() {
    let hosts = |hosts: Value| manifest(json!({"allow": {"hosts": hosts}, "budget": {"steps": 3}}));
    let declared =
        hosts(json!(["127.0.0.1", "localhost", "10.0.0.1", "9.9.9.9", "*.test", "*", "*"]));
    let granted = narrow(&declared, &hosts(json!(["*"]))).unwrap();
    assert_eq!(json!(granted.allow.hosts), json!(["9.9.9.9", "*.test", "*"]));
    assert_eq!(differences(&declared, &granted), ["hosts -3"]);
}

#[test]
fn globs_match_what_globset_matches() {
    let mut random = Rng::with_seed(4);
    let mut path_of = |parts: &[&str]| {
        let names = (0..random.usize(1..5)).map(|_| *random.choice(parts).unwrap());
        names.collect::<Vec<_>>().join("/")
    };
    let parts = ["a", "b", "*", "**", "?", "a*", "*b", "*a*b", "[ab]", "[!a]b", "{a,bb}", ".a"];
    let mut matches = 0;
    for _ in 0..300 {
        let entries = [path_of(&parts), path_of(&parts), path_of(&parts)];
        let mut reference = globset::GlobSetBuilder::new();
        for mut entry in entries.iter().map(String::as_str) {
            // Here, unlike there, `DIR/**` matches `DIR` too.
            loop {
                // There, unlike here, a negated class matches `/`.
                let glob = entry.replace("[!a]", "[!a/]");
                reference
                    .add(globset::GlobBuilder::new(&glob).literal_separator(true).build().unwrap());
                let Some(directory) = entry.strip_suffix("/**") else { break };
                entry = directory;
            }
        }
        let reference = reference.build().unwrap();
        let globs = Globs::allowing(entries.iter().map(String::as_str));
        for _ in 0..30 {
            let path = path_of(&["a", "b", "ab", "bb", "aab", ".a"]);
            let is_match = globs.at(path.as_ref()).matched().is_some();
            assert_eq!(is_match, reference.is_match(&path), "{entries:?} on {path}");
            for above in Path::new(&path).ancestors().skip(1) {
                let impossible = if is_match { Below::Nothing } else { Below::Everything };
                assert_ne!(globs.at(above).below(), impossible, "{entries:?} on {path}");
            }
            matches += usize::from(is_match);
        }
    }
    assert!(matches > 1000, "only {matches} paths matched");
}

#[test]
fn many_stars_do_not_make_a_match_explode() {
    let glob = format!("{}{}b", "**/*a/".repeat(20), "*a".repeat(60));
    let path = vec!["a".repeat(100); 40].join("/");
    assert_eq!(Globs::allowing([glob.as_str()]).at(path.as_ref()).matched(), None);
}
