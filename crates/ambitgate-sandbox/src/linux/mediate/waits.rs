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
    is_ended: bool,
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
        let waiter = Waiter { caller, worker, was_signalled: false, is_ended: false };
        self.waiters.lock().insert(caller.call, waiter);
        let is_ended = || self.waiters.lock().get(&caller.call).is_some_and(|it| it.is_ended);
        let mut outcome = Err(RESTART);
        while listener.is_waiting(caller.call) && !is_ended() {
            match sys::interruptibly(&open) {
                Err(Errno::INTR) => continue,
                opened => outcome = opened,
            }
            break;
        }
        self.waiters.lock().remove(&caller.call);
        outcome
    }

    /// Returns when no dead caller counts as a FIFO's reader or writer any more.
    pub fn release_dead(&self, listener: &Listener) {
        loop {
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
                waiter.is_ended |= !listener.is_waiting(waiter.caller.call) || waiter.has_signal();
                if waiter.is_ended {
                    sys::interrupt(waiter.worker);
                }
            }
            *next = Some(now + INTERVAL * waiters.len().div_ceil(BATCH) as u32);
        }
        next.map(|next| next - now)
    }
}

impl Waiter {
    /// A process's signal goes to its first thread if that takes it, but another may be about to.
    fn has_signal(&mut self) -> bool {
        match self.caller.pending_signals() {
            Pending::ForThread => true,
            Pending::ForProcess => std::mem::replace(&mut self.was_signalled, true),
            Pending::None => {
                self.was_signalled = false;
                false
            }
        }
    }
}
