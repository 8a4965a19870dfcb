//! The Merkle tree of RFC 6962, section 2.1.

use std::ops::Range;

use ambitgate_core::{Digest, Hasher};

use crate::Result;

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
        let mut hash = leaf_hash;
        let merged = self.subtrees.len().saturating_sub(self.size.trailing_ones() as usize);
        for left in self.subtrees.drain(merged..).rev() {
            hash = node_hash(left, hash);
            stored.extend(hash.0);
        }
        self.subtrees.push(hash);
        self.size += 1;
        stored
    }

    pub fn root(&self) -> Digest {
        let root = self.subtrees.iter().rev().copied().reduce(|right, left| node_hash(left, right));
        root.unwrap_or_else(|| Digest::of([]))
    }
}

/// The audit path of a leaf, from its sibling up. `stored(index, level)` is the hash at `level`
/// of those that [`Frontier::push`] returned for the leaf at `index`.
pub(crate) fn audit_path(
    index: u64,
    size: u64,
    stored: impl Fn(u64, u32) -> Result<Digest>,
) -> Result<Vec<Digest>> {
    let hash_of = |mut leaves: Range<u64>| {
        let mut subtrees = Vec::new();
        while !leaves.is_empty() {
            let level = (leaves.end - leaves.start).ilog2();
            leaves.start += 1 << level;
            subtrees.push(stored(leaves.start - 1, level)?);
        }
        Ok(Frontier { size: 0, subtrees }.root())
    };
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
