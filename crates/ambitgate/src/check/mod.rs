//! Checks: deciding one action under a lease, with a person's answer where the lease wants one.
//!
//! ```
//! use ambitgate::api::Backend;
//! use ambitgate::check::Check;
//! use ambitgate::lease::{Action, Issue, Manifest};
//! use ambitgate::{Engine, Home};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let backend = Backend::from(Engine::open(Home::locate(Some(folder.path()))?)?);
//! let mut manifest = Manifest::new("reader".parse()?, "Read the handbook.".parse()?);
//! manifest.allow.tools.push("Read".parse()?);
//! let lease = backend.call(Issue::new(manifest.to_json()))?.into_lease()?;
//!
//! let check = |tool| backend.permit(Check::of(lease.lease_id, Action::tool(tool)), |_| true);
//! assert!(check("Read")?.is_ok() && check("Write")?.is_err());
//! # Ok(())
//! # }
//! ```

mod ask;
mod decide;
pub mod http;
pub(crate) mod kept;
mod permit;
mod record;
mod request;
pub mod watch;
mod wire;

pub use self::decide::{CheckAll, LeaseDecision};
pub use self::permit::{Checked, Permit, permit_each};
pub use self::request::{Check, Subject};
use crate::engine::{Catalogue, Registry};

pub(crate) fn operations(catalogue: &mut impl Catalogue) {
    catalogue.add::<Check>();
    catalogue.add::<CheckAll>();
    catalogue.add::<http::ShowUsage>();
}

pub(crate) fn register(registry: Registry) -> Registry {
    registry.with::<record::CheckRecord>().with::<http::RequestRecord>().with::<http::UsageRecord>()
}
