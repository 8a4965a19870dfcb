//! What outlives a prune: the records that the tables still name, and the rows that still matter.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ambitgate_core::text::counted;
use ambitgate_journal::{self as journal, Elsewhere, Event, Snapshot, State, Tables};
use serde::{Deserialize, Serialize};

use crate::check::http::leases_with_open_calls;
use crate::engine::Evidence;
use crate::gate::Abandonment;
use crate::lease::issue::records::{Granted, KEYED};
use crate::lease::policy::policy_in_force;
use crate::lease::{LeaseId, LeaseState, Status};
use crate::{Engine, EvidenceId, Result, Time, approval, release, source, token};

/// About this many leases or abandonments are forgotten in one commit, so that no decision waits
/// long. A tree of leases is never split.
const PER_RECORD: usize = 128;

/// The records that are read to decide something, for as long as the tables are as given.
pub(crate) fn records_in_use(
    journal: &Snapshot<'_>,
    tables: &dyn State,
) -> journal::Result<BTreeSet<EvidenceId>> {
    let mut grants = BTreeSet::new();
    LeaseState::each(tables, |lease| {
        grants.insert(lease.granted);
        Ok(())
    })?;
    let mut ids = BTreeSet::from_iter(policy_in_force(tables)?.map(|(id, _)| id));
    // In the log's order, in which an archive reads each segment once.
    for id in grants {
        let missing = || journal::Error::Damaged(format!("there is no grant {id}"));
        let granted = journal.entry(id)?.ok_or_else(missing)?.event::<Granted>()?;
        ids.extend([id, granted.ok_or_else(missing)?.policy]);
    }
    // A gate that reads files has its release there, and stores it again if it must.
    let activated = release::all_current(tables)?.into_iter();
    let activated = activated.filter(|it| source::corpus_name(&it.adoption.corpus).is_ok());
    ids.extend(activated.map(|it| it.adopted_by));
    Ok(ids)
}

/// Drops the rows about what ended among the pruned records. Returns how many leases that was.
pub(crate) fn forget(engine: &Engine, pruned: &Elsewhere) -> Result<u64> {
    let records = engine.journal().read(|state| Forgotten::due(state, pruned))?;
    let leases = records.iter().map(|record| record.leases.len() as u64).sum();
    for record in records {
        engine.journal().write(move |tx| tx.append(&record))?;
    }
    Ok(leases)
}

/// Rows have left the tables, because what they were about is over and its records are pruned.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Forgotten {
    /// Whole trees. Each is unknown from here on, and so allows as little as before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    leases: Vec<LeaseId>,
    /// The digests of the keys that they were issued for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    keys: Vec<String>,
    /// The ids of their tokens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tokens: Vec<String>,
    /// Passes that were abandoned. Nothing is assembled from them, or from any older one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    decisions: Vec<EvidenceId>,
}

impl Forgotten {
    fn due(state: &dyn State, pruned: &Elsewhere) -> journal::Result<Vec<Self>> {
        let (mut records, mut record_of) = (Vec::<Self>::new(), HashMap::new());
        for tree in finished_trees(state, pruned.until)? {
            if records.last().is_none_or(|last| last.leases.len() >= PER_RECORD) {
                records.push(Self::default());
            }
            let place = records.len() - 1;
            record_of.extend(tree.iter().map(|&lease| (lease, place)));
            records[place].leases.extend(tree);
        }
        if !records.is_empty() {
            KEYED.each(state, |key, lease| {
                record_of.get(&lease).iter().for_each(|&&at| records[at].keys.push(key.into()));
                Ok(())
            })?;
            token::each_of_leases(state, |id, lease| {
                record_of.get(&lease).iter().for_each(|&&at| records[at].tokens.push(id.into()));
            })?;
        }
        let abandoned = Abandonment::decisions_before(state, pruned.records)?;
        let of_decisions = |ids: &[_]| Self { decisions: ids.into(), ..Self::default() };
        records.extend(abandoned.chunks(PER_RECORD).map(of_decisions));
        Ok(records)
    }
}

/// The trees in which every lease ended before `time`, and nothing waits to be settled.
fn finished_trees(state: &dyn State, time: Time) -> journal::Result<Vec<Vec<LeaseId>>> {
    let mut busy = leases_with_open_calls(state)?;
    busy.extend(approval::Request::all(state)?.iter().map(|request| request.call.lease_id));
    let mut keyed = BTreeSet::new();
    KEYED.each(state, |_, lease| {
        keyed.insert(lease);
        Ok(())
    })?;
    let mut trees = BTreeMap::<LeaseId, Option<Vec<LeaseId>>>::new();
    LeaseState::each(state, |lease| {
        // A key whose lease was taken away must never get another, as an unknown key would.
        let taken_away = |status| matches!(status, Status::Revoked | Status::Stopped);
        let has_key = lease.parent().is_none() && keyed.contains(&lease.id);
        let is_finished = (lease.ending.as_ref())
            .is_some_and(|ending| ending.at < time && !(has_key && taken_away(ending.status)));
        let tree = trees.entry(lease.root()).or_insert(Some(Vec::new()));
        match tree {
            Some(leases) if is_finished && !busy.contains(&lease.id) => leases.push(lease.id),
            _ => *tree = None,
        }
        Ok(())
    })?;
    Ok(trees.into_values().flatten().collect())
}

impl Event for Forgotten {
    const KIND: &'static str = "forgotten";
    const CHANGES_STATE: bool = true;

    /// What is gone already is passed over, since two prunes may overlap.
    fn apply(&self, _: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        for key in &self.keys {
            // A key is given a new lease once its last has expired.
            if KEYED.get(tables, key)?.is_some_and(|lease| self.leases.contains(&lease)) {
                KEYED.delete(tables, key)?;
            }
        }
        self.leases.iter().try_for_each(|&lease| LeaseState::forget(tables, lease))?;
        self.tokens.iter().try_for_each(|id| token::forget(tables, id))?;
        self.decisions.iter().try_for_each(|&decision| Abandonment::forget(tables, decision))
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        self.leases.iter().for_each(|lease| add("lease", &lease.to_string()));
    }
}

impl Evidence for Forgotten {
    fn summary(&self) -> String {
        let what = match self.decisions.len() {
            0 => counted(self.leases.len(), "ended lease"),
            count => counted(count, "abandoned decision"),
        };
        format!("{what} left the tables after a prune")
    }
}
