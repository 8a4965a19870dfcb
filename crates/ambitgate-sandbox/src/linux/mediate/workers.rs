//! The threads that receive trapped calls. Whatever one of them waits for, another is receiving.
//!
//! The kernel wakes every receiver for each call, so no more of them listen than are of use.
//! None ever ends, which is what lets [`hide_init`](super::locate) tell them from the command's.

use std::num::NonZero;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::{Errno, Result};

use super::caller::{self, Tracee};
use super::{Mediator, Reply};
use crate::linux::sys::{self, Notification};

/// Calls that may wait at once for another process, such as the opening of a FIFO.
const MAX_WAITING: usize = 2048;
/// The rest are for calls that the kernel holds up, as on a hung mount.
const MAX_THREADS: usize = 2 * MAX_WAITING;
/// If no call is received for this long and no thread is free, all are taken to be stuck.
const STALL: Duration = Duration::from_millis(4);
/// After this many calls in a row from one thread that read no file, one receiver is enough.
const SOLO_CALLS: u32 = 64;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

#[derive(Debug)]
pub struct Workers {
    /// Those that wait for a call, or are on their way to.
    receiving: AtomicUsize,
    /// Those that are neither resting nor in a call that is known to wait.
    awake: AtomicUsize,
    waiting: AtomicUsize,
    calls: AtomicU64,
    last_caller: AtomicU32,
    calls_in_a_row: AtomicU32,
    spare: Mutex<Spare>,
    summons: Condvar,
    /// Whether init's main thread is looking out for a stall. If not, the next call rings `bell`.
    is_watched: AtomicBool,
    bell: OwnedFd,
    /// When it last looked, and how many calls there had been.
    looked: Mutex<(Instant, u64)>,
    is_paused: AtomicBool,
}

#[derive(Debug, Default)]
struct Spare {
    threads: usize,
    resting: usize,
}

impl Workers {
    pub fn new() -> Result<Self> {
        Ok(Self {
            receiving: 0.into(),
            awake: 0.into(),
            waiting: 0.into(),
            calls: 0.into(),
            last_caller: 0.into(),
            calls_in_a_row: SOLO_CALLS.into(),
            spare: Mutex::default(),
            summons: Condvar::new(),
            is_watched: true.into(),
            bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            looked: Mutex::new((Instant::now(), 0)),
            is_paused: false.into(),
        })
    }

    /// Readable when [`Mediator::watch`] is due.
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub(super) fn ring(&self) {
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    /// No call is answered while this is set.
    pub fn pause(&self, is_paused: bool) {
        self.is_paused.store(is_paused, Relaxed);
    }

    /// Handing a file over takes two wake-ups. A search's next call need not wait for the second.
    pub(super) fn note_read(&self) {
        self.calls_in_a_row.store(0, Relaxed);
    }

    /// Counts a call, and says whether a second receiver is of use.
    fn note(&self, call: &Notification) -> bool {
        self.calls.fetch_add(1, SeqCst);
        if !self.is_watched.load(SeqCst) && !self.is_watched.swap(true, SeqCst) {
            self.ring();
        }
        let last = self.last_caller.swap(call.thread, Relaxed);
        let in_a_row = match last == call.thread || last == 0 {
            true => self.calls_in_a_row.load(Relaxed).saturating_add(1),
            false => 0,
        };
        self.calls_in_a_row.store(in_a_row, Relaxed);
        in_a_row < SOLO_CALLS
    }

    /// Rests until it is summoned, if `enough` others are receiving. Then it counts as one.
    fn rest_or_receive(&self, enough: usize) {
        let join = |receiving| (receiving < enough).then_some(receiving + 1);
        if self.receiving.fetch_update(SeqCst, SeqCst, join).is_err() {
            self.awake.fetch_sub(1, Relaxed);
            let mut spare = self.spare.lock();
            spare.resting += 1;
            self.summons.wait(&mut spare);
        }
    }
}

impl<'a> Mediator<'a> {
    /// Sets one more thread to receiving. False if there can be none just now.
    pub fn add_worker<'s>(&'s self, scope: &'s Scope<'s, '_>) -> bool {
        let workers = &self.workers;
        let mut spare = workers.spare.lock();
        workers.receiving.fetch_add(1, SeqCst);
        if spare.resting > 0 {
            spare.resting -= 1;
            workers.summons.notify_one();
        } else {
            // A fault in one thread ends the sandbox.
            let work = move || match catch_unwind(AssertUnwindSafe(|| self.work(scope))) {
                Ok(()) => loop {
                    thread::park();
                },
                Err(_) => sys::exit(125),
            };
            let spawn = || thread::Builder::new().spawn_scoped(scope, work).ok();
            if spare.threads == MAX_THREADS || caller::with_new_thread(spawn).is_none() {
                workers.receiving.fetch_sub(1, SeqCst);
                return false;
            }
            spare.threads += 1;
        }
        workers.awake.fetch_add(1, Relaxed);
        true
    }

