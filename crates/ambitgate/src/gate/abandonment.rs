//! A PASS that goes unused.

use ambitgate_core::lease::MAX_REASON_LEN;
use ambitgate_core::text::{quote, shorten};
use ambitgate_journal::{self as journal, Event, State, Table, Tables};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Evidence, EvidenceRef, Operation, Role};
use crate::gate::assembly;
use crate::lease::activity::quota;
use crate::{Engine, Error, EvidenceId, Result, Time};

/// By the id of the decision.
const ABANDONED: Table<EvidenceId> = Table::new("abandoned");
/// One row: the place of the latest decision whose abandonment is forgotten. A process may still
/// have that PASS in memory, though its record is pruned.
const FORGOTTEN: Table<u64> = Table::new("abandoned_up_to");
const ROW: &str = "latest";

/// Record that a PASS will not be used. Nothing can be assembled from it afterwards.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Abandon {
    /// The PASS.
    pub evidence_id: EvidenceId,
    /// Kept up to 500 characters. Leave out prompts and the text of chunks.
    pub reason: String,
}

/// The answer to [`Abandon`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Abandoned {
    /// The record of this answer.
    pub evidence: EvidenceRef,
}

impl Operation for Abandon {
    const NAME: &'static str = "abandon";
    const ROLES: &'static [Role] = &[Role::Retriever, Role::Holder];
    type Output = Abandoned;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Abandoned> {
        let decision = self.evidence_id;
        let assembly::Cited { decision: own, pass } =
            assembly::Cited::find(engine, decision, caller)?;
        let pass = match pass {
            Ok(pass) => pass,
            Err(refusal) => {
                let record = AbandonRefused {
                    decision,
                    request_id: own.map(|it| it.request_id.clone()),
                    caller: caller.to_string(),
                    refusal: refusal.clone(),
                };
                quota::write_for(engine, caller, None, move |tx| Ok(tx.append(&record)?))?;
                return Err(refusal);
            }
        };
        let record = Abandonment {
            decision,
            request_id: pass.request_id.clone(),
            lease_id: pass.lease_id.clone(),
            caller: caller.to_string(),
            reason: shorten(&self.reason, MAX_REASON_LEN).into_owned(),
        };
        let id = quota::write_for(engine, caller, None, move |tx| {
            let earlier = ABANDONED.get(tx, &decision.to_string())?;
            Ok(earlier.map_or_else(|| tx.append(&record), Ok)?)
        });
        Ok(Abandoned { evidence: EvidenceRef { id: id? } })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Abandonment {
    pub decision: EvidenceId,
    request_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lease_id: Option<String>,
    caller: String,
    reason: String,
}

impl Abandonment {
    /// The abandoned decisions among the first `count` records.
    pub fn decisions_before(state: &dyn State, count: u64) -> journal::Result<Vec<EvidenceId>> {
        let mut decisions = Vec::new();
        ABANDONED.each(state, |decision, _| {
            decisions.extend(Some(decision.parse::<EvidenceId>()?).filter(|id| id.index() < count));
            Ok(())
        })?;
        Ok(decisions)
    }

    /// Removes the row of a decision that is pruned.
    pub fn forget(tables: &mut dyn Tables, decision: EvidenceId) -> journal::Result<()> {
        let latest = FORGOTTEN.get(tables, ROW)?.unwrap_or(0).max(decision.index());
        FORGOTTEN.put(tables, ROW, &latest)?;
        ABANDONED.delete(tables, &decision.to_string())
    }

    pub fn forbids(state: &dyn State, decision: EvidenceId) -> Result<()> {
        match ABANDONED.get(state, &decision.to_string())? {
            None if FORGOTTEN.get(state, ROW)? >= Some(decision.index()) => Err(assembly::pruned()),
            None => Ok(()),
            Some(by) => {
                Err(Error::refused("decision_abandoned", format!("{by} abandoned the decision"))
                    .help("retrieve and gate again"))
            }
        }
    }
}

impl Event for Abandonment {
    const KIND: &'static str = "abandoned";
    const CHANGES_STATE: bool = true;

    fn apply(&self, id: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        ABANDONED.put(tables, &self.decision.to_string(), &id)
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("decision", &self.decision.to_string());
        add("request", &self.request_id);
        self.lease_id.iter().for_each(|id| add("lease", id));
    }
}

impl Evidence for Abandonment {
    fn summary(&self) -> String {
        format!("{} was abandoned: {}", self.decision, quote(&self.reason))
    }
}

/// The id was not that of a PASS of the caller's.
#[derive(Serialize, Deserialize)]
pub(super) struct AbandonRefused {
    decision: EvidenceId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
    caller: String,
    refusal: Error,
}

impl Event for AbandonRefused {
    const KIND: &'static str = "abandon.refused";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("decision", &self.decision.to_string());
        add("status", assembly::REFUSED);
        self.request_id.iter().for_each(|id| add("request", id));
    }
}

impl Evidence for AbandonRefused {
    fn summary(&self) -> String {
        format!("abandoning {} refused: {}", self.decision, self.refusal)
    }

    fn fault(&self) -> Option<&Error> {
        Some(&self.refusal)
    }
}
