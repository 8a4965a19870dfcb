//! Calls that share one thread, since waking a thread for each costs more than deciding it.

use std::collections::HashMap;
use std::hash::Hash;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use parking_lot::Mutex;

/// For each key that a thread is working on, the calls that came since it began its batch.
pub(super) struct Batches<K, T>(Arc<Mutex<HashMap<K, Vec<T>>>>);

impl<K, T> Default for Batches<K, T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Hash + Eq + Clone + Send + 'static, T: Send + 'static> Batches<K, T> {
    /// Puts `call` in the next batch of its key, which `run` begins only after this. No call waits
    /// for others to come, and no key for another.
    pub fn add(&self, key: K, call: T, run: fn(Vec<T>)) {
        let mut waiting = self.0.lock();
        if let Some(batch) = waiting.get_mut(&key) {
            return batch.push(call);
        }
        waiting.insert(key.clone(), vec![call]);
        drop(waiting);
        let batches = Self(self.0.clone());
        tokio::task::spawn_blocking(move || {
            while let Some(batch) = batches.take(&key) {
                // A panic drops its own calls, and must not strand those that wait behind them.
                let _ = panic::catch_unwind(AssertUnwindSafe(|| run(batch)));
            }
        });
    }

    fn take(&self, key: &K) -> Option<Vec<T>> {
        let mut waiting = self.0.lock();
        let batch = waiting.get_mut(key).map(mem::take).filter(|batch| !batch.is_empty());
        if batch.is_none() {
            waiting.remove(key);
        }
        batch
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, Sender, channel};

    use super::*;

    /// Tells the size of its batch, and then waits to hear whether to panic.
    type Probe = (Sender<usize>, Receiver<bool>);

    fn run(batch: Vec<Probe>) {
        batch.iter().for_each(|(size, _)| size.send(batch.len()).unwrap());
        assert!(!batch[0].1.recv().unwrap_or(false), "on purpose");
    }

    #[tokio::test]
    async fn calls_wait_only_behind_their_own_key_and_outlive_a_panic_there() {
        let batches = Batches::default();
        let add = |key| {
            let ((size, told), (finish, finishes)) = (channel(), channel());
            batches.add(key, (size, finishes), run);
            (told, finish)
        };
        let (first, fail) = add("slow");
        assert_eq!(first.recv(), Ok(1));
        let behind = [add("slow").0, add("slow").0];
        assert_eq!(add("other").0.recv(), Ok(1));
        assert!(behind[0].try_recv().is_err());
        fail.send(true).unwrap();
        assert_eq!(behind.map(|told| told.recv()), [Ok(2), Ok(2)]);
    }
}
