//! Pruning from the command line, and what the released version stored.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod commands;
mod released;

use ambitgate::{Engine, Home};
use ambitgate_testkit::{Outcome, TestHome};
use serde_json::Value;

/// A home, and the store that its commands use.
struct Site {
    home: TestHome,
    store: Option<String>,
}

impl Site {
    fn new() -> Self {
        Self { home: TestHome::new(env!("CARGO_BIN_EXE_ambitgate")), store: None }
    }

    fn engine(&self) -> Engine {
        let home = Home::locate(Some(&self.home.home())).unwrap();
        Engine::open_store(home, self.store.as_deref()).unwrap()
    }

    fn run(&self, line: &str) -> Outcome {
        let mut command = self.home.command(&line.split(' ').collect::<Vec<_>>());
        Outcome::of(command.envs(self.store.iter().map(|store| ("AMBITGATE_STORE", store))))
    }

    #[track_caller]
    fn json(&self, status: i32, line: &str) -> Value {
        self.run(&format!("--json {line}")).exits(status).json()
    }

    #[track_caller]
    fn printed(&self, line: &str) -> String {
        self.run(line).exits(0).stdout.trim().into()
    }

    /// The id of the record that a command made.
    #[track_caller]
    fn evidence(&self, line: &str) -> String {
        self.json(0, line)["evidence"]["id"].as_str().unwrap().into()
    }

    /// Archives and prunes all that there is.
    #[track_caller]
    fn prune_all(&self) -> Value {
        self.run("journal archive archive").exits(0);
        self.json(0, PRUNE)
    }

    #[track_caller]
    fn assert_sound(&self) {
        for reach in ["", " --archive archive"] {
            self.run(&format!("journal verify{reach}")).exits(0);
            self.run(&format!("journal replay --key docs.pub{reach}")).says(" 0 mismatched");
        }
    }
}

const PRUNE: &str = "journal prune --before 2999-01-01 --archive archive";
