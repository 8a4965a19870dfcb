//! Agents let a call through when its hook crashes or runs out of time, so neither may happen.

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use ambitgate::{Error, Result};
use ambitgate_sandbox::ExitTimer;
use serde_json::Value;

/// When the hook gives up on a decision, which is before the agent gives up on the hook.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(20);
/// The same, with all the time that it waits for a person.
pub(crate) const APPROVAL_TIMEOUT: Duration = Duration::from_secs(3600);
/// The shell parser recurses, and an overflow could not be caught. Untouched pages cost nothing.
const STACK: usize = 256 << 20;
/// No text of this length nests deeply enough to need that stack.
pub(crate) const MAX_SHALLOW_LEN: usize = 200;

/// Makes a panic in `work` an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(failed("the check stopped on an internal error")))
}

/// Runs `read` on a stack that is deep enough for `input`. Most calls are spared the cost of one.
pub(crate) fn with_stack_for<T>(input: &Value, read: impl FnOnce() -> T) -> T {
    let is_shallow = |member: &Value| match member {
        Value::String(text) => text.len() <= MAX_SHALLOW_LEN,
        other => !other.is_array() && !other.is_object(),
    };
    match input.as_object().is_some_and(|members| members.values().all(is_shallow)) {
        true => read(),
        false => stacker::grow(STACK, read),
    }
}

/// Ends a hook that takes too long, with the status that blocks its call.
pub struct Watchdog {
    started: Instant,
    timer: ExitTimer,
}

impl Watchdog {
    /// `worded` gives what the hook says as it ends.
    pub fn start(worded: impl FnOnce(Error) -> String) -> Result<Self> {
        let words = worded(failed(format!("no decision within {TIMEOUT:?}")));
        Ok(Self {
            started: Instant::now(),
            timer: ExitTimer::start(TIMEOUT, words).map_err(failed)?,
        })
    }

    /// Notes that the hook waits for a person, and says whether there is time to go on with that.
    pub fn keep_waiting(&self) -> bool {
        self.timer.restart(TIMEOUT).is_ok() && self.started.elapsed() + TIMEOUT < APPROVAL_TIMEOUT
    }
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
