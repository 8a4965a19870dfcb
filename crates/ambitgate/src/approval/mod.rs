//! Approvals: a person's one-time consent to an action.

use crate::api::Catalogue;
use crate::evidence::Registry;

pub(crate) fn operations(_: &mut impl Catalogue) {}

pub(crate) fn register(registry: Registry) -> Registry {
    registry
}
