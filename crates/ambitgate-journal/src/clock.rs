//! The journal's time, which never runs backwards.

use std::time::{Duration, SystemTime};

use ambitgate_core::Time;

use crate::{Error, Result};

/// While the clock is behind the log, time stands still and nothing expires. This bounds that.
const MAX_LAG: Duration = Duration::from_secs(60);

pub(crate) struct Clock(pub Box<dyn Fn() -> Time + Send + Sync>);

impl Clock {
    pub fn system() -> Self {
        Self(Box::new(|| SystemTime::now().into()))
    }

    /// The time for a decision, given that of the last record.
    pub fn now(&self, last: Time) -> Result<Time> {
        let clock = (self.0)();
        if last.saturating_since(clock) > MAX_LAG {
            return Err(Error::ClockBehind { clock, last });
        }
        Ok(clock.max(last))
    }
}
