//! The part of a replay that goes in order: the tables, and what became of each decision.

use std::collections::HashMap;
use std::ops::Range;

use ambitgate_journal::{Entry, MemoryTables};
use bit_set::BitSet;

use super::judge::{LiveLease, Step, Used};
use super::{Problem, ReplayReport};
use crate::engine::{Caller, Evidence, Replayed};
use crate::gate::Abandonment;
use crate::records::registry;
use crate::release::{Adoption, all_current};
use crate::{Digest, Engine, EvidenceId, Result, lease};

const LISTED: usize = 100;

pub(super) struct Tally<'a> {
    engine: &'a Engine,
    wanted: Range<u64>,
    tables: MemoryTables,
    /// Each corpus's manifest, at the record that is being counted.
    current: HashMap<String, Digest>,
    decisions: BitSet,
    mismatched: BitSet,
    incomplete: BitSet,
    /// Passes with neither an assembly nor an abandonment so far.
    open: BitSet,
    mismatches: Vec<Problem>,
    gaps: Vec<Problem>,
}

impl<'a> Tally<'a> {
    /// `tables` are as they stand before the first record that is counted.
    pub fn new(engine: &'a Engine, wanted: Range<u64>, tables: MemoryTables) -> Result<Self> {
        let current = all_current(&tables)?.into_iter().map(|now| now.adoption);
        let current = current.map(|it| (it.corpus, it.release.manifest_sha256)).collect();
        Ok(Self {
            engine,
            wanted,
            tables,
            current,
            decisions: BitSet::new(),
            mismatched: BitSet::new(),
            incomplete: BitSet::new(),
            open: BitSet::new(),
            mismatches: Vec::new(),
            gaps: Vec::new(),
        })
    }

    pub fn count(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Gate { id, passed, used, lease, replayed } => {
                self.open.extend(passed.then_some(place(id)));
                self.note(id, replayed);
                self.require_current(id, used);
                self.require_live(id, lease, "its lease was not live");
            }
            Step::Assembly { decision, used, lease, replayed } => {
                self.open.remove(place(decision));
                self.note(decision, replayed);
                self.require_current(decision, used);
                self.require_live(decision, lease, "it was assembled after its lease had ended");
                if Abandonment::forbids(&self.tables, decision).is_err() {
                    self.mismatch(decision, "it was assembled after it was abandoned".into());
                }
            }
            Step::InOrder(entry, event) => self.fold(&entry, &*event)?,
            Step::Unreadable(id, error) => self.mismatch(id, error.reason),
        }
        Ok(())
    }

    pub fn mismatch(&mut self, id: EvidenceId, reason: String) {
        self.note(id, Replayed::Differs(reason));
    }

    /// The report when the rest of the journal cannot be read, which is itself a mismatch.
    pub fn cut_short(mut self, reason: String) -> Result<ReplayReport> {
        self.open = BitSet::new();
        let mut report = self.finish()?;
        report.replayed += 1;
        report.mismatched += 1;
        report.problems.insert(0, Problem { id: None, mismatched: true, reason });
        Ok(report)
    }

    pub fn finish(mut self) -> Result<ReplayReport> {
        for index in std::mem::take(&mut self.open).iter() {
            if self.incomplete.insert(index) && self.gaps.len() < LISTED {
                let entries = self
                    .engine
                    .journal()
                    .read(|snapshot| snapshot.entries(index as u64..index as u64 + 1))?;
                let reason = "a PASS with no assembly, and not recorded as abandoned";
                let gap = |entry: Entry| Problem {
                    id: Some(entry.id),
                    mismatched: false,
                    reason: reason.into(),
                };
                self.gaps.extend(entries.into_iter().map(gap));
            }
        }
        self.gaps.retain(|gap| gap.id.is_none_or(|id| !self.mismatched.contains(place(id))));
        Ok(ReplayReport {
            replayed: self.decisions.count() as u64,
            mismatched: self.mismatched.count() as u64,
            incomplete: self.incomplete.difference(&self.mismatched).count() as u64,
            head_unchecked: false,
            elsewhere: None,
            problems: [self.mismatches, self.gaps].concat(),
        })
    }

    fn fold(&mut self, entry: &Entry, event: &dyn Evidence) -> Result<()> {
        let wanted = self.wanted.contains(&entry.id.index());
        if wanted {
            let replayed = event.replay(self.engine, &self.tables, entry.at)?;
            self.note(entry.id, replayed);
        }
        if let Some(adoption) = entry.event::<Adoption>()? {
            if let Some(objection) = adoption.step_back(&self.tables)?.filter(|_| wanted) {
                self.mismatch(entry.id, objection.reason);
            }
            self.current.insert(adoption.corpus, adoption.release.manifest_sha256);
        }
        if let Some(Abandonment { decision, .. }) = entry.event()? {
            self.open.remove(place(decision));
        }
        // Past the wanted records, a lease may end whose grant was passed over.
        if let Err(error) = registry().kinds().apply(entry, &mut self.tables)
            && entry.id.index() < self.wanted.end
        {
            self.mismatch(entry.id, error.to_string());
        }
        Ok(())
    }

    fn require_current(&mut self, id: EvidenceId, used: Option<Used>) {
        if used.is_some_and(|used| self.current.get(&used.corpus) != Some(&used.manifest)) {
            self.mismatch(id, "its release was not the corpus's current one".into());
        }
    }

    fn require_live(&mut self, id: EvidenceId, lease: Option<LiveLease>, otherwise: &str) {
        if let Some((lease_id, at)) = lease
            && let Err(error) = lease::require_live(&self.tables, &Caller::Operator, &lease_id, at)
        {
            self.mismatch(id, format!("{otherwise}: {error}"));
        }
    }

    fn note(&mut self, id: EvidenceId, replayed: Replayed) {
        if replayed != Replayed::NotADecision {
            self.decisions.insert(place(id));
        }
        let (set, list, mismatched, reason) = match replayed {
            Replayed::NotADecision | Replayed::Same => return,
            Replayed::Differs(reason) => (&mut self.mismatched, &mut self.mismatches, true, reason),
            Replayed::Incomplete(reason) => (&mut self.incomplete, &mut self.gaps, false, reason),
        };
        if set.insert(place(id)) && list.len() < LISTED {
            list.push(Problem { id: Some(id), mismatched, reason });
        }
    }
}

fn place(id: EvidenceId) -> usize {
    id.index() as usize
}
