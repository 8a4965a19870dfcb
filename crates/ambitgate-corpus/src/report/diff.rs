//! What one release admits that another did not, and the reverse.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use ambitgate_core::Time;
use ambitgate_core::context::SourceState;
use serde::Serialize;

use crate::{Published, Reason};

/// The differences between two releases. Each list is in order of id.
#[derive(Debug, Default, Serialize)]
pub struct Diff<'a> {
    pub added: Vec<Change<'a>>,
    pub changed: Vec<Change<'a>>,
    /// The same content under another id.
    pub renamed: Vec<Change<'a>>,
    /// The same content with a later expiry.
    pub renewed: Vec<Change<'a>>,
    /// The same content with an earlier expiry.
    pub shortened: Vec<Change<'a>>,
    pub removed: Vec<Change<'a>>,
    pub unchanged: usize,
}

/// One source that differs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change<'a> {
    pub source_id: &'a str,
    pub owner: Option<&'a str>,
    /// In the newer release; absent if it was removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// Its id before it was renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<&'a str>,
    /// Why it was removed, if it is still in the corpus.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

impl<'a> Diff<'a> {
    pub fn between(old: &'a Published, new: &'a Published) -> Self {
        let change = |state: SourceState<'a>, from| Change {
            source_id: state.source_id,
            owner: new.owner(state.source_id),
            expires_at: Some(state.expires_at),
            from,
            reason: None,
        };
        let (mut diff, mut added) = (Self::default(), Vec::new());
        for after in new.manifest().sources() {
            match old.manifest().source(after.source_id) {
                None => added.push(after),
                Some(before) if before == after => diff.unchanged += 1,
                Some(before) if before.content_sha256 != after.content_sha256 => {
                    diff.changed.push(change(after, None));
                }
                Some(before) if before.expires_at < after.expires_at => {
                    diff.renewed.push(change(after, None));
                }
                Some(_) => diff.shortened.push(change(after, None)),
            }
        }
        // What the new build saw and left out is still there, so it was not renamed.
        let gone =
            old.manifest().sources().filter(|s| new.manifest().source(s.source_id).is_none());
        let (left_out, mut gone): (Vec<_>, Vec<_>) = gone.partition(|before| {
            new.left_out_for(before.source_id).is_some_and(|reason| reason != Reason::Missing)
        });
        // Among copies of one content, a file that kept its name is the likelier match.
        let file_name = |state: &SourceState<'a>| state.source_id.rsplit('/').next();
        let mut renames = pair(&mut gone, &mut added, |s| (s.content_sha256, file_name(s)));
        renames.extend(pair(&mut gone, &mut added, |state| state.content_sha256));

        diff.added = added.into_iter().map(|after| change(after, None)).collect();
        diff.renamed = renames.into_iter().map(|(from, after)| change(after, Some(from))).collect();
        diff.removed.extend(gone.iter().chain(&left_out).map(
            |&SourceState { source_id, .. }| {
                let owner = new.owner(source_id).or(old.owner(source_id));
                let reason = new.left_out_for(source_id);
                Change { source_id, owner, expires_at: None, from: None, reason }
            },
        ));
        diff.renamed.sort_by_key(|change| change.source_id);
        diff.removed.sort_by_key(|change| change.source_id);
        diff
    }

    /// Each list, under the name that it has in JSON.
    pub fn kinds(&self) -> [(&'static str, &[Change<'a>]); 6] {
        [
            ("added", &self.added),
            ("changed", &self.changed),
            ("renamed", &self.renamed),
            ("renewed", &self.renewed),
            ("shortened", &self.shortened),
            ("removed", &self.removed),
        ]
    }

    pub fn is_empty(&self) -> bool {
        self.kinds().iter().all(|(_, changes)| changes.is_empty())
    }
}

/// Takes out of both lists the sources that agree on `key`, as pairs of old id and new state.
fn pair<'a, K: Hash + Eq>(
    gone: &mut Vec<SourceState<'a>>,
    added: &mut Vec<SourceState<'a>>,
    key: impl Fn(&SourceState<'a>) -> K,
) -> Vec<(&'a str, SourceState<'a>)> {
    let mut waiting = HashMap::<K, VecDeque<_>>::new();
    for before in gone.drain(..) {
        waiting.entry(key(&before)).or_default().push_back(before);
    }
    let mut pairs = Vec::new();
    added.retain(|after| {
        let before = waiting.get_mut(&key(after)).and_then(VecDeque::pop_front);
        pairs.extend(before.map(|before| (before.source_id, *after)));
        before.is_none()
    });
    gone.extend(waiting.into_values().flatten());
    gone.sort_by_key(|before| before.source_id);
    pairs
}
