//! Leases: issuing, checking and ending them.

use ambitgate_core::text::quote;
use ambitgate_journal::State;

use crate::api::{Caller, Catalogue};
use crate::evidence::Registry;
use crate::{Error, Result, Time};

/// What an engine keeps in memory for leases.
#[derive(Default)]
pub struct Leases {}

/// Fails unless `lease_id` is live at `now` and within the caller's reach.
pub(crate) fn require_live(_: &dyn State, _: &Caller, lease_id: &str, _now: Time) -> Result<()> {
    Err(Error::not_found("lease_unknown", format!("there is no lease {}", quote(lease_id))))
}

pub(crate) fn operations(_: &mut impl Catalogue) {}

pub(crate) fn register(registry: Registry) -> Registry {
    registry
}
