//! JSON Lines on standard error.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

use ambitgate::{Error, Result};
pub use tracing::level_filters::LevelFilter as LogLevel;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt as _;

/// Lines that may wait to be written. Beyond them lines are dropped, and counted: a reader that
/// stalls must not stall decisions, whose record is the journal.
const WAITING: usize = 4096;

/// The process's log. Dropping it writes out what is waiting.
pub struct Logs(Queue);

#[derive(Clone)]
struct Queue {
    lines: SyncSender<Message>,
    dropped: Arc<AtomicU64>,
}

enum Message {
    Line(Vec<u8>),
    /// Its receiver hears when it is dropped.
    Flush(#[expect(dead_code, reason = "held only to be dropped")] mpsc::Sender<()>),
}

impl Logs {
    pub fn start(level: LogLevel) -> Result<Self> {
        let (lines, waiting) = mpsc::sync_channel(WAITING);
        let queue = Queue { lines, dropped: Arc::default() };
        let dropped = queue.dropped.clone();
        let write = move || {
            for message in waiting {
                if let Message::Line(line) = message {
                    let _ = io::stderr().write_all(&line);
                }
                if let lines @ 1.. = dropped.swap(0, Ordering::Relaxed) {
                    tracing::warn!(lines, "the log could not keep up, and dropped lines");
                }
            }
        };
        let failed = |error: &dyn std::fmt::Display| Error::unavailable("serve_failed", error);
        thread::Builder::new().name("log".into()).spawn(write).map_err(|error| failed(&error))?;

        let writer = queue.clone();
        let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
        // Libraries may log what they were sent, so they are left out.
        let own = Targets::new().with_target("ambitgate", level);
        let subscriber = tracing_subscriber::registry()
            .with(own)
            .with(lines.with_writer(move || writer.clone()));
        tracing::subscriber::set_global_default(subscriber).map_err(|error| failed(&error))?;
        Ok(Self(queue))
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        let (flush, flushed) = mpsc::channel();
        if self.0.lines.try_send(Message::Flush(flush)).is_ok() {
            let _ = flushed.recv_timeout(Duration::from_secs(5));
        }
    }
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.lines.try_send(Message::Line(line.into())).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
