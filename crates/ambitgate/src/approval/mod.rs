//! Approvals: a person's consent to one call.
//!
//! A [`Check`](crate::check::Check) of a tool or command that the lease names in `approvals` opens
//! a request. Once a person has answered, the next check of the same call gets that answer and
//! uses it up. [`Backend::permit`](crate::api::Backend::permit) does both.

mod answer;
mod arguments;
mod queue;
mod records;
mod request;
mod resolution;
mod wait;

pub use self::answer::{Answered, Approve, Reject};
pub use self::arguments::Arguments;
pub(crate) use self::queue::held_key;
pub use self::queue::{Approval, ListApprovals, ShowApproval, tidy_approvals};
pub(crate) use self::records::{Closed, Requested};
pub use self::request::Stage;
pub(crate) use self::request::{Call, Consent, Request};
pub use self::resolution::{Resolution, Resolved, ShowResolution};
pub use self::wait::{GetStage, Pending, Progress, Withdraw};
use crate::engine::{Catalogue, Registry};

pub(crate) fn operations(catalogue: &mut impl Catalogue) {
    catalogue.add::<ListApprovals>();
    catalogue.add::<ShowApproval>();
    catalogue.add::<Approve>();
    catalogue.add::<Reject>();
    catalogue.add::<GetStage>();
    catalogue.add::<ShowResolution>();
    catalogue.add::<Withdraw>();
}

pub(crate) fn register(registry: Registry) -> Registry {
    registry.with::<records::Requested>().with::<records::Decided>().with::<records::Closed>()
}
