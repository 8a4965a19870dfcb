//! Approvals: a person's consent to one call.
//!
//! A [`Check`](crate::lease::Check) of a tool or command that the lease names in `approvals` opens
//! a request. Once a person has answered, the next check of the same call gets that answer and
//! uses it up. [`Backend::check_and_wait`](crate::api::Backend::check_and_wait) does both.

mod answer;
mod arguments;
mod ask;
mod queue;
mod records;
mod request;
mod wait;

pub use self::answer::{Answered, Approve, Reject};
pub use self::arguments::Arguments;
pub use self::ask::Pending;
pub(crate) use self::ask::decide;
pub use self::queue::{Approval, ListApprovals, ShowApproval};
pub(crate) use self::request::Call;
pub use self::request::Stage;
pub use self::wait::{GetStage, Progress, Withdraw};
use crate::api::Catalogue;
use crate::evidence::Registry;

pub(crate) fn operations(catalogue: &mut impl Catalogue) {
    catalogue.add::<ListApprovals>();
    catalogue.add::<ShowApproval>();
    catalogue.add::<Approve>();
    catalogue.add::<Reject>();
    catalogue.add::<GetStage>();
    catalogue.add::<Withdraw>();
}

pub(crate) fn register(registry: Registry) -> Registry {
    registry.with::<records::Requested>().with::<records::Decided>().with::<records::Closed>()
}