    /// Looks up what the first calls will need, while the command's start is being recorded.
    pub fn prepare(&self) {
        LazyLock::force(&self.has_remote_mounts);
        LazyLock::force(&CORES);
    }

    /// Adds a thread if all are stuck. Returns how soon to look again, unless all is quiet.
    pub(super) fn watch_workers<'s>(&'s self, scope: &'s Scope<'s, '_>) -> Option<Duration> {
        let workers = &self.workers;
        let (looked, calls) = &mut *workers.looked.lock();
        if let Some(left) = STALL.checked_sub(looked.elapsed()) {
            return Some(left);
        }
        workers.is_watched.store(false, SeqCst);
        let is_free = workers.receiving.load(SeqCst) > 0;
        let before = std::mem::replace(calls, workers.calls.load(SeqCst));
        *looked = Instant::now();
        if before == *calls {
            if is_free {
                return None;
            }
            self.add_worker(scope);
        }
        workers.is_watched.store(true, SeqCst);
        Some(STALL)
    }

    /// Returns when no process is left to make a call.
    fn work<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let workers = &self.workers;
        // A caller that has its file wakes this thread only to close a copy, which can wait.
        sys::never_preempt();
        loop {
            let call = match self.listener.receive() {
                Ok(call) => call,
                Err(_) if self.listener.is_deserted() => return,
                Err(_) => continue,
            };
            // It still counts as receiving, so further calls are left with the kernel.
            while workers.is_paused.load(Relaxed) || self.execs.is_busy() {
                thread::sleep(STALL);
            }
            let is_last = workers.receiving.fetch_sub(1, SeqCst) == 1;
            let wants_two = workers.note(&call);
            if is_last && wants_two && workers.awake.load(Relaxed) < *CORES {
                self.add_worker(scope);
            }
            let caller = Tracee { call: call.id, thread: call.thread };
            let outcome = match self.handle(caller, &call) {
                Ok(Reply::Wait(wait)) => self.stand_by(scope, wait),
                Ok(Reply::Open(open)) => {
                    self.stand_by(scope, || self.waits.open(&self.listener, caller, open))
                }
                outcome => outcome,
            };
            self.reply(caller, outcome);
            workers.rest_or_receive(if wants_two { 2 } else { 1 });
        }
    }

    /// Finishes a call that waits for another process. All checks come before this.
    fn stand_by<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        wait: impl FnOnce() -> Result<Reply>,
    ) -> Result<Reply> {
        let workers = &self.workers;
        let join = |waiting| (waiting < MAX_WAITING).then_some(waiting + 1);
        workers.waiting.fetch_update(Relaxed, Relaxed, join).map_err(|_| Errno::AGAIN)?;
        workers.awake.fetch_sub(1, Relaxed);
        if workers.receiving.load(SeqCst) == 0 {
            self.add_worker(scope);
        }
        let outcome = wait();
        workers.awake.fetch_add(1, Relaxed);
        workers.waiting.fetch_sub(1, Relaxed);
        outcome
    }
}
