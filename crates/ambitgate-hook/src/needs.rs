//! All that a tool call needs of its lease.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::git::Query;
use crate::need::Need;
use crate::search::Search;

#[derive(Default)]
pub(super) struct Needs {
    /// Whether what a line does not plainly do is let be.
    pub is_lenient: bool,
    /// Whether they come from a shell line.
    pub is_line: bool,
    /// In the order of the call, without repeats.
    pub list: Vec<Need>,
    seen: HashSet<Need>,
    pub searches: Vec<Search>,
    /// In the order of the call.
    pub git: Vec<Query>,
    /// What the line puts first on the `PATH`, by activating a virtual environment.
    pub activated: Vec<PathBuf>,
}

impl Needs {
    pub fn new(is_lenient: bool) -> Self {
        Self { is_lenient, ..Self::default() }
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
