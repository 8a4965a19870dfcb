//! Checking tokens on every call, at less than one query a call.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ambitgate::api::Caller;
use ambitgate::{Digest, Result};
use parking_lot::Mutex;

/// Concurrent calls with one token share a lookup. This is no cache: a call takes only the result
/// of a lookup that began after it asked, so it sees every revocation that its own would.
#[derive(Default)]
pub(super) struct Lookups {
    /// Only tokens that are being checked now.
    pending: Mutex<HashMap<Digest, Arc<Lookup>>>,
}

#[derive(Default)]
struct Lookup {
    begun: AtomicU64,
    /// With its number.
    latest: Mutex<Option<(u64, Result<Caller>)>>,
}

impl Lookups {
    pub fn share(&self, token: Digest, look_up: impl FnOnce() -> Result<Caller>) -> Result<Caller> {
        let lookup = self.pending.lock().entry(token).or_default().clone();
        let too_early = lookup.begun.load(Ordering::SeqCst);
        let caller = match &mut *lookup.latest.lock() {
            Some((number, caller)) if *number > too_early => caller.clone(),
            latest => {
                let number = lookup.begun.fetch_add(1, Ordering::SeqCst) + 1;
                latest.insert((number, look_up())).1.clone()
            }
        };
        let mut pending = self.pending.lock();
        drop(lookup);
        if pending.get(&token).is_some_and(|lookup| Arc::strong_count(lookup) == 1) {
            pending.remove(&token);
        }
        caller
    }
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_shared_result_is_never_older_than_the_question() {
        let (lookups, version) = (Lookups::default(), AtomicU64::new(0));
        let look_up = || {
            let lease_id = version.load(Ordering::SeqCst).to_string();
            thread::sleep(Duration::from_micros(200));
            Ok(Caller::Holder { lease_id })
        };
        let change_and_ask = || {
            let written = version.fetch_add(1, Ordering::SeqCst) + 1;
            let seen = lookups.share(Digest::of("token"), look_up).unwrap().to_string();
            assert!(seen["lease:".len()..].parse::<u64>().unwrap() >= written);
        };
        thread::scope(|scope| {
            (0..8).for_each(|_| _ = scope.spawn(|| (0..50).for_each(|_| change_and_ask())));
        });
        assert!(lookups.pending.lock().is_empty());
    }
}
