//! The gate as Rust callers use it: a PASS is the only way to something that can be assembled.

use super::request::invalid_candidates;
use super::{Abandon, Abandoned, Assemble, Assembly, Decision, GateRequest, Judgement};
use crate::engine::Backend;
use crate::{Digest, Engine, Result};

/// A recorded PASS. It has no constructor and cannot be deserialised.
#[derive(derive_more::Debug)]
#[must_use = "record an assembly, or abandon it; a replay reports a PASS with neither"]
#[debug("Admitted({judgement:?})")]
pub struct Admitted {
    judgement: Judgement,
    backend: Backend,
}

impl Admitted {
    /// The PASS itself.
    pub fn decision(&self) -> &Judgement {
        &self.judgement
    }

    /// Records one model call, before it is made: the chunks in prompt order, and what is sent.
    ///
    /// It fails, and the call must not be made, if a chunk was not admitted or has gone stale, or
    /// the lease of the decision has ended.
    pub fn record_assembly(
        &self,
        chunk_ids: impl IntoIterator<Item = impl Into<String>>,
        context: impl AsRef<[u8]>,
    ) -> Result<Assembly> {
        let chunk_ids = chunk_ids.into_iter().map(Into::into).collect();
        let assemble = Assemble::new(self.judgement.evidence.id, chunk_ids, Digest::of(context));
        self.backend.call(assemble)?.accepted()
    }

    /// Records that these chunks will not be used.
    pub fn abandon(self, reason: impl Into<String>) -> Result<Abandoned> {
        self.backend
            .call(Abandon { evidence_id: self.judgement.evidence.id, reason: reason.into() })
    }
}

/// Any decision but a PASS.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Denied(pub Box<Decision>);

impl Backend {
    /// The decision, whatever it is. A server that cannot be reached is an `ERROR` like any other.
    pub fn decide(&self, mut request: GateRequest) -> Decision {
        let request_id = request.id().to_owned();
        let unreadable = request.candidates.as_ref().err().map(invalid_candidates);
        let mut decision =
            self.call(request).unwrap_or_else(|error| Decision::unrecorded(request_id, error));
        // A server is told only that the candidates were bad. The place is known here.
        if let (Decision::Error(fault), Some(unreadable)) = (&mut decision, unreadable)
            && fault.code == unreadable.code
        {
            fault.reason = unreadable.reason;
        }
        decision
    }

    /// Decides on a retrieval. Anything but a PASS is the error.
    pub fn gate(&self, request: GateRequest) -> Result<Admitted, Denied> {
        match self.decide(request) {
            Decision::Pass(judgement) => Ok(Admitted { judgement, backend: self.clone() }),
            other => Err(Denied(other.into())),
        }
    }
}

impl Engine {
    /// Decides on a retrieval against this engine's release, and records the decision.
    pub fn gate(&self, request: GateRequest) -> Result<Admitted, Denied> {
        Backend::from(self.clone()).gate(request)
    }
}
