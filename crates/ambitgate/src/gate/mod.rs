//! The context gate: decide on a retrieval, then record what was assembled from it.

mod abandonment;
mod admitted;
mod assembly;
mod decision;
mod explain;
mod model_call;
mod recent;
mod record;
mod request;
mod screen;
mod texts;

pub(crate) use abandonment::Abandonment;
pub use abandonment::{Abandon, Abandoned};
pub use admitted::{Admitted, Denied};
pub(crate) use assembly::{ACCEPTED, AssemblyRecord, own_decision};
pub use assembly::{Assemble, Assembly};
pub use decision::{Decision, DecisionEvidence, DeniedSource, Fault, Judgement, Status};
pub use model_call::ModelCall;
pub(crate) use model_call::ModelCallRecord;
pub(crate) use recent::RecentPasses;
pub(crate) use record::GateRecord;
pub use request::{GateRequest, decide_each};
pub use screen::{ScreenChunks, Screening};

use crate::engine::{Catalogue, Registry};

pub(crate) fn operations(catalogue: &mut impl Catalogue) {
    catalogue.add::<GateRequest>();
    catalogue.add::<Assemble>();
    catalogue.add::<Abandon>();
    catalogue.add::<ModelCall>();
    catalogue.add::<ScreenChunks>();
}

pub(crate) fn register(registry: Registry) -> Registry {
    registry
        .with::<GateRecord>()
        .with::<AssemblyRecord>()
        .with::<ModelCallRecord>()
        .with::<Abandonment>()
        .with::<abandonment::AbandonRefused>()
}
