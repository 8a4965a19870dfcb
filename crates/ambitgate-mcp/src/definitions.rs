//! What the server last said that each granted tool is.

use std::collections::BTreeMap;

use ambitgate::lease::{Origin, RecordDefinitions, ToolName};
use ambitgate::{Digest, Result};
use ambitgate_core::json;
use parking_lot::Mutex;
use serde_json::Value;

use super::guard::{Guard, off_the_runtime};

#[derive(Default)]
pub(super) struct Definitions(Mutex<BTreeMap<ToolName, Digest>>);

/// Of all that a listing says of a tool but its `_meta`, which may differ for each request.
pub(super) fn digest(tool: &Value) -> Digest {
    let mut tool = tool.clone();
    tool.as_object_mut().and_then(|members| members.remove("_meta"));
    Digest::of(json::canonical(&tool))
}

impl Definitions {
    pub fn get(&self, entry: &str) -> Option<Digest> {
        self.0.lock().get(entry).copied()
    }

    /// The server has said that its tools have changed.
    pub fn forget(&self) {
        self.0.lock().clear();
    }

    /// Records those that are new to this gateway. Returns the ones that it knew as others.
    pub fn note(
        &self,
        guard: &Guard,
        mut tools: BTreeMap<ToolName, Digest>,
    ) -> Result<Vec<ToolName>> {
        let mut known = self.0.lock();
        // A pinned tool that is not here is looked up again when it is called.
        known.retain(|entry, _| tools.contains_key(entry));
        tools.retain(|entry, digest| known.get(entry) != Some(digest));
        let changed =
            tools.keys().filter(|entry| known.remove(*entry).is_some()).cloned().collect();
        if !tools.is_empty() {
            off_the_runtime(|| {
                let (lease_id, origin) = (guard.lease()?.id, Origin::Gateway);
                guard.backend.call(RecordDefinitions { lease_id, tools: tools.clone(), origin })
            })?;
            known.extend(tools);
        }
        Ok(changed)
    }
}
