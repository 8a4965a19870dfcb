//! Group commit without a background thread.
//!
//! A caller who finds no commit under way leads one, for itself and all who are waiting by the
//! time it has the lock. It then passes the lead to the first who came too late.

use std::mem;
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread, ThreadId};

use parking_lot::Mutex;

use crate::{Error, Result};

pub(super) struct Queue<W>(Mutex<Line<W>>);

struct Line<W> {
    leader: Option<ThreadId>,
    work: Vec<W>,
    /// The owners of `work`, other than the leader.
    waiters: Vec<Arc<Waiter>>,
}

struct Waiter {
    thread: Thread,
    signal: OnceLock<Signal>,
}

enum Signal {
    Lead,
    Done(Result<()>),
}

impl<W> Default for Queue<W> {
    fn default() -> Self {
        Self(Mutex::new(Line { leader: None, work: Vec::new(), waiters: Vec::new() }))
    }
}

impl<W> Queue<W> {
    /// Returns the outcome of the commit that took `work`. If this caller leads, that is
    /// `commit`, whose argument takes all the waiting work.
    pub fn submit(
        &self,
        work: W,
        commit: impl FnOnce(&mut dyn FnMut() -> Vec<W>) -> Result<()>,
    ) -> Result<()> {
        let thread = thread::current();
        let mut line = self.0.lock();
        line.refuse_reentry()?;
        line.work.push(work);
        if line.leader.is_none() {
            line.leader = Some(thread.id());
            drop(line);
        } else {
            let waiter = Arc::new(Waiter { thread, signal: OnceLock::new() });
            line.waiters.push(Arc::clone(&waiter));
            drop(line);
            if let Signal::Done(outcome) = waiter.wait() {
                return outcome.clone();
            }
        }
        let mut turn = Turn { queue: self, followers: None, outcome: None };
        let outcome = commit(&mut || turn.take());
        turn.outcome = Some(outcome.clone());
        outcome
    }

    pub fn refuse_reentry(&self) -> Result<()> {
        self.0.lock().refuse_reentry()
    }
}

impl<W> Line<W> {
    fn refuse_reentry(&self) -> Result<()> {
        if self.leader.is_some_and(|leader| leader == thread::current().id()) {
            return Err(Error::Invalid("a write cannot start inside another".into()));
        }
        Ok(())
    }
}

impl Waiter {
    fn wait(&self) -> &Signal {
        loop {
            match self.signal.get() {
                Some(signal) => return signal,
                None => thread::park(),
            }
        }
    }

    fn wake(&self, signal: Signal) {
        self.signal.get_or_init(|| signal);
        self.thread.unpark();
    }
}

/// A leader's turn. However it ends, its followers get an answer and the lead passes on.
struct Turn<'a, W> {
    queue: &'a Queue<W>,
    followers: Option<Vec<Arc<Waiter>>>,
    outcome: Option<Result<()>>,
}

impl<W> Turn<'_, W> {
    fn take(&mut self) -> Vec<W> {
        let mut line = self.queue.0.lock();
        self.followers.get_or_insert_default().append(&mut line.waiters);
        mem::take(&mut line.work)
    }
}

impl<W> Drop for Turn<'_, W> {
    fn drop(&mut self) {
        // A leader that never got the lock fails all who waited with it, so that an outage costs
        // each caller one timeout and not one for everybody ahead of it.
        let _refused = self.followers.is_none().then(|| self.take());
        let mut line = self.queue.0.lock();
        let next = (!line.waiters.is_empty()).then(|| line.waiters.remove(0));
        line.leader = next.as_ref().map(|next| next.thread.id());
        drop(line);
        if let Some(next) = next {
            next.wake(Signal::Lead);
        }
        let outcome = self.outcome.take().unwrap_or_else(|| Err(abandoned()));
        for follower in self.followers.iter().flatten() {
            follower.wake(Signal::Done(outcome.clone()));
        }
    }
}

pub(super) fn abandoned() -> Error {
    Error::Unavailable("the commit was abandoned".into())
}
