//! The agent's side, for `lease check --wait`.

use std::io::{self, Write as _};
use std::sync::atomic::Ordering;

use ambitgate::Result;
use ambitgate::api::Backend;
use ambitgate::check::{Check, LeaseDecision};

use crate::signals::stop_on_signal;

/// Checks, and waits for a person if one is needed. Ctrl-C withdraws the request.
pub(crate) fn wait(backend: &Backend, check: &Check) -> Result<LeaseDecision> {
    let (stop, mut told) = (stop_on_signal()?, None);
    backend.check_and_wait(check, |request| {
        if told.replace(request.id) != Some(request.id) {
            let _ = writeln!(io::stderr(), "{request}");
        }
        !stop.load(Ordering::Relaxed)
    })
}
