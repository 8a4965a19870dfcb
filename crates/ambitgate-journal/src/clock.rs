//! The journal's time, which never runs backwards.

use std::time::{Duration, SystemTime};

use ambitgate_core::Time;
use serde::{Deserialize, Serialize};

use crate::{Error, Event, EvidenceId, Result, State, Table, Tables};

/// While the clock is behind the log, time stands still and nothing expires. This bounds that.
const MAX_LAG: Duration = Duration::from_secs(60);

/// One row: the clock that was last confirmed, and the time of the log that was ahead of it.
const CONFIRMED: Table<(Time, Time)> = Table::new("journal.confirmed-clock");
const ROW: &str = "latest";

pub(crate) struct Clock(pub Box<dyn Fn() -> Time + Send + Sync>);

impl Clock {
    pub fn system() -> Self {
        Self(Box::new(|| SystemTime::now().into()))
    }
}

/// Whether `clock` is too far behind `time` to be believed.
pub(crate) fn lags(clock: Time, time: Time) -> bool {
    time.saturating_since(clock) > MAX_LAG
}

/// Fails if `clock` lags the `last` record, unless it is the record that is known to be wrong.
pub(crate) fn require_believable(clock: Time, last: Time, state: &dyn State) -> Result<()> {
    let excuses = |(confirmed, ahead)| ahead == last && !lags(clock, confirmed);
    if lags(clock, last) && !CONFIRMED.get(state, ROW)?.is_some_and(excuses) {
        return Err(Error::ClockBehind { clock, last });
    }
    Ok(())
}

/// The clock is right, and the records before this one are dated ahead of it. Time stands still at
/// this record's until the clock gets there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockConfirmed {
    /// What the clock read.
    pub clock: Time,
}

impl Event for ClockConfirmed {
    const KIND: &'static str = "clock_confirmed";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, at: Time, tables: &mut dyn Tables) -> Result<()> {
        CONFIRMED.put(tables, ROW, &(self.clock, at))
    }
}
