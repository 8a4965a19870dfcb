//! Keeps a flood of denials from filling the journal: past an allowance they are only counted.

use std::collections::HashSet;
use std::time::Instant;

use ambitgate::Result;
use ambitgate::lease::Action;
use parking_lot::Mutex;

const BURST: f64 = 200.0;
const EACH_SECOND: f64 = 20.0;
const MAX_REMEMBERED: usize = 1024;

/// One lease's allowance of denials that get a record each.
#[derive(Default)]
pub(super) struct Flood {
    state: Mutex<State>,
    /// Held while a count is being recorded.
    reporting: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// How much of the burst was used up at `at`.
    used: f64,
    at: Option<Instant>,
    recorded: HashSet<Action>,
    counted: u64,
}

impl Flood {
    /// Whether this denial gets its own record. If not, it has been counted.
    ///
    /// Repeats get only half of the burst, so that a retry loop cannot hide a new denial.
    pub fn itemises(&self, action: &Action) -> bool {
        let (mut state, now) = (self.state.lock(), Instant::now());
        (state.used, state.at) = (state.used_at(now), Some(now));
        if state.recorded.len() >= MAX_REMEMBERED {
            state.recorded.clear();
        }
        let allowance = if state.recorded.contains(action) { BURST / 2.0 } else { BURST };
        if state.used + 1.0 > allowance {
            state.counted += 1;
            return false;
        }
        state.used += 1.0;
        state.recorded.insert(action.clone());
        true
    }

    pub fn is_counting(&self) -> bool {
        self.state.lock().counted > 0
    }

    /// Whether forgetting this lease would lose no count and grant no new allowance.
    pub fn is_calm(&self) -> bool {
        let state = self.state.lock();
        state.counted == 0 && state.used_at(Instant::now()) == 0.0
    }

    /// Hands the count, if there is one, to `record`. It is kept until that succeeds.
    pub fn report(&self, record: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        let _one_at_a_time = self.reporting.lock();
        let counted = self.state.lock().counted;
        if counted > 0 {
            record(counted)?;
            self.state.lock().counted -= counted;
        }
        Ok(())
    }
}

impl State {
    fn used_at(&self, now: Instant) -> f64 {
        let rested = self.at.map_or(0.0, |at| now.duration_since(at).as_secs_f64());
        (self.used - rested * EACH_SECOND).max(0.0)
    }
}
