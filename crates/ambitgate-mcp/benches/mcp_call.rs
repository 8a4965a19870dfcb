//! Times a tool call with and without the gateway, and one durable append, taking turns.
//!
//! `mcp_call FOLDER GATEWAY...` prints the median seconds of each. `GATEWAY` is a command that ends
//! in `--`, and `FOLDER` is on the disk of its home. The server is this program, which answers at once.

#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::io::{self, BufRead as _, BufReader, Write as _};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use ambitgate_journal::{Event, Journal, Kinds, LogKey, SqliteStore};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const ROUNDS: usize = 3000;
const SERVE: &str = "serve";

fn main() {
    let args: Vec<_> = std::env::args().collect();
    let [this, folder, gateway, options @ ..] = &args[..] else {
        if args.last().is_some_and(|last| last == SERVE) {
            serve();
        }
        return;
    };
    let store = SqliteStore::open(&Path::new(folder).join("appends.db")).unwrap();
    let kinds = Kinds::default().with::<Note>();
    let journal = Journal::new(store, Some(LogKey::generate().unwrap()), kinds).unwrap();
    let mut direct = Peer::start(Command::new(this).arg(SERVE));
    let mut gated = Peer::start(Command::new(gateway).args(options).args([this, SERVE]));

    let mut times = [const { Vec::new() }; 3];
    for id in 0..ROUNDS {
        let arguments = json!({"path": format!("docs/page-{id}.md"), "head": 40});
        let params = json!({"name": "read", "arguments": arguments});
        let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        let line = format!("{call}\n");
        times[0].push(seconds(|| direct.call(&line)));
        times[1].push(seconds(|| gated.call(&line)));
        times[2].push(seconds(|| _ = journal.write(move |tx| tx.append(&Note { id })).unwrap()));
    }
    let [direct, gated, append] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    println!("{}", json!({"direct": direct, "gated": gated, "append": append, "calls": ROUNDS}));
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn serve() {
    let result = json!({"content": [{"type": "text", "text": "served ".repeat(50)}]});
    for line in io::stdin().lines() {
        let request: Value = line.unwrap().parse().unwrap();
        let answer =
            format!("{}\n", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
        io::stdout().write_all(answer.as_bytes()).unwrap();
    }
}

/// The smallest record: it changes no table.
#[derive(Serialize, Deserialize)]
struct Note {
    id: usize,
}

impl Event for Note {
    const KIND: &'static str = "note";
}

struct Peer {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Peer {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn call(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        let mut answer = String::new();
        self.output.read_line(&mut answer).unwrap();
        assert!(answer.contains("served"), "{answer}");
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its input first.
        self.child.wait().unwrap();
    }
}
