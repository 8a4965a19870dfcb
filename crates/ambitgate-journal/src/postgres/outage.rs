//! How long the server has been out of reach, and so whether a call waits for it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// For how long calls wait after the server is lost, as in a restart. Then they fail at once.
pub const HOLD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Outage(Mutex<State>);

#[derive(Default)]
struct State {
    /// The server has answered once. Before that, a failure is more likely a wrong address.
    is_known: bool,
    /// The first failure since the last success.
    began: Option<Instant>,
    last_failure: Option<Instant>,
}

impl Outage {
    pub fn server_exists(&self) {
        self.0.lock().is_known = true;
    }

    pub fn note_success(&self) {
        let mut state = self.0.lock();
        (state.is_known, state.began) = (true, None);
    }

    pub fn note_failure(&self) {
        let (mut state, now) = (self.0.lock(), Instant::now());
        if state.is_known {
            // If nobody has looked for a while, the server may have been back in between.
            let goes_on = state.last_failure.is_some_and(|last| now - last < HOLD);
            state.began = state.began.filter(|_| goes_on).or(Some(now));
            state.last_failure = Some(now);
        }
    }

    pub fn is_worth_waiting(&self) -> bool {
        let state = self.0.lock();
        state.is_known && state.began.is_none_or(|began| began.elapsed() < HOLD)
    }

    pub fn last_failure(&self) -> Option<Instant> {
        self.0.lock().last_failure
    }
}
