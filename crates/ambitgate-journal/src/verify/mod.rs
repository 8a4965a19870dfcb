//! Checking a whole journal.

mod pruned;

use std::collections::BTreeMap;
use std::thread;

use ambitgate_core::text::quote;
use ambitgate_core::{Digest, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::head::Head;
use crate::pruned::Border;
use crate::search::{IndexCheck, Sums};
use crate::store::{self, Row, View};
use crate::tree::{self, Frontier};
use crate::{
    Checkpoint, Elsewhere, Entry, Error, EvidenceId, Journal, Kinds, LogVerifier, MemoryTables,
    Result, Store, blobs, rotation, scan, tables,
};

/// One edit can fault every later record; more faults than this would bury the first.
const MAX_FAULTS: usize = 50;

/// The result of [`Journal::verify`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub valid: bool,
    /// How many records the log has.
    pub records: u64,
    /// The root of the tree of those records.
    pub root: Digest,
    /// What does not hold. Empty if and only if `valid`.
    pub faults: Vec<String>,
    /// The records that are pruned. Only their hashes were checked, since no archive was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<Elsewhere>,
}

impl Journal {
    /// Checks every record and stored hash, the order of times, the cited blobs, the derived
    /// tables, the search index, and that one of `keys` signed the head. With an `earlier`
    /// checkpoint, also that the log has only grown since.
    ///
    /// Damage is a fault. An error means that the check could not be made.
    pub fn verify(&self, keys: &[LogVerifier], earlier: Option<&str>) -> Result<Verification> {
        let earlier: Option<Checkpoint> = earlier.map(str::parse).transpose()?;
        let once = |store: &dyn Store| {
            thread::scope(|scope| {
                let index = IndexCheck::start(scope, store)?;
                let view = store.read();
                Ok(self
                    .audit(view.as_deref().map_err(Clone::clone), keys, earlier.clone(), index)?
                    .0)
            })
        };
        let holds = |found: &Result<Verification>| found.as_ref().is_ok_and(|it| it.valid);
        // A large blob is a file, which no snapshot keeps.
        let verify = |store| self.despite_prunes(|| once(store), holds);
        // The archive must not cover up for what the store itself should have.
        match self.store.without_archive().map(verify).transpose()? {
            Some(alone) if !alone.valid || alone.elsewhere.is_none() => Ok(alone),
            _ => verify(&*self.store),
        }
    }

    /// The result, and the tables that the records give.
    pub(crate) fn audit(
        &self,
        view: Result<&(dyn View + '_)>,
        keys: &[LogVerifier],
        earlier: Option<Checkpoint>,
        index: Option<IndexCheck<'_>>,
    ) -> Result<(Verification, MemoryTables)> {
        let mut audit = Audit::new(&self.kinds, earlier, index);
        let outcome = view.and_then(|view| audit.run(view, keys));
        audit.faults.note(outcome)?;
        // Beside records that do not hold, the index may be the one that is right.
        if let Some(index) = audit.index.filter(|_| audit.faults.listed.is_empty()) {
            audit.faults.note(index.finish())?;
        }
        let faults = audit.faults.finish();
        let (records, root) = (audit.tree.size, audit.tree.root());
        let (valid, elsewhere) = (faults.is_empty(), audit.elsewhere);
        Ok((Verification { valid, records, root, faults, elsewhere }, audit.tables))
    }
}

struct Audit<'a> {
    kinds: &'a Kinds,
    earlier: Option<Checkpoint>,
    /// The root that the records gave at the earlier checkpoint's size.
    earlier_root: Option<Digest>,
    tree: Frontier,
    /// Whether the stored hashes have agreed so far. After one differs, all above it do.
    hashes_agree: bool,
    next_index: u64,
    last_time: Time,
    tables: MemoryTables,
    /// Each cited blob, with the first record that cites it.
    cited: BTreeMap<Digest, u64>,
    index: Option<IndexCheck<'a>>,
    elsewhere: Option<Elsewhere>,
    faults: Faults,
}

/// What can be learnt from one row alone.
struct Examined {
    index: u64,
    stored_hashes: Vec<u8>,
    leaf_hash: Digest,
    content: Result<Content>,
}

