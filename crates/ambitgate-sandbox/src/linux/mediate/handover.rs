//! Hands a caller its new descriptor without waking another CPU.
//!
//! The kernel lets a trapped call and its answer take turns on one CPU, but wakes the caller
//! wherever it likes to receive a descriptor, and init again afterwards. Those two wake-ups cost
//! more than all the rest of an `open`, so both threads are held to this CPU for that moment.

use std::os::fd::BorrowedFd;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::caller::Caller;
use crate::linux::sys::Listener;

/// Ends the caller's `open` with a copy of `file`.
pub fn hand_over(listener: &Listener, caller: Caller, file: BorrowedFd, close_on_exec: bool) {
    let here = sched_getcpu();
    let held =
        [None, Pid::from_raw(caller.thread.cast_signed())].map(|thread| Held::to(here, thread));
    let number = listener.give(caller.call, file, close_on_exec);
    // The caller is still waiting, so it never sees the change, nor passes it to a child.
    drop(held);
    listener.answer(caller.call, number);
}

/// A thread that is kept on one CPU until this is dropped.
struct Held {
    thread: Option<Pid>,
    before: CpuSet,
}

impl Held {
    /// Failing here costs only speed.
    fn to(cpu: usize, thread: Option<Pid>) -> Option<Self> {
        let before = sched_getaffinity(thread).ok()?;
        if cpu >= CpuSet::MAX_CPU || !before.is_set(cpu) {
            return None;
        }
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(thread, &only).ok().map(|()| Self { thread, before })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = sched_setaffinity(self.thread, &self.before);
    }
}
