//! The verdict on an index.

use serde::Serialize;

use super::{Audit, Staging};

/// An audit, with the side table of an index that has one.
#[derive(Debug, Serialize)]
pub struct Report<'a> {
    /// No query can fail for the index's sake, and every source can be retrieved.
    pub in_step: bool,
    #[serde(flatten)]
    pub audit: &'a Audit,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub side_table: Option<&'a Staging>,
}

impl<'a> Report<'a> {
    pub fn new(audit: &'a Audit, side_table: Option<&'a Staging>, allow_missing: bool) -> Self {
        let in_step = !audit.has_failing_chunks()
            && (allow_missing || !audit.has_missing_sources())
            && side_table.is_none_or(|staging| staging.staged || staging.direct);
        Self { in_step, audit, side_table }
    }
}
