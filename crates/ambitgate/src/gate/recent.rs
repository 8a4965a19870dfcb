//! An assembly usually follows its PASS closely, and then need not read it from the journal.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{GateRecord, Status};
use crate::EvidenceId;

const SLOTS: usize = 256;
/// Larger records are not kept, so that memory stays small.
const MAX_BYTES: usize = 128 << 10;

/// A committed record never changes, and its id has its hash, so none of these goes stale.
pub(crate) struct RecentPasses([Mutex<Option<Pass>>; SLOTS]);

type Pass = (EvidenceId, Arc<GateRecord>);

impl Default for RecentPasses {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }
}

impl RecentPasses {
    pub fn keep(&self, id: EvidenceId, record: GateRecord) {
        let screened = record.screened.iter().map(|it| it.chunk.candidate());
        let values = record.candidates.iter().chain(screened).flat_map(|chunk| chunk.row());
        // Each value is counted with its string's own size.
        let bytes: usize = values.chain(record.texts.values()).map(|it| it.len() + 24).sum();
        if record.status == Status::Pass && bytes <= MAX_BYTES {
            *self.slot(id).lock() = Some((id, record.into()));
        }
    }

    pub fn get(&self, id: EvidenceId) -> Option<Arc<GateRecord>> {
        self.slot(id).lock().clone().filter(|(known, _)| *known == id).map(|(_, pass)| pass)
    }

    fn slot(&self, id: EvidenceId) -> &Mutex<Option<Pass>> {
        &self.0[id.index() as usize % SLOTS]
    }
}
