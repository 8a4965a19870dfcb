//! Going on after records were made while the clock was ahead.

use serde::Serialize;

use crate::engine::EvidenceRef;
use crate::{Engine, Error, Result, Time, lease};

/// The result of [`resume`].
#[derive(Debug, Clone, Serialize)]
pub struct Resumed {
    /// The journal's time stands here until the clock has caught up.
    pub until: Time,
    /// How many were live.
    pub leases_ended: u64,
    /// The record of this answer.
    pub evidence: EvidenceRef,
}

/// Records that this machine's clock is right and the journal's time is ahead, so that the
/// journal takes records again.
///
/// Its time does not go back, so nothing expired returns. It stands still, and no lease could
/// expire meanwhile: so all are ended, and none is issued until the clock has caught up.
pub fn resume(engine: &Engine) -> Result<Resumed> {
    let resumed = engine.journal().confirm_clock(|tx, id| {
        let leases_ended = lease::stop_all(tx, "the journal's time was ahead of the clock")?;
        Ok::<_, Error>(Resumed { until: tx.now(), leases_ended, evidence: EvidenceRef { id } })
    })?;
    engine.after_lease_end();
    resumed.ok_or_else(|| {
        Error::refused("clock_not_behind", "the journal is not ahead of the clock")
            .help("there is nothing to resume")
    })
}
