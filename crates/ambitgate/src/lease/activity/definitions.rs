//! The definitions of MCP tools, by digest: when each was first seen, and when it changed.

use std::collections::BTreeMap;

use ambitgate_journal::{self as journal, Event, Table, Tables};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Evidence, Operation, Role};
use crate::lease::activity::origin::labelled;
use crate::lease::activity::quota;
use crate::lease::{LeaseId, LeaseRecord, LeaseState, Origin, ToolName};
use crate::{Digest, Engine, EvidenceId, Result, Time};

/// By tool, across leases, since a server most often changes between two starts.
const LAST_SEEN: Table<Digest> = Table::new("tool_definitions");

/// Note the tools that a server has listed. Only those that are new or changed are recorded.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordDefinitions {
    /// The lease under which they were listed. A tool that it does not grant is passed over.
    pub lease_id: LeaseId,
    /// The digest of each tool's definition.
    pub tools: BTreeMap<ToolName, Digest>,
    /// The point of enforcement that saw them. It counts only from an admin.
    #[serde(default, skip_serializing_if = "Origin::is_asked")]
    pub origin: Origin,
}

impl Operation for RecordDefinitions {
    const NAME: &'static str = "lease/definitions";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = Vec<LeaseRecord>;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Vec<LeaseRecord>> {
        let Self { lease_id, mut tools, origin } = self;
        engine.journal().read(|state| LeaseState::reached(state, caller, lease_id))?;
        let grant = crate::lease::grant(engine, lease_id)?;
        tools.retain(|tool, _| grant.grants_tool(tool));
        let (origin, by) = (origin.vouched_by(caller), caller.to_string());
        quota::write_for(engine, caller, Some(lease_id), move |tx| {
            let mut records = Vec::new();
            for (tool, sha256) in tools {
                let (previous, caller) = (LAST_SEEN.get(tx, &tool)?, by.clone());
                if previous != Some(sha256) {
                    let record =
                        DefinitionRecord { lease_id, tool, sha256, previous, origin, caller };
                    records.push(LeaseRecord::new(lease_id, tx.append(&record)?));
                }
            }
            Ok(records)
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DefinitionRecord {
    lease_id: LeaseId,
    tool: ToolName,
    sha256: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    previous: Option<Digest>,
    origin: Origin,
    caller: String,
}

impl Event for DefinitionRecord {
    const KIND: &'static str = "lease.definition";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        LAST_SEEN.put(tables, &self.tool, &self.sha256)
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.lease_id.to_string());
    }
}

impl Evidence for DefinitionRecord {
    fn summary(&self) -> String {
        let Self { tool, sha256, .. } = self;
        let summary = match self.previous {
            Some(previous) => format!("tool {tool} changed from {previous:.12} to {sha256:.12}"),
            None => format!("tool {tool} first seen as {sha256:.12}"),
        };
        labelled(Some(self.origin), summary)
    }
}
