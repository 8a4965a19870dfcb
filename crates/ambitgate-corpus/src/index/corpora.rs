//! Whose a chunk is, where corpora share a store.
//!
//! A corpus need have no name, and every release's id is `main` by default. A page of another corpus
//! would then look like a withdrawn one, so a stamp has a sample of its release's source ids.

use std::cell::OnceCell;
use std::collections::HashSet;

use ambitgate_core::Digest;
use ambitgate_core::context::Manifest;

use super::{Chunk, ManifestRef};

const SAMPLED: usize = 8;
/// The hexadecimal digits that stand for a source id.
const TAG: usize = 8;

/// The ids with the lowest digests, which few editions change.
pub fn corpus_sample(manifest: &Manifest) -> String {
    let mut digests = Vec::from_iter(manifest.sources().map(|it| Digest::of(it.source_id).0));
    digests.sort_unstable();
    digests.into_iter().take(SAMPLED).map(|it| format!("{:0TAG$x}", tag(Digest(it)))).collect()
}

/// From the end, since the lowest digests all start alike.
fn tag(Digest([.., a, b, c, d]): Digest) -> u32 {
    u32::from_be_bytes([a, b, c, d])
}

pub struct Corpora<'a> {
    own: Corpus<'a>,
    others: Vec<Corpus<'a>>,
}

impl<'a> Corpora<'a> {
    pub fn of(manifest: ManifestRef<'a>) -> Self {
        let corpus = |manifest| Corpus { manifest, tags: OnceCell::new() };
        Self {
            own: corpus(manifest),
            others: manifest.others.iter().copied().map(corpus).collect(),
        }
    }

    /// Whether the chunk names another corpus, or fits one of the other releases better.
    pub fn is_anothers(&self, chunk: &Chunk<'_>) -> bool {
        if self.own.is_named_by(chunk) == Some(false) {
            return true;
        }
        // A page that is the same in two corpora may serve both.
        let serves = || {
            self.own.approves(chunk) && self.own.manifest.release_id() == chunk.context_release_id
        };
        self.others.iter().any(|it| !serves() && it.fit(chunk) > self.own.fit(chunk))
    }

    /// Whether the release that stamped the chunk had little in common with this one.
    pub fn seems_anothers(&self, chunk: &Chunk<'_>) -> bool {
        let sampled = chunk.corpus_sample.len() / TAG;
        sampled > 0
            && self.own.is_named_by(chunk).is_none()
            && self.own.manifest.source(chunk.source_id).is_none()
            && self.own.in_common(chunk) <= sampled / 3
    }
}

struct Corpus<'a> {
    manifest: ManifestRef<'a>,
    tags: OnceCell<HashSet<u32>>,
}

impl Corpus<'_> {
    /// The digest comes last, so that no two releases tie.
    fn fit(&self, chunk: &Chunk<'_>) -> impl Ord {
        (
            self.is_named_by(chunk).map_or(0, |is_named| if is_named { 1 } else { -1 }),
            self.approves(chunk),
            self.in_common(chunk),
            self.manifest.release_id() == chunk.context_release_id,
            self.manifest.source(chunk.source_id).is_some(),
            self.manifest.sha256.0,
        )
    }

    /// `None` unless both have a name.
    fn is_named_by(&self, chunk: &Chunk<'_>) -> Option<bool> {
        self.manifest.corpus.filter(|_| !chunk.corpus.is_empty()).map(|name| name == chunk.corpus)
    }

    fn approves(&self, chunk: &Chunk<'_>) -> bool {
        let source = self.manifest.source(chunk.source_id);
        source.is_some_and(|it| it.content_sha256.is(chunk.source_content_sha256))
    }

    /// How many sources of the chunk's sample this release has.
    fn in_common(&self, chunk: &Chunk<'_>) -> usize {
        let all = || self.manifest.sources().map(|it| tag(Digest::of(it.source_id))).collect();
        let sample = (0..SAMPLED).map_while(|at| chunk.corpus_sample.get(at * TAG..(at + 1) * TAG));
        let sample = sample.filter_map(|it| u32::from_str_radix(it, 16).ok());
        sample.filter(|it| self.tags.get_or_init(all).contains(it)).count()
    }
}
