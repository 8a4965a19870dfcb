//! Waiting for something that another thread or process does.

use std::thread;
use std::time::{Duration, Instant};

/// Polls until `found` gives a value. The deadline is generous, for machines under load.
#[track_caller]
pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