struct Content {
    at: Time,
    blobs: Vec<Digest>,
    /// What its terms add to the check of the search index.
    index_sum: u64,
    /// The record, if it changes tables.
    to_fold: Option<Entry>,
}

impl<'a> Audit<'a> {
    fn new(kinds: &'a Kinds, earlier: Option<Checkpoint>, index: Option<IndexCheck<'a>>) -> Self {
        let tree = Frontier::default();
        Self {
            kinds,
            earlier_root: earlier.as_ref().filter(|c| c.size() == 0).map(|_| tree.root()),
            earlier,
            tree,
            hashes_agree: true,
            next_index: 0,
            last_time: Time::MIN,
            tables: MemoryTables::default(),
            cited: BTreeMap::new(),
            index,
            elsewhere: None,
            faults: Faults::default(),
        }
    }

    fn run(&mut self, view: &dyn View, keys: &[LogVerifier]) -> Result<()> {
        let head = view.head().and_then(|json| json.as_deref().map(Head::decode).transpose());
        let head = self.faults.note(head)?.flatten();
        let (kinds, size) = (self.kinds, head.as_ref().map_or(0, |head| head.size));
        let border = Border::of(view)?;
        let start = border.as_ref().map_or(0, Border::start);
        self.index.iter().for_each(|index| index.begin_at(start));
        border.into_iter().try_for_each(|border| self.pruned(view, border))?;
        let sums = self.index.as_ref().map(|index| index.sums.clone());
        let examine = |row| examine(kinds, sums.as_ref(), row);
        for range in [start..size, size.max(start)..u64::MAX] {
            scan::rows(view, range, examine, |row| self.record(row))?;
        }
        self.head(head.as_ref(), keys)?;
        self.consistency(keys)?;
        self.faults.note(store::require_no_loss(view, size))?;
        for (&digest, index) in &self.cited {
            if self.faults.note(blobs::read_checked(view, digest, |_| ()))? == Some(false) {
                self.faults.add(format!("blob {digest}, cited by record {index}, is missing"));
            }
        }
        if view.keeps_tables() { self.stored_tables(view) } else { Ok(()) }
    }

    /// Adds a leaf to the tree, and returns the hashes that belong with its record.
    fn grow(&mut self, leaf_hash: Digest) -> Vec<u8> {
        let hashes = self.tree.push(leaf_hash);
        if self.earlier.as_ref().is_some_and(|earlier| earlier.size() == self.tree.size) {
            self.earlier_root = Some(self.tree.root());
        }
        hashes
    }

    fn cite(&mut self, blobs: Vec<Digest>, index: u64) {
        blobs.into_iter().for_each(|digest| _ = self.cited.entry(digest).or_insert(index));
    }

    fn record(&mut self, row: Examined) -> Result<()> {
        let index = row.index;
        if index != self.next_index {
            self.faults.add(match index.saturating_sub(self.next_index) {
                0 => format!("record {index} is out of order"),
                1 => format!("record {} is missing", self.next_index),
                _ => format!("records {} to {} are missing", self.next_index, index - 1),
            });
            self.hashes_agree = false;
        }
        self.next_index = index + 1;

        let hashes = self.grow(row.leaf_hash);
        if !row.stored_hashes.starts_with(&row.leaf_hash.0) {
            self.faults.add(format!("record {index} does not match its hash"));
            self.hashes_agree = false;
        } else if self.hashes_agree && hashes != row.stored_hashes {
            self.faults
                .add(format!("the tree's hashes at record {index} do not match the records"));
            self.hashes_agree = false;
        }

        let Some(content) = self.faults.note(row.content)? else { return Ok(()) };
        if content.at < self.last_time {
            self.faults.add(format!("record {index} is dated before the record that it follows"));
        }
        self.last_time = content.at;
        if let Some(check) = &mut self.index {
            check.count(EvidenceId::new(index, row.leaf_hash), content.index_sum);
        }
        self.cite(content.blobs, index);
        if let Some(entry) = content.to_fold
            && let Err(error) = self.kinds.apply(&entry, &mut self.tables)
        {
            self.faults.add(format!("record {index} cannot follow those before it: {error}"));
        }
        Ok(())
    }

