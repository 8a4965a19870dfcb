//! The contract that a store meets. A store keeps bytes and takes locks; hashing, signing and
//! checking are the journal's.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use ambitgate_core::Digest;

use crate::{Error, EvidenceId, Result, State};

/// [`View::rows`] stops at about this many bytes.
pub const PAGE_BYTES: usize = 4 << 20;
/// [`View::rows`] stops at this many rows.
pub const PAGE_ROWS: usize = 4096;

/// Where a journal is kept.
pub trait Store: Send + Sync {
    /// A consistent view of every commit that has returned, in any process. It blocks no writer.
    fn read(&self) -> Result<Box<dyn View + '_>>;

    /// Waits for the log's write lock, which excludes every other writer in every process.
    fn write(&self) -> Result<Box<dyn Transaction + '_>> {
        Err(Error::ReadOnly)
    }

    /// Stores a blob durably, if it has that digest. It appears whole or not at all, and storing
    /// it again is harmless.
    fn put_blob(&self, _digest: Digest, _bytes: &[u8]) -> Result<()> {
        Err(Error::ReadOnly)
    }

    /// A consistent view of the search index, if there is one.
    fn index(&self) -> Result<Option<Box<dyn IndexView + '_>>> {
        Ok(None)
    }

    /// Adds to the search index, without the log's write lock. Does nothing if the index no
    /// longer ends at `update.found`.
    fn update_index(&self, _update: &IndexUpdate) -> Result<()> {
        Err(Error::ReadOnly)
    }

    /// Takes the records before `start` out of the index's lists of `terms`, and out of its counts.
    fn trim_index(&self, _terms: &[Term], _start: u64) -> Result<()> {
        Err(Error::ReadOnly)
    }

    /// Fails unless a commit may have a [`Removal`].
    fn require_prunable(&self) -> Result<()> {
        Err(Error::ReadOnly)
    }

    /// If this store reads pruned records from an archive: the store that they were pruned from.
    fn without_archive(&self) -> Option<&dyn Store> {
        None
    }

    /// Where values are [held](crate::Journal::hold), if anywhere.
    fn holding(&self) -> Option<&dyn Holding> {
        None
    }

    /// When a call last found the store's server out of reach.
    fn last_outage(&self) -> Option<Instant> {
        None
    }
}

/// The log, its tables and its blobs at one moment.
pub trait View: State {
    /// What the last commit gave as the head. `None` before the first.
    fn head(&self) -> Result<Option<Vec<u8>>>;

    /// A size that the log is known to have had before this view, apart from what its head says.
    fn least_size(&self) -> u64 {
        0
    }

    /// The first rows in `range`, in order: a page at most, but one at least if there is any.
    fn rows(&self, range: Range<u64>) -> Result<Vec<Row>>;

    /// The `hashes` of one row.
    fn hashes(&self, index: u64) -> Result<Option<Vec<u8>>>;

    /// Of the values that [removals](Removal) have left, the first whose key is `key` or follows it.
    fn remnant_from(&self, _key: &str) -> Result<Option<(String, Vec<u8>)>> {
        Ok(None)
    }

    fn has_blob(&self, digest: Digest) -> Result<bool>;

    /// Gives a blob's parts to `visit`, in order. `false` if there is no such blob.
    fn blob(&self, digest: Digest, visit: &mut dyn FnMut(&[u8])) -> Result<bool>;

    /// The digest of every blob.
    fn blobs(&self) -> Result<Vec<Digest>>;

    /// Whether the derived tables are kept here. An archive has only what they derive from.
    fn keeps_tables(&self) -> bool {
        true
    }
}

/// Holds the write lock, and views the latest commit. Dropping it changes nothing.
pub trait Transaction: View {
    /// Writes part of a transaction that is too large to hold in memory.
    fn stage(&mut self, batch: &Batch) -> Result<()>;

    /// Writes `batch` and `head`, and returns once all is durable.
    fn commit(self: Box<Self>, batch: &Batch, head: &[u8]) -> Result<()>;
}

/// Erasable values by key. Each appears whole or not at all, and need not survive a crash.
pub trait Holding {
    fn put(&self, key: &str, bytes: &[u8]) -> Result<()>;

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>>;

    fn erase(&self, key: &str) -> Result<()>;

    /// In any order, and perhaps repeated.
    fn keys(&self) -> Result<Vec<String>>;
}

/// A stored record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub index: u64,
    /// The leaf's hash, then the root of each subtree that this leaf completes.
    pub hashes: Vec<u8>,
    pub leaf: Vec<u8>,
}

/// New records, and the rows of tables that they set or (with `None`) delete.
#[derive(Debug, Default)]
pub struct Batch {
    pub rows: Vec<Row>,
    pub changes: BTreeMap<String, Option<String>>,
    /// Whether it may use the space that the store keeps for a full disk.
    pub is_urgent: bool,
    pub removal: Option<Removal>,
}

