//! One chunk as a store's own client returns it, for those who apply a plan with that client.

use super::export_line::Line;

/// A `record`, written as a line of an export, with `release_id` in every copy of its stamp.
///
/// `None` if its digest is not the `planned` one: it has been ingested again, so skip its step.
pub fn restamp_record(record: &str, planned: &str, release_id: &str) -> Option<String> {
    let line = Line::parse(record).ok()?;
    (line.chunk().ok()?.source_content_sha256 == planned).then(|| line.restamped(release_id))
}
