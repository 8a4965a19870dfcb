//! Releases: whom to trust, loading and verifying one, and which one is current.

mod activate;
mod exclusion;
mod expiring;
mod freshness;
mod history;
pub(crate) mod manifests;
mod owners;
mod ownership;
mod selection;
mod stamp;
mod status;
mod verified;
pub(crate) mod watch;

pub use activate::{Activate, Activated};
pub use exclusion::{Exclusion, ExclusionReason};
pub use expiring::{Expiring, ExpiringSource, LeftOutSource, ListExpiring};
pub use freshness::{Expiries, Freshness, OwnerExpiries, ShowFreshness};
pub(crate) use history::{Adoption, all_current};
pub(crate) use owners::Listed;
pub use owners::Owners;
pub use ownership::{owner_line, owner_names};
pub(crate) use selection::Selection;
pub use status::{CurrentManifest, FetchManifest, ListCorpora, ReleaseStatus, ShowRelease};
pub(crate) use verified::text_check;
pub use verified::{Release, ReleaseFiles, ReleaseRef};
pub(crate) use watch::LoadedRelease;
pub use watch::with_current_release;

pub use crate::source::trust::{Anchor, TrustMode, TrustRecord, TrustSettings};
pub use crate::source::{DEFAULT_CORPUS, ReleaseSettings, locate};

use crate::engine::{Catalogue, Registry};

pub(crate) fn operations(catalogue: &mut impl Catalogue) {
    catalogue.add::<Activate>();
    catalogue.add::<ShowRelease>();
    catalogue.add::<FetchManifest>();
    catalogue.add::<ListCorpora>();
    catalogue.add::<ShowFreshness>();
    catalogue.add::<ListExpiring>();
}

pub(crate) fn register(registry: Registry) -> Registry {
    registry.with::<Adoption>().with::<activate::Refusal>()
}
