//! Appending. Concurrent callers share a commit, which one of them makes on its own thread.

mod commit;
mod keys;
mod queue;
mod tx;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use parking_lot::Mutex;

use self::commit::Tip;
use self::keys::Keys;
use self::queue::Queue;
pub use self::tx::Tx;
use crate::blobs::KnownBlobs;
use crate::clock::Clock;
use crate::{Error, Kinds, LogKey, Result, Store};

/// What a commit works on.
#[derive(Clone, Copy)]
pub(crate) struct Log<'a> {
    pub store: &'a dyn Store,
    pub kinds: &'a Kinds,
    pub clock: &'a Clock,
    pub known_blobs: &'a KnownBlobs,
}

/// One caller's part of a commit. It returns whether to keep its changes.
type Work = Box<dyn FnOnce(&mut Tx<'_>) -> bool + Send>;

/// What a journal with a key has beyond one without.
pub(crate) struct Writer {
    pub keys: Keys,
    queue: Queue<Work>,
    tip: Mutex<Tip>,
}

impl Writer {
    pub fn new(key: LogKey) -> Self {
        Self { keys: Keys::new(key), queue: Queue::default(), tip: Mutex::default() }
    }

    /// Runs `f` in a commit: one of its own if it `is_urgent`, and else the next shared one.
    pub fn submit<T, E>(
        &self,
        log: Log,
        is_urgent: bool,
        f: impl FnOnce(&mut Tx<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let slot = Arc::new(Mutex::new(None));
        let answer = Arc::clone(&slot);
        let work: Work = Box::new(move |tx| {
            let result = panic::catch_unwind(AssertUnwindSafe(|| f(tx)));
            let keep = matches!(result, Ok(Ok(_)));
            *answer.lock() = Some(result);
            keep
        });
        if is_urgent {
            self.refuse_reentry()?;
            let mut alone = vec![work];
            self.commit(log, true, &mut || std::mem::take(&mut alone))?;
        } else {
            // Even a failure of `f` waits for the commit: it may rest on a neighbour's changes.
            self.queue.submit(work, |take| self.commit(log, false, take))?;
        }
        match slot.lock().take().ok_or_else(queue::abandoned)? {
            Ok(result) => result,
            Err(payload) => panic::resume_unwind(payload),
        }
    }

    /// Fails inside a `Journal::write`, where waiting for the write lock would never end.
    pub fn refuse_reentry(&self) -> Result<()> {
        self.queue.refuse_reentry()
    }
}
