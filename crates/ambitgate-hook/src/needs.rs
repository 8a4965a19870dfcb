//! All that a tool call needs of its lease.

use std::collections::HashSet;

use ambitgate::Digest;

use crate::git::Query;
use crate::need::Need;
use crate::search::Search;

pub(super) struct Needs {
    pub tool: String,
    pub arguments_sha256: Digest,
    /// In the order of the call, without repeats.
    pub list: Vec<Need>,
    seen: HashSet<Need>,
    pub searches: Vec<Search>,
    /// In the order of the call.
    pub git: Vec<Query>,
}

impl Needs {
    pub fn new(tool: String, arguments_sha256: Digest) -> Self {
        let (list, seen, searches, git) = Default::default();
        Self { tool, arguments_sha256, list, seen, searches, git }
    }

    pub fn search(&mut self, search: Search) {
        self.searches.push(search);
    }
}

impl Extend<Need> for Needs {
    fn extend<I: IntoIterator<Item = Need>>(&mut self, needs: I) {
        self.list.extend(needs.into_iter().filter(|need| self.seen.insert(need.clone())));
    }
}
