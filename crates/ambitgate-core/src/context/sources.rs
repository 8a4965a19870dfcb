//! The sources of a release, indexed by id in about 70 bytes each plus the id.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::str::FromStr;
use std::sync::OnceLock;

use derive_more::Display;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::{Digest, InvalidDigest, Time};

/// What a release says about one source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub struct SourceState<'a> {
    pub source_id: &'a str,
    pub content_sha256: SourceDigest,
    /// The source is stale from this instant on.
    pub expires_at: Time,
}

/// A digest as a manifest spells it. The gate compares spellings, so letter case is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display)]
#[display("{}", String::from_utf8_lossy(&self.spelling()))]
pub struct SourceDigest {
    digest: Digest,
    /// One bit for each digit that is an upper-case letter.
    upper: u64,
}

impl SourceDigest {
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Whether `text` is this very spelling.
    #[inline]
    pub fn is(&self, text: &str) -> bool {
        <&[u8; 64]>::try_from(text.as_bytes()).is_ok_and(|text| *text == self.spelling())
    }

    #[inline]
    fn spelling(&self) -> [u8; 64] {
        let mut digits = [0; 64];
        const_hex::encode_to_slice(self.digest.0, &mut digits).expect("two digits for each byte");
        if self.upper != 0 {
            let raised = digits.iter_mut().enumerate().filter(|(at, _)| self.upper >> at & 1 == 1);
            raised.for_each(|(_, digit)| digit.make_ascii_uppercase());
        }
        digits
    }
}

impl From<Digest> for SourceDigest {
    fn from(digest: Digest) -> Self {
        Self { digest, upper: 0 }
    }
}

impl FromStr for SourceDigest {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, InvalidDigest> {
        let lower = Self::from(text.parse::<Digest>()?);
        if lower.is(text) {
            return Ok(lower);
        }
        let upper =
            text.bytes().rev().fold(0, |bits, b| bits << 1 | u64::from(b.is_ascii_uppercase()));
        Ok(Self { upper, ..lower })
    }
}

crate::serde_as_text!(SourceDigest);

/// How many ids [`Sources::prefetch`] takes at once.
pub(super) const PREFETCHED: usize = 32;
/// Fewer sources than this stay in the processor's cache by themselves.
const FITS_IN_CACHE: usize = 20_000;

#[derive(Default)]
pub(super) struct Sources {
    ids: String,
    entries: Vec<Entry>,
    /// Positions in `entries`, by the hash of the id.
    index: OnceLock<HashTable<u32>>,
    hasher: RandomState,
}

/// One cache line.
#[repr(align(64))]
struct Entry {
    /// Offsets into `ids`, which the limit on a manifest's size keeps within 32 bits.
    id: (u32, u32),
    content_sha256: SourceDigest,
    expires_at: Time,
}

impl Sources {
    /// Adds a source. All of them come before the first lookup.
    pub fn push(&mut self, state: SourceState<'_>) {
        let SourceState { source_id, content_sha256, expires_at } = state;
        let start = self.ids.len() as u32;
        self.ids.push_str(source_id);
        self.entries.push(Entry { id: (start, self.ids.len() as u32), content_sha256, expires_at });
    }

    /// Built at its first use, when a large manifest's text is no longer in memory beside it.
    #[inline]
    pub fn index(&self) -> &HashTable<u32> {
        self.index.get_or_init(|| {
            let mut index = HashTable::with_capacity(self.entries.len());
            let hash = |at: &u32| self.hasher.hash_one(self.id(&self.entries[*at as usize]));
            for at in 0..self.entries.len() as u32 {
                index.insert_unique(hash(&at), at, hash);
            }
            index
        })
    }

    #[inline]
    pub fn get(&self, source_id: &str) -> Option<SourceState<'_>> {
        self.position(source_id).map(|at| self.state(&self.entries[at]))
    }

    #[inline]
    pub fn position(&self, source_id: &str) -> Option<usize> {
        let same = |at: &u32| self.id(&self.entries[*at as usize]) == source_id;
        self.index().find(self.hasher.hash_one(source_id), same).map(|at| *at as usize)
    }

    /// Pulls into the processor's cache what [`Self::get`] will read for these ids.
    ///
    /// In a large release each lookup is a chain of cache misses. Following all the chains one link
    /// at a time lets the misses overlap, where lookup after lookup would wait for each in turn.
    pub fn prefetch<'a>(&self, source_ids: impl Iterator<Item = &'a str>) {
        if self.entries.len() < FITS_IN_CACHE {
            return;
        }
        let mut hashes = [0; PREFETCHED];
        let count = hashes
            .iter_mut()
            .zip(source_ids)
            .map(|(hash, id)| *hash = self.hasher.hash_one(id))
            .count();
        let mut links = [0; PREFETCHED];
        let links = &mut links[..count];
        for (link, hash) in links.iter_mut().zip(hashes) {
            *link = self.index().iter_hash(hash).next().copied().unwrap_or_default();
        }
        for link in links.iter_mut() {
            *link = self.entries[*link as usize].id.0;
        }
        black_box(links.iter().fold(0, |sum, start| sum ^ self.ids.as_bytes()[*start as usize]));
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = SourceState<'_>> + ExactSizeIterator {
        self.entries.iter().map(|entry| self.state(entry))
    }

    #[inline]
    fn state(&self, entry: &Entry) -> SourceState<'_> {
        let Entry { content_sha256, expires_at, .. } = *entry;
        SourceState { source_id: self.id(entry), content_sha256, expires_at }
    }

    #[inline]
    fn id(&self, entry: &Entry) -> &str {
        &self.ids[entry.id.0 as usize..entry.id.1 as usize]
    }
}
