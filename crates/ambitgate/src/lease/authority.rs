//! Where a point of enforcement gets its lease.

use super::{FindLease, Issue, LeaseId, Status};
use crate::Result;
use crate::engine::Backend;

/// The lease that a hook or a gateway holds its calls to.
pub enum Authority {
    /// One that exists, and is left live.
    Lease(LeaseId),
    /// One that is issued at its first use.
    Manifest {
        /// Makes the request. It is called only when a lease is to be issued.
        issue: Box<dyn Fn() -> Result<Issue> + Send + Sync>,
        /// All who give one key share one lease.
        key: String,
        /// Whether an expired lease is replaced. One that ended otherwise never is.
        renew: bool,
    },
}

impl Authority {
    /// A lease that nobody shares, and that is replaced when it expires.
    pub fn own(issue: Issue) -> Result<Self> {
        let key = const_hex::encode(crate::home::random::<16>()?);
        Ok(Self::Manifest { issue: Box::new(move || Ok(issue.clone())), key, renew: true })
    }

    /// The lease now in force, which may have ended.
    pub fn current(&self, backend: &Backend) -> Result<LeaseId> {
        let (issue, key, renew) = match self {
            Self::Lease(id) => return Ok(*id),
            Self::Manifest { issue, key, renew } => (issue, key.clone(), *renew),
        };
        match backend.call(FindLease { key: key.clone(), parent: None })? {
            Some(found) if !(renew && found.status == Status::Expired) => Ok(found.lease_id),
            _ => Ok(backend
                .call(Issue { key: Some(key), renew, ..issue()? })?
                .into_lease()?
                .lease_id),
        }
    }
}
