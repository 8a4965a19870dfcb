//! Agents let a call through when its hook crashes or runs out of time, so neither may happen.

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ambitgate::{Error, Result};

/// When the hook gives up on a decision, which is before the agent gives up on the hook.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(20);
/// The same, with all the time that it waits for a person.
pub(crate) const APPROVAL_TIMEOUT: Duration = Duration::from_secs(3600);
/// The shell parser recurses, and an overflow could not be caught. Untouched pages cost nothing.
const STACK: usize = 256 << 20;

/// Runs `work` on a stack that the limits on nesting are set for, and makes a panic an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(|| stacker::grow(STACK, work)))
        .unwrap_or_else(|_| Err(failed("the check stopped on an internal error")))
}

/// Ends a hook that takes too long. The work stays on the caller's thread, since handing it over
/// and back would slow every call.
pub struct Watchdog {
    started: Instant,
    is_waiting: Arc<AtomicBool>,
}

impl Watchdog {
    /// Calls `give_up` on another thread if this process still runs when its time is up.
    pub fn start(give_up: impl FnOnce(Error) + Send + 'static) -> Result<Self> {
        let (started, is_waiting) = (Instant::now(), Arc::new(AtomicBool::new(false)));
        let was_waiting = is_waiting.clone();
        let watch = move || {
            thread::sleep(TIMEOUT);
            while was_waiting.swap(false, Ordering::Relaxed) && started.elapsed() < APPROVAL_TIMEOUT
            {
                thread::sleep(TIMEOUT);
            }
            give_up(failed(format!("no decision within {TIMEOUT:?}")));
        };
        thread::Builder::new().spawn(watch).map_err(failed)?;
        Ok(Self { started, is_waiting })
    }

    /// Notes that the hook waits for a person, and says whether there is time to go on with that.
    pub fn keep_waiting(&self) -> bool {
        self.is_waiting.store(true, Ordering::Relaxed);
        self.started.elapsed() + TIMEOUT < APPROVAL_TIMEOUT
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
