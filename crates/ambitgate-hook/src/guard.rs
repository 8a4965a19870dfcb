//! Claude Code lets a call through when its hook crashes or runs out of time, so neither may happen.

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::thread;
use std::time::Duration;

use ambitgate::{Error, Result};

/// When the hook gives up, which is before Claude Code gives up on it.
pub const DEADLINE: Duration = Duration::from_secs(20);
/// The shell parser recurses, and an overflow could not be caught. Untouched pages cost nothing.
const STACK: usize = 256 << 20;

/// Runs `work` on a stack that the limits on nesting are set for, and makes a panic an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(|| stacker::grow(STACK, work)))
        .unwrap_or_else(|_| Err(failed("the check stopped on an internal error")))
}

/// Calls `give_up` on another thread if this process still runs after `deadline`.
///
/// The work stays on the caller's thread, since handing it over and back would slow every call.
pub fn watch(deadline: Duration, give_up: impl FnOnce(Error) + Send + 'static) -> Result<()> {
    let wait = move || {
        thread::sleep(deadline);
        give_up(failed(format!("no decision within {deadline:?}")));
    };
    thread::Builder::new().spawn(wait).map(drop).map_err(failed)
}

fn failed(why: impl Display) -> Error {
    Error::unavailable("hook_failed", why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_an_error() {
        let panicked = guarded::<()>(|| unreachable!("on purpose"));
        assert!(panicked.unwrap_err().reason.contains("internal error"));
    }
}
