//! Surviving `fork`.
//!
//! A child inherits SQLite's notes of which file locks the process holds, but not the locks. Even
//! its new connections would trust those notes and could corrupt the database. So no connection
//! may be open at the moment of the fork.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::Connection;

/// The number of [`Busy`] values, or `PAUSED`. An atomic stays valid in a child; a lock may not.
static BUSY: AtomicUsize = AtomicUsize::new(0);
const PAUSED: usize = usize::MAX;
static PAUSE_WANTED: AtomicBool = AtomicBool::new(false);
/// Locked only while busy or paused, so never by a thread that a fork leaves behind.
static POOLS: Mutex<Vec<Weak<Idle>>> = Mutex::new(Vec::new());

const POLL: Duration = Duration::from_micros(500);
/// How long new work gives way to a pause. Not for ever, as work under way may depend on it.
const POLLS_TO_GIVE_WAY: usize = 200;

/// While this lives, the process has no SQLite connection open, and may fork.
///
/// Begin one before the fork, and drop it afterwards in both processes. The parent's journals
/// carry on. The child opens its own and must [`forget`](std::mem::forget) those it inherited,
/// whose queues may wait for threads that it does not have.
#[must_use]
pub struct ForkPause(());

impl ForkPause {
    /// Waits for reads and writes under way, and closes every connection.
    pub fn begin() -> Self {
        while BUSY.compare_exchange(0, PAUSED, SeqCst, SeqCst).is_err() {
            PAUSE_WANTED.store(true, SeqCst);
            thread::sleep(POLL);
        }
        POOLS.lock().iter().filter_map(Weak::upgrade).for_each(|idle| idle.lock().clear());
        Self(())
    }
}

impl Drop for ForkPause {
    fn drop(&mut self) {
        PAUSE_WANTED.store(false, SeqCst);
        BUSY.store(0, SeqCst);
    }
}

/// Connections that are open but not in use. Touch them only while [`Busy`].
pub(super) type Idle = Mutex<VecDeque<Connection>>;

/// An empty pool, which every pause will empty again.
pub(super) fn new_pool() -> Arc<Idle> {
    let (_busy, idle) = (Busy::enter(), Arc::default());
    let mut pools = POOLS.lock();
    pools.retain(|pool| pool.strong_count() > 0);
    pools.push(Arc::downgrade(&idle));
    idle
}

/// Held for as long as a thread uses SQLite.
pub(super) struct Busy(());

impl Busy {
    pub fn enter() -> Self {
        for polls in 0.. {
            let give_way = polls < POLLS_TO_GIVE_WAY && PAUSE_WANTED.load(SeqCst);
            // `PAUSED` cannot be incremented.
            if !give_way && BUSY.fetch_update(SeqCst, SeqCst, |busy| busy.checked_add(1)).is_ok() {
                break;
            }
            thread::sleep(POLL);
        }
        Self(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, SeqCst);
    }
}
