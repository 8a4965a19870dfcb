//! Releases: whom to trust, loading and verifying one, and which one is current.

mod activate;
mod freshness;
mod history;
mod owners;
mod settings;
mod stamp;
mod status;
mod trust;
mod verified;
mod watch;

pub use activate::{Activate, Activated};
pub use freshness::{
    Expiries, Expiring, ExpiringSource, Freshness, ListExpiring, OwnerExpiries, ShowFreshness,
};
pub(crate) use history::Adoption;
pub(crate) use owners::Owners;
pub use settings::{DEFAULT_CORPUS, ReleaseSettings, locate};
pub use status::{CurrentManifest, FetchManifest, ListCorpora, ReleaseStatus, ShowRelease};
pub use trust::{Anchor, TrustMode, TrustRecord, TrustSettings};
pub use verified::{Release, ReleaseFiles, ReleaseRef};
pub(crate) use verified::{stored, text_check};
pub(crate) use watch::{Held, Releases};

use crate::api::Catalogue;
use crate::evidence::Registry;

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
