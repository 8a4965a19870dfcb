//! `serve` as a process, and the command line as its client.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod command;
mod replicas;
mod retention;
mod telemetry;

use std::fs::{self, File};
use std::io::{BufRead as _, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use ambitgate_testkit::http::Connection;
use ambitgate_testkit::release::{FRESH, Signer, candidate, manifest};
use ambitgate_testkit::{Outcome, TestHome};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

/// A home, the store that its commands use, and signed releases in folders `r1` and `r2`.
struct Site {
    home: TestHome,
    store: Option<String>,
}

impl Site {
    fn new(store: Option<String>) -> Self {
        let home = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
        let signer = Signer::new(home.path("docs.pub"));
        for id in ["r1", "r2"] {
            signer.publish(&home.path(id), manifest(id, &[("leave.md", FRESH)]).to_string());
        }
        home.write("request.json", request().to_string());
        Self { home, store }
    }

    /// With `r1` active.
    fn activated(store: Option<String>) -> Self {
        let site = Self::new(store);
        site.run("release activate r1 --key docs.pub").exits(0);
        site
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.home.command(&line.split(' ').collect::<Vec<_>>());
        command.envs(self.store.iter().map(|store| ("AMBITGATE_STORE", store)));
        command
    }

    fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    fn token(&self, role: &str) -> String {
        self.run(&format!("token create --role {role}")).exits(0).stdout.trim().into()
    }

    fn serve(&self) -> Serving {
        self.start(&mut self.command("serve --listen 127.0.0.1:0"))
    }

    fn start(&self, command: &mut Command) -> Serving {
        let log = self.home.root().join(format!("{}.log", fastrand::u64(..)));
        command.stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut serving = Serving { process: command.spawn().unwrap(), url: String::new(), log };
        let mut line = String::new();
        BufReader::new(serving.process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let url = line.trim().strip_prefix("listening on ");
        serving.url = url.unwrap_or_else(|| unreachable!("{}", serving.log())).into();
        serving
    }
}

/// A server, which is killed when dropped.
struct Serving {
    process: Child,
    url: String,
    log: PathBuf,
}

impl Serving {
    fn connect(&self) -> Connection {
        Connection::open(&self.url)
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    fn terminate(&self) {
        kill_process(self.pid(), Signal::TERM).unwrap();
    }

    #[track_caller]
    fn ends_well(&mut self) {
        assert!(self.process.wait().unwrap().success(), "{}", self.log());
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Passes under `r1`.
fn request() -> Value {
    json!({"request_id": "q", "candidates": [candidate("r1", "leave.md")]})
}
