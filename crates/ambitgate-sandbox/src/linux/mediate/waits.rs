//! Opens that wait, for a FIFO's other end or for a file lease to be given up.
//!
//! Outside, a signal ends such a wait. The kernel tells init of neither a signal nor a death, so
//! both are looked for.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::caller::{Pending, Tracee};
use crate::linux::sys::{self, Listener};

/// How often up to [`BATCH`] callers are looked at. More are looked at less often.
const INTERVAL: Duration = Duration::from_millis(10);
const BATCH: usize = 32;
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);
/// `ERESTARTSYS`: the kernel runs the handler, then repeats the call or fails it with `EINTR`.
const RESTART: Errno = Errno::from_raw_os_error(512);

#[derive(Debug, Default)]
pub struct Waits {
    waiters: Mutex<HashMap<u64, Waiter>>,
    next_look: Mutex<Option<Instant>>,
}

#[derive(Debug)]
struct Waiter {
    caller: Tracee,
    worker: Pid,
    /// Whether its process had a signal at the last look.
    was_signalled: bool,
    /// How its call fails, once the wait is to end.
    end: Option<Errno>,
}

impl Waits {
    /// Calls `open`, and gives it up if the caller dies or has a signal to handle.
    pub fn open<T>(
        &self,
        listener: &Listener,
        caller: Tracee,
        open: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let worker = rustix::thread::gettid();
        let waiter = Waiter { caller, worker, was_signalled: false, end: None };
        self.waiters.lock().insert(caller.call, waiter);
        let outcome = loop {
            if !listener.is_waiting(caller.call) {
                break Err(Errno::INTR);
            }
            if let Some(errno) = self.waiters.lock().get(&caller.call).and_then(|it| it.end) {
                break Err(errno);
            }
            match sys::interruptibly(&open) {
                Err(Errno::INTR) => {}
                opened => break opened,
            }
        };
        self.waiters.lock().remove(&caller.call);
        outcome
    }

    /// Returns when no dead caller counts as a FIFO's reader or writer any more.
    pub fn release_dead(&self, listener: &Listener) {
        // A thread that a hung mount holds cannot be interrupted.
        let started = Instant::now();
        while started.elapsed() < RELEASE_TIMEOUT {
            let waiters = self.waiters.lock();
            let dead = waiters.values().filter(|it| !listener.is_waiting(it.caller.call));
            if dead.map(|it| sys::interrupt(it.worker)).count() == 0 {
                return;
            }
            drop(waiters);
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Ends the waits that would have ended outside. Returns how soon to look again.
    pub fn watch(&self, listener: &Listener) -> Option<Duration> {
        let (mut waiters, mut next, now) =
            (self.waiters.lock(), self.next_look.lock(), Instant::now());
        if waiters.is_empty() {
            return None;
        }
        if next.is_none_or(|next| next <= now) {
            for waiter in waiters.values_mut() {
                waiter.end = waiter.end.or_else(|| waiter.end_by_signal());
                if waiter.end.is_some() || !listener.is_waiting(waiter.caller.call) {
                    sys::interrupt(waiter.worker);
                }
            }
            *next = Some(now + INTERVAL * waiters.len().div_ceil(BATCH) as u32);
        }
        next.map(|next| next - now)
    }
}

impl Waiter {
    /// Only a thread that is sure to handle a signal may be told to restart.
    fn end_by_signal(&mut self) -> Option<Errno> {
        let pending = self.caller.pending_signals();
        let is_shared = matches!(pending, Pending::ForProcess);
        let has_stayed = std::mem::replace(&mut self.was_signalled, is_shared) && is_shared;
        match pending {
            Pending::ForThread => Some(RESTART),
            _ => has_stayed.then_some(Errno::INTR),
        }
    }
}
