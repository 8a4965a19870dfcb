//! Reports for a corpus's owners: what changed between releases, and what is about to expire.

mod diff;

use std::collections::BTreeMap;

use ambitgate_core::Time;
use ambitgate_core::text::Printable;
use serde::Serialize;

pub use self::diff::{Change, Diff};
use crate::Published;

/// A source that is stale by some deadline.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Expiring<'a> {
    pub source_id: &'a str,
    pub owner: Option<&'a str>,
    pub expires_at: Time,
    /// It is stale already.
    pub expired: bool,
}

/// The sources that the gate will deny at `deadline`, the most urgent first.
pub fn expiring(release: &Published, now: Time, deadline: Time) -> Vec<Expiring<'_>> {
    let stale = release.manifest().sources().filter(|source| source.expires_at <= deadline);
    let mut found: Vec<_> = stale
        .map(|source| Expiring {
            source_id: source.source_id,
            owner: release.owner(source.source_id),
            expires_at: source.expires_at,
            expired: source.expires_at <= now,
        })
        .collect();
    found.sort_by_key(|source| source.expires_at);
    found
}

/// Groups items by owner, keeping their order. Those without an owner come first.
pub fn by_owner<'a, T>(
    items: impl IntoIterator<Item = T>,
    owner: impl Fn(&T) -> Option<&'a str>,
) -> BTreeMap<Option<&'a str>, Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for item in items {
        groups.entry(owner(&item)).or_default().push(item);
    }
    groups
}

/// One line of CSV in which a spreadsheet finds no formula and a terminal no command.
///
/// Every cell is quoted, since a spreadsheet may split at semicolons instead of commas.
pub fn csv_line<S: AsRef<str>>(cells: impl IntoIterator<Item = S>) -> String {
    const FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let cells = cells.into_iter().map(|cell| {
        let text = Printable(cell.as_ref()).to_string();
        // As a number, the id `007` or `1e5` would come back as another.
        let is_number = text.contains(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok();
        let mark = if is_number || text.trim_start().starts_with(FORMULA) { "'" } else { "" };
        format!("\"{mark}{}\"", text.replace('"', "\"\""))
    });
    cells.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_in_csv() {
        let line = csv_line(["=1+1", " @team", "a\";b", "007", "\t=2\n", "a.md", ""]);
        assert_eq!(line, r#""'=1+1","' @team","a"";b","'007","\t=2\n","a.md","""#);
    }
}
