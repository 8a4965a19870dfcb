//! `release keygen`, `build`, `sign`, `diff` and `expiring`, as a user runs them.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod build;
mod keys;
mod owners;
mod reports;

use ambitgate_testkit::{Outcome, TestHome};
use serde_json::Value;

const BUILD: &str = "release build docs --out out --owner docs --max-age 180d";

/// A home with a corpus in `docs`: `a.md`, which was reviewed today.
fn home() -> TestHome {
    let home = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
    home.write("docs/a.md", format!("---\nlast_reviewed: {}\n---\n", today()));
    home
}

fn today() -> String {
    ambitgate::now().to_utc().date().to_string()
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

fn run(home: &TestHome, line: &str) -> Outcome {
    home.run(&words(line))
}

#[track_caller]
fn json(home: &TestHome, status: i32, line: &str) -> Value {
    home.json(status, &words(line))
}

fn read(home: &TestHome, name: &str) -> Vec<u8> {
    std::fs::read(home.path(name)).unwrap()
}
