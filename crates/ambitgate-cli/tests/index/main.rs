//! `index audit`, `index sync` and `index filter`, on releases that `release build` made.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod export;
mod rollover;
mod upgrade;

use std::collections::BTreeMap;
use std::fs;

use ambitgate_testkit::{Outcome, TestHome};
use serde_json::Value;

/// A folder of documents, its key and its releases.
struct Corpus {
    home: TestHome,
    /// The text of each document, by source id.
    files: BTreeMap<String, String>,
}

impl Corpus {
    /// With the pages `0.md`, `1.md` and so on.
    fn new(pages: usize) -> Self {
        let home = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
        let mut corpus = Self { home, files: BTreeMap::new() };
        corpus.run("release keygen --out docs").exits(0);
        (0..pages).for_each(|page| corpus.write(page, "first"));
        corpus
    }

    fn write(&mut self, page: usize, edition: &str) {
        let lines = (0..4).map(|line| format!("page {page}, line {line}, {edition} edition\n"));
        let (source_id, text) = (format!("{page}.md"), String::from_iter(lines));
        self.home.write(&format!("docs/{source_id}"), &text);
        self.files.insert(source_id, text);
    }

    fn remove(&mut self, page: usize) {
        fs::remove_file(self.home.path(&format!("docs/{page}.md"))).unwrap();
        self.files.remove(&format!("{page}.md"));
    }

    /// Builds a release into `out`, which more flags may follow, and returns its edition.
    fn build(&self, out: &str) -> String {
        let defaults = "--owner docs --reviewed 2024-01-01 --max-age 500y";
        let built =
            self.json(0, &format!("release build docs --out {out} --key docs.key {defaults}"));
        built["manifest_sha256"].as_str().unwrap().into()
    }

    fn run(&self, command: &str) -> Outcome {
        self.home.run(&Vec::from_iter(command.split_whitespace()))
    }

    #[track_caller]
    fn json(&self, status: i32, command: &str) -> Value {
        self.run(&format!("--json {command}")).exits(status).json()
    }

    fn json_lines(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.home.path(name)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
