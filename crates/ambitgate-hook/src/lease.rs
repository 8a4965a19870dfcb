//! The lease that one call is held to.

use std::cell::OnceCell;
use std::sync::Arc;

use ambitgate::Result;
use ambitgate::api::Backend;
use ambitgate::check::Check;
use ambitgate::lease::{ActionKind, Grant, LeaseId, Show};

pub(crate) struct Lease<'a> {
    pub backend: &'a Backend,
    pub id: LeaseId,
    pub grant: OnceCell<Arc<Grant>>,
}

impl Lease<'_> {
    /// Fetched only by the calls that need it.
    pub fn grant(&self) -> Result<&Grant> {
        if let Some(grant) = self.grant.get() {
            return Ok(grant);
        }
        let grant = match self.backend {
            Backend::Embedded(engine) => ambitgate::lease::grant(engine, self.id)?,
            remote => remote.call(Show { lease_id: self.id })?.grant().into(),
        };
        Ok(self.grant.get_or_init(|| grant))
    }

    pub fn check(&self, kind: ActionKind, text: impl Into<String>) -> Check {
        Check::new(self.id, kind, text)
    }
}