    fn head(&mut self, head: Option<&Head>, keys: &[LogVerifier]) -> Result<()> {
        let records = self.tree.size;
        let Some(head) = head else {
            if records > 0 {
                self.faults.note::<()>(Err(Head::missing()))?;
            }
            return Ok(());
        };
        self.faults.note(head.require_signer(keys))?;
        if head.size != records {
            self.faults.add(format!("the head covers {} records, but {records} exist", head.size));
        } else if head.tree() != self.tree {
            self.faults.note::<()>(Err(Head::mismatch()))?;
        } else if head.at != self.last_time {
            self.faults.add("the head's time is not that of the last record".into());
        }
        Ok(())
    }

    fn consistency(&mut self, keys: &[LogVerifier]) -> Result<()> {
        let Some(earlier) = &self.earlier else { return Ok(()) };
        // The signed head vouches for the records that name the log's former keys.
        let retired = rotation::retired_keys(&self.tables)?;
        if !keys.iter().chain(&retired).any(|key| earlier.is_signed_by(key)) {
            self.faults.add("the earlier checkpoint is not signed by this log's key".into());
        }
        let (then, now) = (earlier.size(), self.tree.size);
        match self.earlier_root {
            Some(root) if root == earlier.root() => {}
            Some(_) => self.faults.add(format!(
                "the first {then} records are not those of the earlier checkpoint: \
                 history was rewritten"
            )),
            None => self.faults.add(format!(
                "the earlier checkpoint covers {then} records, but only {now} exist: \
                 the journal was cut off"
            )),
        }
        Ok(())
    }

    fn stored_tables(&mut self, view: &dyn View) -> Result<()> {
        let mut unseen: BTreeMap<_, _> = self.tables.0.iter().collect();
        tables::each_page(view, |page| {
            for (key, stored) in page {
                let fault = match unseen.remove(&key) {
                    Some(derived) if *derived == stored => continue,
                    Some(_) => "differs from what the records give",
                    None => "comes from no record",
                };
                self.faults.add(format!("table row {} {fault}", quote(&key)));
            }
            Ok(())
        })?;
        for key in unseen.keys() {
            self.faults.add(format!("table row {} is missing", quote(key)));
        }
        Ok(())
    }
}

fn examine(kinds: &Kinds, sums: Option<&Sums>, row: Row) -> Examined {
    let leaf_hash = tree::leaf_hash(&row.leaf);
    let entry = Entry::from_leaf(row.index, leaf_hash, row.leaf);
    let content = entry.and_then(|entry| {
        let kind = kinds
            .get(&entry.kind)
            .map_err(|error| Error::Damaged(format!("record {}: {error}", row.index)))?;
        let (sums, mut terms) = (sums.filter(|it| it.covers(row.index)), Vec::with_capacity(32));
        let blobs = (kind.describe)(&entry, &mut |field, value| {
            terms.extend(sums.map(|sums| sums.term(field, value)));
        })?;
        let index_sum = sums.map_or(0, |sums| sums.of_record(row.index, terms));
        let changes_state = kind.changes_state || entry.account().is_some();
        Ok(Content { at: entry.at, blobs, index_sum, to_fold: changes_state.then_some(entry) })
    });
    Examined { index: row.index, stored_hashes: row.hashes, leaf_hash, content }
}

#[derive(Default)]
struct Faults {
    listed: Vec<String>,
    unlisted: u64,
}

impl Faults {
    fn add(&mut self, fault: String) {
        if self.listed.len() < MAX_FAULTS {
            self.listed.push(fault);
        } else {
            self.unlisted += 1;
        }
    }

    /// Turns damage into a fault, and passes other errors on.
    fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        if let Err(Error::Damaged(fault)) = result {
            self.add(fault);
            return Ok(None);
        }
        result.map(Some)
    }

    fn finish(mut self) -> Vec<String> {
        if self.unlisted > 0 {
            self.listed.push(format!("and {} more", self.unlisted));
        }
        self.listed
    }
}
