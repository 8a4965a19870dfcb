//! What a caller sees and does under the write lock. Nothing reaches the store until the commit.

use std::collections::BTreeMap;

use ambitgate_core::{Digest, Time};

use super::Log;
use super::commit::RowCache;
use crate::store::{Batch, Removal, Row, View};
use crate::tree::{self, Frontier};
use crate::{
    Entry, Error, Event, EvidenceId, LogKey, Result, State, Tables, account, clock, pruned,
    snapshot, tables,
};

/// The journal as it stands with everything appended so far, this caller's records included.
pub struct Tx<'a> {
    log: Log<'a>,
    view: &'a dyn View,
    cache: &'a RowCache,
    draft: &'a mut Draft,
    /// What the clock read when this caller's turn began.
    pub(crate) clock: Time,
    account: Option<String>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(
        log: Log<'a>,
        view: &'a dyn View,
        cache: &'a RowCache,
        draft: &'a mut Draft,
    ) -> Self {
        Self { log, view, cache, draft, clock: (log.clock.0)(), account: None }
    }

    /// The time of this caller's records. It is never before an earlier record's.
    pub fn now(&self) -> Time {
        self.clock.max(self.draft.at)
    }

    /// Whether the log is far ahead of a [confirmed](crate::Journal::confirm_clock) clock. Whatever is
    /// granted for a length of time from [`now`](Self::now) would then last too long.
    pub fn time_stands_still(&self) -> bool {
        clock::lags(self.clock, self.draft.at)
    }

    /// The number of records, which is also the index of the next.
    pub fn size(&self) -> u64 {
        self.draft.start + self.draft.leaves.len() as u64
    }

    /// Runs `work`, and charges what it appends to an [account], whose name needs no escaping.
    pub fn on_account<T>(&mut self, name: &str, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.account.replace(name.into());
        let done = work(self);
        self.account = outer;
        done
    }

    /// Appends a record and applies it to the tables. On an error it has done neither.
    pub fn append<E: Event>(&mut self, event: &E) -> Result<EvidenceId> {
        self.log.kinds.get(E::KIND)?;
        self.require_blobs(&event.blobs())?;
        let (now, mark) = (self.now(), self.draft.mark());
        let leaf = Entry::encode(now, self.account.as_deref(), event)?;
        let hash = tree::leaf_hash(&leaf);
        let id = EvidenceId::new(self.size(), hash);

        let mut applied = event.apply(id, now, &mut Applying(self));
        if !E::CHANGES_STATE && self.draft.replaced.len() > mark.replaced {
            let kind = E::KIND;
            applied = Err(Error::Invalid(format!("`{kind}` must declare that it changes state")));
        }
        if let Some(name) = self.account.clone() {
            applied =
                applied.and_then(|()| account::charge_record(&mut Applying(self), &name, &leaf));
        }
        applied.inspect_err(|_| self.draft.undo(mark))?;
        self.draft.leaves.push((hash, leaf));
        self.draft.at = now;
        Ok(id)
    }

    /// Fails with [`Error::NoSuchBlob`] unless all are stored. One that was may have been pruned.
    pub fn require_blobs(&self, digests: &[Digest]) -> Result<()> {
        if digests.is_empty() {
            return Ok(());
        }
        self.log.known_blobs.require(self.view, pruned::latest(self)?, digests)
    }

    pub fn entry(&self, id: EvidenceId) -> Result<Option<Entry>> {
        let Some(place) = id.index().checked_sub(self.draft.start) else {
            return snapshot::stored_entry(self.view, self.draft.start, id);
        };
        let drafted = usize::try_from(place).ok().and_then(|place| self.draft.leaves.get(place));
        let drafted = drafted.filter(|(hash, _)| EvidenceId::new(id.index(), *hash) == id);
        drafted.map(|(hash, leaf)| Entry::from_leaf(id.index(), *hash, leaf.clone())).transpose()
    }

    /// The store as the last commit left it.
    pub(crate) fn view(&self) -> &dyn View {
        self.view
    }

    /// This cannot be undone, so it must be the caller's last step.
    pub(crate) fn remove(&mut self, removal: Removal) {
        self.draft.removal = Some(removal);
    }

    pub(crate) fn key(&self) -> &LogKey {
        &self.draft.key
    }

    /// This cannot be undone, so it must be the caller's last step.
    pub(crate) fn sign_with(&mut self, key: LogKey) {
        self.draft.key = key;
    }
}

