//! The gate and its evidence through the command line.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod decisions;
mod evidence;
mod settings;
mod uses;

use std::ops::Deref;

use ambitgate_testkit::TestHome;
use ambitgate_testkit::release::{FRESH, STALE, Signer, candidate, manifest};
use serde_json::{Value, json};

const TRUST: [&str; 4] = ["--manifest", "release/manifest.json", "--key", "key.pub"];

/// A home, a signed `release`, and the requests `pass.json` and `fail.json`.
struct Site {
    home: TestHome,
    signer: Signer,
}

impl Site {
    fn new() -> Self {
        let home = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
        let signer = Signer::new(home.path("key.pub"));
        let release = manifest("r1", &[("a.md", FRESH), ("old.md", STALE)]);
        signer.publish(&home.path("release"), release.to_string());
        home.write("pass.json", json!([candidate("r1", "a.md")]).to_string());
        home.write(
            "fail.json",
            json!([candidate("r1", "a.md"), candidate("r1", "old.md")]).to_string(),
        );
        Self { home, signer }
    }

    #[track_caller]
    fn gate(&self, status: i32, args: &[&str]) -> Value {
        self.json(status, &[&["gate"], args, &TRUST].concat())
    }

    /// The id of a new decision on `file`.
    #[track_caller]
    fn decided(&self, status: i32, file: &str) -> String {
        self.gate(status, &[file])["evidence"]["id"].as_str().unwrap().into()
    }
}

impl Deref for Site {
    type Target = TestHome;

    fn deref(&self) -> &TestHome {
        &self.home
    }
}
