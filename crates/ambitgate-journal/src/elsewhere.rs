//! The part of a journal that has been pruned.

use std::fmt;

use ambitgate_core::Time;
use ambitgate_core::text::{Printable, counted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The oldest records, which were pruned from the store and are in an archive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Elsewhere {
    /// How many, which is also the position of the first record that is left.
    pub records: u64,
    /// The time of the last of them.
    pub until: Time,
    /// Where the archive was when they were pruned.
    pub archive: String,
}

impl fmt::Display for Elsewhere {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (records, archive) = (counted(self.records, "record"), Printable(&self.archive));
        write!(f, "the archive {archive} has the first {records}, pruned up to {:.0}", self.until)
    }
}