impl State for Tx<'_> {
    fn get_raw(&self, key: &str) -> Result<Option<String>> {
        if let Some(json) = self.draft.changes.get(key).or(self.cache.borrow().get(key)) {
            return Ok(json.clone());
        }
        let json = self.view.get_raw(key)?;
        self.cache.borrow_mut().insert(key.into(), json.clone());
        Ok(json)
    }

    fn scan_raw(&self, prefix: &str, from: &str, limit: usize) -> Result<Vec<(String, String)>> {
        let changes = || tables::prefixed(&self.draft.changes, prefix, from);
        let deleted = changes().filter(|(_, json)| json.is_none()).count();
        let stored = self.view.scan_raw(prefix, from, limit.saturating_add(deleted))?;
        let mut rows: BTreeMap<_, _> = stored.into_iter().map(|(k, v)| (k, Some(v))).collect();
        rows.extend(changes().map(|(key, json)| (key.clone(), json.clone())));
        Ok(rows.into_iter().filter_map(|(key, json)| Some((key, json?))).take(limit).collect())
    }
}

/// The tables as an event's `apply` gets them. A [`Tx`] itself cannot change them.
struct Applying<'t, 'a>(&'t mut Tx<'a>);

impl State for Applying<'_, '_> {
    fn get_raw(&self, key: &str) -> Result<Option<String>> {
        self.0.get_raw(key)
    }

    fn scan_raw(&self, prefix: &str, from: &str, limit: usize) -> Result<Vec<(String, String)>> {
        self.0.scan_raw(prefix, from, limit)
    }
}

impl Tables for Applying<'_, '_> {
    fn set_raw(&mut self, key: String, json: Option<String>) {
        let replaced = self.0.draft.changes.insert(key.clone(), json);
        self.0.draft.replaced.push((key, replaced));
    }
}

/// What the next commit will hold.
pub(super) struct Draft {
    /// The index of the first leaf.
    start: u64,
    leaves: Vec<(Digest, Vec<u8>)>,
    changes: BTreeMap<String, Option<String>>,
    /// What `changes` held before each change, so that it can be undone.
    replaced: Vec<(String, Option<Option<String>>)>,
    /// The time of the last record.
    pub at: Time,
    pub key: LogKey,
    removal: Option<Removal>,
}

/// A point to which a [`Draft`] can return.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    leaves: usize,
    replaced: usize,
    at: Time,
}

impl Draft {
    pub fn new(start: u64, at: Time, key: LogKey) -> Self {
        let (leaves, changes, replaced, removal) = Default::default();
        Self { start, leaves, changes, replaced, at, key, removal }
    }

    pub fn is_empty(&self) -> bool {
        self.leaves.is_empty()
    }

    pub fn mark(&self) -> Mark {
        Mark { leaves: self.leaves.len(), replaced: self.replaced.len(), at: self.at }
    }

    pub fn undo(&mut self, mark: Mark) {
        self.leaves.truncate(mark.leaves);
        self.at = mark.at;
        for (key, replaced) in self.replaced.drain(mark.replaced..).rev() {
            match replaced {
                Some(json) => self.changes.insert(key, json),
                None => self.changes.remove(&key),
            };
        }
    }

    /// Adds the leaves to `tree`, and gives what to store.
    pub fn into_batch(self, tree: &mut Frontier) -> Batch {
        let row = |(hash, leaf)| Row { index: tree.size, hashes: tree.push(hash), leaf };
        Batch {
            rows: self.leaves.into_iter().map(row).collect(),
            changes: self.changes,
            is_urgent: false,
            removal: self.removal,
        }
    }
}
