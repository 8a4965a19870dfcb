//! Carrying on through a restart of the journal's database.
//!
//! The store holds a new call until its server is back. What is left for here is the call whose
//! transaction the restart cut.

use std::time::Instant;

use ambitgate_journal::postgres::HOLD;

use super::Backend;
use crate::{Error, Result};

/// A server that is stopping may cut the second attempt too.
const ATTEMPTS: usize = 3;

impl Backend {
    /// Runs `call`, and again if the journal lost its database under it. A cut commit may have
    /// been made, so this suits only what does no harm if it is recorded twice.
    pub fn persist<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        for _ in 1..ATTEMPTS {
            match call() {
                Err(error) if self.is_outage(&error, started) && started.elapsed() < HOLD => {}
                answer => return answer,
            }
        }
        call()
    }

    /// Whether a call that began at `started` failed because the database was out of reach.
    pub(crate) fn is_outage(&self, error: &Error, started: Instant) -> bool {
        error.code == "evidence_unavailable"
            && match self {
                Self::Embedded(engine) => engine.journal().last_outage() >= Some(started),
                // A server does not say why.
                Self::Remote(_) => true,
            }
    }
}
