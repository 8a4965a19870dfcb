//! What a caller says about a build.

use std::path::PathBuf;

use ambitgate_core::Period;

use crate::{DateOrder, ReleaseId, When};

/// What the caller adds to the corpus's own settings, and overrides in them.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub release_id: Option<ReleaseId>,
    /// The public key that must have signed every chunk.
    pub ingestion_key: Option<PathBuf>,
    pub register: Option<PathBuf>,
    /// The register's sheet, in a workbook that has several.
    pub sheet: Option<String>,
    pub date_order: Option<DateOrder>,
    /// For sources that state no owner.
    pub owner: Option<String>,
    /// For sources that state no expiry and no interval.
    pub max_age: Option<Period>,
    /// For sources that state no review date.
    pub reviewed: Option<When>,
    /// Where the release will go. If that is inside the corpus, nothing in it is a source.
    pub out: Option<PathBuf>,
}
