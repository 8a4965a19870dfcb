//! Our types and validator agree with RE2, with ECMA-262 and with Ajv about our schemas.

use std::collections::BTreeSet;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ambitgate_core::lease::{AllowPath, CommandName, DenyPath, HostPattern, Rule, Shape, ToolName};
use ambitgate_testkit::tool;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{examples, pointers};

fn ask<T: DeserializeOwned>(program: &Path, script: &str, args: &[PathBuf], job: &Value) -> T {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lease/engines").join(script);
    let mut command = Command::new(program);
    command.arg(script).args(args).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(job.to_string().as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Characters on which engines are known to differ, and those at the edges of our classes.
const ODD: &str = "\n\r\t\u{b} \0\u{85}\u{a0}\u{2028}\u{feff}٣３éßſ\u{212a}𝄞*.-_:/+~\\@`[{Aaz09";

/// Every length boundary, each odd character at each end and inside, and random mixtures.
fn names() -> Vec<String> {
    let label = |length: usize| "a".repeat(length);
    let mut names: Vec<_> = [0, 1, 2, 62, 63, 64, 65, 127, 128, 129].map(label).into();
    for length in 252..=254 {
        names.push(format!("{0}.{0}.{0}.{1}", label(63), label(length - 192)));
        names.push(format!("*.{0}.{0}.{0}.{1}", label(63), label(length - 194)));
    }
    let good = "* *.example.com 127.0.0.1 g++ mcp:a/b src/** a/../b .. C:/x 1.2 R12 issuer o/r \
                2027-01-01T00:00:00.000Z aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee http://localhost:1/";
    for name in good.split_whitespace().chain([&*label(64), &label(127)]) {
        names.push(name.into());
        for odd in ODD.chars() {
            names.push(format!("{name}{odd}"));
            for at in [0, name.len() / 2, name.len() - 1] {
                names.push(format!("{}{odd}{}", &name[..at], &name[at + 1..]));
            }
        }
    }
    let (mut random, alphabet) = (fastrand::Rng::with_seed(1), Vec::from_iter("ab1.-.-/*".chars()));
    let odd = Vec::from_iter(ODD.chars());
    for _ in 0..1500 {
        let (length, from) = (random.usize(1..8), if random.bool() { &alphabet } else { &odd });
        names.push((0..length).map(|_| random.choice(from).unwrap()).collect());
    }
    names
}

#[test]
fn re2_ecma_and_our_types_agree_on_generated_names() {
    let (Some(python), Some(node)) = (tool("re2/bin/python"), tool("node/bin/node")) else {
        return;
    };
    let mut patterns = BTreeSet::new();
    for schema in Shape::ALL.map(Shape::schema) {
        let places = pointers(&schema).into_iter().filter(|place| place.ends_with("/pattern"));
        patterns.extend(places.map(|at| schema.pointer(&at).unwrap().as_str().unwrap().to_owned()));
    }
    let (patterns, names) = (Vec::from_iter(patterns), names());
    let job = json!({"patterns": patterns, "texts": names});
    let by_re2: Vec<Vec<bool>> = ask(&python, "re2_search.py", &[], &job);
    let by_ecma: Vec<Vec<bool>> = ask(&node, "ecma_search.cjs", &[], &job);
    for (row, pattern) in patterns.iter().enumerate() {
        let regex = regex::Regex::new(pattern).unwrap();
        for (column, name) in names.iter().enumerate() {
            let answers = [by_re2[row][column], by_ecma[row][column]];
            assert_eq!(answers, [regex.is_match(name); 2], "{pattern} on {name:?}");
        }
    }

    // Each check that is written in code, against the engines' reading of its schema.
    let agrees = |schema: &Value, accepts: &dyn Fn(&str) -> bool| {
        let pattern = schema.get("not").unwrap_or(schema)["pattern"].as_str().unwrap();
        let found = &by_re2[patterns.iter().position(|it| it == pattern).unwrap()];
        let bound = |keyword, default| schema[keyword].as_u64().unwrap_or(default);
        let lengths = bound("minLength", 0)..=bound("maxLength", u64::MAX);
        for (name, found) in names.iter().zip(found) {
            let fits = lengths.contains(&(name.chars().count() as u64));
            let valid = fits && *found == schema.get("not").is_none();
            assert_eq!(accepts(name), valid, "{pattern} on {name:?}");
        }
        assert!(found.contains(&true) && found.contains(&false), "{pattern}");
    };
    agrees(&Rule::Host.schema(), &|name| name.parse::<HostPattern>().is_ok());
    agrees(&Rule::Command.schema(), &|name| name.parse::<CommandName>().is_ok());
    agrees(&Rule::Tool.schema(), &|name| name.parse::<ToolName>().is_ok());
    agrees(&Rule::AllowPath.schema(), &|name| name.parse::<AllowPath>().is_ok());
    agrees(&Rule::DenyPath.schema(), &|name| name.parse::<DenyPath>().is_ok());
    for member in ["schema_version", "lease_id", "signature"] {
        agrees(&Shape::Lease.schema()["properties"][member], &|name| {
            Shape::Lease.check(&json!({member: name})).iter().all(|finding| finding.path == "/")
        });
    }
}

/// `example` with one value replaced, one member removed or one added, at every place.
fn mutations(example: &Value, random: &mut fastrand::Rng) -> Vec<Value> {
    let words =
        "stdio http agent url refused revoked narrowed attached Authorization ../x a\u{a0}b/c";
    let others = json!([
        null,
        true,
        false,
        -1,
        0,
        1.5,
        5.0,
        17,
        601,
        9007199254740992_u64,
        "",
        [],
        [1],
        ["a"],
        {}
    ]);
    let others = others.as_array().unwrap().iter().cloned();
    let long = ["é".repeat(33), "x".repeat(501), format!("Bearer {}", "x".repeat(16))];
    let values: Vec<_> =
        others.chain(words.split(' ').map(Value::from)).chain(long.map(Value::from)).collect();
    let mut documents = vec![example.clone()];
    for place in pointers(example) {
        let mut mutate = |change: &dyn Fn(&mut Value)| {
            documents.push(example.clone());
            change(documents.last_mut().unwrap().pointer_mut(&place).unwrap());
        };
        for value in random.choose_multiple(&values, 5) {
            mutate(&|slot| *slot = value.clone());
        }
        if let Some(Value::Object(members)) = example.pointer(&place) {
            for key in members.keys() {
                mutate(&|object| drop(object.as_object_mut().unwrap().remove(key)));
            }
            for key in ["content", "authoriZation", "not known"] {
                mutate(&|object| object[key] = json!("x"));
            }
        }
    }
    documents
}

#[test]
fn ajv_and_our_validator_agree_on_mutated_documents() {
    let (Some(ajv), Some(node)) = (tool("ajv/node_modules/ajv"), tool("node/bin/node")) else {
        return;
    };
    let mut random = fastrand::Rng::with_seed(2);
    let cases = examples().map(|(shape, example)| (shape, mutations(&example, &mut random)));
    let jobs = cases.iter().map(|(shape, all)| json!({"schema": shape.schema(), "documents": all}));
    let answers: Vec<Vec<Vec<String>>> = ask(&node, "ajv_validate.cjs", &[ajv], &jobs.collect());
    for ((shape, documents), answers) in cases.iter().zip(answers) {
        let valid = answers.iter().filter(|paths| paths.is_empty()).count();
        assert!(valid > 20 && documents.len() - valid > 100, "{shape}: {valid} valid");
        for (document, theirs) in documents.iter().zip(answers) {
            let ours = shape.check(document);
            // Ajv also reports each branch of a union that did not fit.
            let is_shared = ours.iter().all(|finding| theirs.contains(&finding.path));
            assert!(
                ours.is_empty() == theirs.is_empty() && is_shared,
                "{ours:?} {theirs:?} {document}"
            );
        }
    }
}
