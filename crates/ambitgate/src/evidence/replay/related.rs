//! The records that bear on one decision, so that replaying it does not read the whole journal.

use std::collections::{BTreeMap, HashSet};

use ambitgate_journal::{Entry, Event, LogVerifier, Query, State};

use crate::evidence::Log;
use crate::gate::{AssemblyRecord, GateRecord, ModelCallRecord};
use crate::lease::{EndRecord, LeaseState};
use crate::records::registry;
use crate::release::Adoption;
use crate::{Engine, EvidenceId, Result};

/// `decision`, what it rests on and what followed from it, in the journal's order. `None` if a
/// search could miss some, because its lease's tree is in the tables that the `pruned` records left.
pub(super) fn records(
    engine: &Engine,
    keys: Option<&[LogVerifier]>,
    decision: Entry,
    pruned: &dyn State,
) -> Result<Option<impl Iterator<Item = Entry> + use<>>> {
    let mut related = Related { engine, records: BTreeMap::new() };
    for lease in related.add_for(&decision)?.iter().flat_map(|lease| lease.parse()) {
        if LeaseState::find(pruned, lease)?.is_some() {
            return Ok(None);
        }
    }
    related.records.insert(decision.id, decision);
    // No scan follows the hashes here, so each record is checked against the head by itself.
    super::prove(engine, keys, related.records.keys().copied())?;
    Ok(Some(related.records.into_values()))
}

struct Related<'a> {
    engine: &'a Engine,
    records: BTreeMap<EvidenceId, Entry>,
}

impl Related<'_> {
    /// Returns the leases that it met.
    fn add_for(&mut self, decision: &Entry) -> Result<HashSet<String>> {
        for corpus in values(decision, "corpus")? {
            self.add(&[("kind", Adoption::KIND), ("corpus", &corpus)], None, |_| Ok(true))?;
        }
        if decision.kind == GateRecord::KIND {
            self.add(&[("decision", &decision.id.to_string())], None, |_| Ok(true))?;
            for lease in values(decision, "lease")? {
                self.add(&[("kind", EndRecord::KIND), ("lease", &lease)], None, |_| Ok(true))?;
            }
        }
        self.add_leases(decision)
    }

    /// A budget is shared, so all that a lease's whole tree did before the decision counts.
    fn add_leases(&mut self, decision: &Entry) -> Result<HashSet<String>> {
        let before = Some(decision.id.index());
        self.add(&[("kind", "policy.changed")], before, |_| Ok(true))?;
        let (mut pending, mut seen) = (values(decision, "lease")?, HashSet::new());
        while let Some(lease) = pending.pop() {
            if seen.insert(lease.clone()) {
                self.add(&[("lease", &lease)], before, |entry| {
                    if [GateRecord::KIND, AssemblyRecord::KIND, ModelCallRecord::KIND]
                        .contains(&entry.kind.as_str())
                    {
                        return Ok(false);
                    }
                    // The record of a grant names the parent too, which leads through the tree.
                    pending.extend(values(entry, "lease")?.into_iter().filter(|it| *it != lease));
                    Ok(true)
                })?;
            }
        }
        Ok(seen)
    }

    fn add(
        &mut self,
        terms: &[(&str, &str)],
        before: Option<u64>,
        mut keep: impl FnMut(&Entry) -> Result<bool>,
    ) -> Result<()> {
        let terms = terms.iter().map(|&(field, value)| (field.into(), value.into())).collect();
        let mut query = Query { terms, before, limit: Log::PAGE, ..Query::default() };
        loop {
            let page = self.engine.journal().search(&query)?;
            let is_last = page.len() < query.limit;
            for entry in page {
                query.after = Some(entry.id.index());
                if keep(&entry)? {
                    self.records.insert(entry.id, entry);
                }
            }
            if is_last {
                return Ok(());
            }
        }
    }
}

/// A record's search terms for one field.
fn values(entry: &Entry, wanted: &str) -> Result<Vec<String>> {
    let mut values = Vec::new();
    registry().kinds().terms(entry, &mut |field, value| {
        values.extend((field == wanted).then(|| value.into()));
    })?;
    Ok(values)
}
