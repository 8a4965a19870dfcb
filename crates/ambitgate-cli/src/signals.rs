//! For commands that have something to put in order before they end.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ambitgate::{Error, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// A flag that is set when the process is asked to end. A second signal ends it at once.
pub(crate) fn stop_on_signal() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, stop.clone())
            .and_then(|_| signal_hook::flag::register(signal, stop.clone()))
            .map_err(|error| Error::unavailable("signals_unavailable", error))?;
    }
    Ok(stop)
}
