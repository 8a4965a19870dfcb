//! The Merkle tree of RFC 6962, section 2.1.

use std::ops::Range;

use ambitgate_core::{Digest, Hasher};

use crate::store::View;
use crate::{Error, Result};

pub(crate) fn leaf_hash(leaf: &[u8]) -> Digest {
    Hasher::default().update([0]).update(leaf).finish()
}

fn node_hash(left: Digest, right: Digest) -> Digest {
    Hasher::default().update([1]).update(left.0).update(right.0).finish()
}

/// The right edge of a tree, which is all that growing it needs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Frontier {
    pub size: u64,
    /// The root of each complete subtree, largest first: one for each bit set in `size`.
    pub subtrees: Vec<Digest>,
}

impl Frontier {
    /// Adds a leaf. Returns the hashes stored with it: its own, then the root of each subtree
    /// that it completes, of 2, 4, 8… leaves.
    pub fn push(&mut self, leaf_hash: Digest) -> Vec<u8> {
        let mut stored = leaf_hash.0.to_vec();
        self.push_subtree(0, leaf_hash, |hash| stored.extend(hash.0));
        stored
    }

    /// This tree grown to `size` by stored hashes, of which it reads a logarithmic number.
    pub fn grown_to(mut self, size: u64, view: &dyn View) -> Result<Self> {
        for (level, hash) in stored_subtrees(view, self.size..size)? {
            self.push_subtree(level, hash, |_| ());
        }
        Ok(self)
    }

    pub fn root(&self) -> Digest {
        root_of(self.subtrees.iter().copied())
    }

    /// Adds `2^level` leaves, where the size is a multiple of that.
    fn push_subtree(&mut self, level: u32, mut hash: Digest, mut completed: impl FnMut(Digest)) {
        let merging = (self.size >> level).trailing_ones() as usize;
        for left in self.subtrees.drain(self.subtrees.len().saturating_sub(merging)..).rev() {
            hash = node_hash(left, hash);
            completed(hash);
        }
        self.subtrees.push(hash);
        self.size += 1 << level;
    }
}

/// The leaves' hashes of some neighbouring records, which is all that a prune keeps of them.
pub(crate) struct Run {
    /// The tree before them. With it, they give every hash that was stored with the records.
    pub start: Frontier,
    pub leaves: Vec<Digest>,
}

impl Run {
    /// Few enough to hash again at each look-up, and enough that `start` adds little.
    pub const MAX_LEAVES: usize = 256;

    /// The run that has the record at `index`.
    pub fn with(view: &dyn View, index: u64) -> Result<Option<Self>> {
        let found = view.remnant_from(&Self::key_of(index))?;
        let run = found.and_then(|(key, bytes)| Self::decode(&bytes).filter(|it| it.key() == key));
        Ok(run.filter(|run| run.start.size <= index))
    }

    pub fn key(&self) -> String {
        Self::key_of(self.start.size.saturating_add(self.leaves.len() as u64 - 1))
    }

    pub fn encode(&self) -> Vec<u8> {
        let hashes = self.start.subtrees.iter().chain(&self.leaves).flat_map(|hash| hash.0);
        self.start.size.to_be_bytes().into_iter().chain(hashes).collect()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (size, hashes) = bytes.split_first_chunk()?;
        let size = u64::from_be_bytes(*size);
        let mut hashes = hashes.as_chunks().0.iter().copied().map(Digest);
        let subtrees = hashes.by_ref().take(size.count_ones() as usize).collect();
        let run = Self { start: Frontier { size, subtrees }, leaves: hashes.collect() };
        (!run.leaves.is_empty()).then_some(run)
    }

    fn key_of(last: u64) -> String {
        format!("hashes/{last:020}")
    }
}

/// The hashes that are stored with a record, or that were until it was pruned.
pub(crate) fn stored_hashes(view: &dyn View, index: u64) -> Result<Option<Vec<u8>>> {
    if let Some(hashes) = view.hashes(index)? {
        return Ok(Some(hashes));
    }
    let Some(Run { mut start, leaves }) = Run::with(view, index)? else { return Ok(None) };
    let place = (index - start.size) as usize;
    leaves.iter().take(place).for_each(|&leaf| start.push_subtree(0, leaf, |_| ()));
    Ok(leaves.get(place).map(|&leaf| start.push(leaf)))
}

fn root_of(subtrees: impl DoubleEndedIterator<Item = Digest>) -> Digest {
    subtrees.rev().reduce(|right, left| node_hash(left, right)).unwrap_or_else(|| Digest::of([]))
}

/// The level and root of each of the fewest complete subtrees that cover `leaves`, in order.
fn stored_subtrees(view: &dyn View, mut leaves: Range<u64>) -> Result<Vec<(u32, Digest)>> {
    let mut subtrees = Vec::new();
    while !leaves.is_empty() {
        let level = (leaves.end - leaves.start).ilog2().min(leaves.start.trailing_zeros());
        leaves.start += 1 << level;
        let last = leaves.start - 1;
        let hashes = stored_hashes(view, last)?.unwrap_or_default();
        let hash = hashes.as_chunks().0.get(level as usize).copied().map(Digest);
        let lacking = || Error::Damaged(format!("the hashes of record {last} are missing"));
        subtrees.push((level, hash.ok_or_else(lacking)?));
    }
    Ok(subtrees)
}

/// The audit path of a leaf, from its sibling up.
pub(crate) fn audit_path(view: &dyn View, index: u64, size: u64) -> Result<Vec<Digest>> {
    let hash_of = |leaves| Ok(root_of(stored_subtrees(view, leaves)?.into_iter().map(|s| s.1)));
    siblings(index, size).into_iter().map(hash_of).collect()
}

/// The root to which an audit path leads, or `None` if it cannot belong to that leaf and size.
pub(crate) fn root_of_path(index: u64, size: u64, leaf: Digest, path: &[Digest]) -> Option<Digest> {
    let siblings = siblings(index, size);
    (index < size && siblings.len() == path.len()).then(|| {
        siblings.iter().zip(path).fold(leaf, |hash, (leaves, &sibling)| {
            if leaves.start > index { node_hash(hash, sibling) } else { node_hash(sibling, hash) }
        })
    })
}

/// The leaves under each node of an audit path.
fn siblings(index: u64, size: u64) -> Vec<Range<u64>> {
    let (mut around, mut siblings) = (0..size, Vec::new());
    while around.end - around.start > 1 {
        let middle = around.start + (1 << (around.end - around.start - 1).ilog2());
        let (left, right) = (around.start..middle, middle..around.end);
        let (own, sibling) = if index < middle { (left, right) } else { (right, left) };
        around = own;
        siblings.push(sibling);
    }
    siblings.reverse();
    siblings
}