/// What a prune deletes, and the remnants that it leaves instead: values by key, which only the
/// journal understands.
#[derive(Debug, Default)]
pub struct Removal {
    /// By index.
    pub records: Vec<u64>,
    pub blobs: Vec<Digest>,
    /// The keys of remnants to delete.
    pub discarded: Vec<Range<String>>,
    /// Remnants to set.
    pub remnants: BTreeMap<String, Vec<u8>>,
}

/// The search index at one moment.
pub trait IndexView {
    /// The last record that is indexed.
    fn last(&self) -> Result<Option<EvidenceId>>;

    /// Of a term's blocks, the first that ends at or after `index`.
    fn block_from(&self, term: &Term, index: u64) -> Result<Option<Block>>;

    /// Of a term's blocks, the last that ends before `index`.
    fn block_before(&self, term: &Term, index: u64) -> Result<Option<Block>>;

    /// Gives every block to `visit`, by field, value and end.
    fn each_block(&self, visit: &mut dyn FnMut(Term, Block) -> Result<()>) -> Result<()>;

    /// How many records have the term.
    fn count(&self, term: &Term) -> Result<u64>;

    /// A field's values with their counts, by falling count and then in byte order.
    fn top(&self, field: &str, limit: usize) -> Result<Vec<(String, u64)>>;
}

/// A field and a value.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    pub field: String,
    pub value: String,
}

/// Some neighbouring records that have a term.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Block {
    /// The index of the last of them.
    pub last: u64,
    /// How far each is before `last`, in log order, as little-endian 16-bit numbers.
    pub gaps: Vec<u8>,
}

impl Block {
    /// The number of records.
    pub fn count(&self) -> usize {
        self.gaps.len() / 2
    }

    /// The same block without the records before `start`. It may be left with none.
    pub fn since(&self, start: u64) -> Self {
        let is_left = |gap: &&[u8; 2]| self.last >= start + u64::from(u16::from_le_bytes(**gap));
        let gaps = self.gaps.as_chunks().0.iter().filter(is_left).flatten().copied();
        Self { last: self.last, gaps: gaps.collect() }
    }
}

/// The terms of a run of records.
#[derive(Debug)]
pub struct IndexUpdate {
    /// Where the index ended when this update was prepared.
    pub found: Option<EvidenceId>,
    /// Whether to discard what the index holds, because it describes another log.
    pub afresh: bool,
    pub last: EvidenceId,
    /// New blocks, in order.
    pub blocks: Vec<(Term, Block)>,
}

/// Raise this when a kind of record that has been released gets other search terms. An index of
/// another version counts as none, so it is built again and no search misses a record meanwhile.
const INDEX_VERSION: &str = "v2 ";

/// How a store keeps the place where its index ends.
pub(crate) fn encode_progress(last: EvidenceId) -> String {
    format!("{INDEX_VERSION}{last}")
}

pub(crate) fn decode_progress(stored: &[u8]) -> Option<EvidenceId> {
    str::from_utf8(stored).ok()?.strip_prefix(INDEX_VERSION)?.parse().ok()
}

macro_rules! store_behind {
    ($pointer:ty) => {
        impl<S: Store + ?Sized> Store for $pointer {
            fn read(&self) -> Result<Box<dyn View + '_>> {
                (**self).read()
            }

            fn write(&self) -> Result<Box<dyn Transaction + '_>> {
                (**self).write()
            }

            fn put_blob(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
                (**self).put_blob(digest, bytes)
            }

            fn index(&self) -> Result<Option<Box<dyn IndexView + '_>>> {
                (**self).index()
            }

            fn update_index(&self, update: &IndexUpdate) -> Result<()> {
                (**self).update_index(update)
            }

            fn trim_index(&self, terms: &[Term], start: u64) -> Result<()> {
                (**self).trim_index(terms, start)
            }

            fn require_prunable(&self) -> Result<()> {
                (**self).require_prunable()
            }

            fn without_archive(&self) -> Option<&dyn Store> {
                (**self).without_archive()
            }

            fn holding(&self) -> Option<&dyn Holding> {
                (**self).holding()
            }

            fn last_outage(&self) -> Option<Instant> {
                (**self).last_outage()
            }
        }
    };
}

store_behind!(Box<S>);
store_behind!(std::sync::Arc<S>);

/// Bytes stored under another's digest could never be put right.
pub(crate) fn require_digest(bytes: &[u8], digest: Digest) -> Result<()> {
    if Digest::of(bytes) != digest {
        return Err(Error::Invalid(format!("the blob's digest is not `{digest}`")));
    }
    Ok(())
}

/// Fails if commits that were answered are gone from a log of `size` records.
pub(crate) fn require_no_loss(view: &dyn View, size: u64) -> Result<()> {
    match view.least_size() {
        had if had > size => Err(Error::Damaged(format!(
            "it has {size} records, but has had {had}: the latest were lost or cut off; \
             restore them, or delete its `-size` file to go on without them"
        ))),
        _ => Ok(()),
    }
}

/// A count or an index as databases take it.
pub(crate) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
