//! The context gate: decide on a retrieval, then record what was assembled from it.

mod admitted;
mod assembly;
mod decision;
mod explain;
mod record;
mod request;

pub use admitted::{Admitted, Denied};
pub use assembly::{Abandon, Abandoned, Assemble, Assembly};
pub(crate) use assembly::{Abandonment, AssemblyRecord};
pub use decision::{Decision, DecisionEvidence, Fault, Judgement, Status};
pub(crate) use record::GateRecord;
pub use request::GateRequest;

use crate::api::Catalogue;
use crate::evidence::Registry;

pub(crate) fn operations(catalogue: &mut impl Catalogue) {
    catalogue.add::<GateRequest>();
    catalogue.add::<Assemble>();
    catalogue.add::<Abandon>();
}

pub(crate) fn register(registry: Registry) -> Registry {
    registry.with::<GateRecord>().with::<AssemblyRecord>().with::<Abandonment>()
}
