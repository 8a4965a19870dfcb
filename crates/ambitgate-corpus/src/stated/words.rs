//! The words for a status, a trust tier, a yes or no, and nobody.

use std::collections::BTreeMap;

use ambitgate::release::owner_line;
use ambitgate_core::text::quote;
use serde::Deserialize;

use super::fold;
use crate::Trust;
use crate::patterns::nfc;

/// Where a source is in its life, from the least to the most usable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Archived,
    Draft,
    Approved,
}

/// The common words and a team's own. Any other word is refused: it may mean "do not use".
#[derive(Debug, Default)]
pub(crate) struct Vocabulary {
    statuses: BTreeMap<String, Status>,
    tiers: BTreeMap<String, Trust>,
}

impl Vocabulary {
    pub fn new(statuses: BTreeMap<String, Status>, tiers: BTreeMap<String, Trust>) -> Self {
        Self {
            statuses: statuses.into_iter().map(|(word, status)| (plain(&word), status)).collect(),
            tiers: tiers.into_iter().map(|(word, trust)| (plain(&word), trust)).collect(),
        }
    }

    pub fn status(&self, word: &str) -> Result<Status, String> {
        if let Some(&status) = self.statuses.get(&plain(word)) {
            return Ok(status);
        }
        match fold(word).as_str() {
            "approved" | "accepted" | "active" | "current" | "effective" | "final" | "inforce"
            | "issued" | "live" | "publish" | "published" | "released" | "reviewed" | "stable"
            | "valid" => Ok(Status::Approved),
            "draft" | "inprogress" | "inreview" | "pending" | "proposed" | "underreview"
            | "unpublished" | "wip" | "awaitingapproval" | "awaitingreview" | "forapproval"
            | "forreview" | "inapproval" | "notapproved" | "pendingapproval" | "pendingreview"
            | "scheduled" | "submitted" | "unapproved" | "workinprogress" => Ok(Status::Draft),
            // As in `1 - Draft` or `Draft v2`.
            other
                if matches!(
                    other.trim_matches(|c: char| c.is_numeric() || c == 'v'),
                    "draft" | "finaldraft" | "workingdraft" | "drafting"
                ) =>
            {
                Ok(Status::Draft)
            }
            "archived" | "archive" | "canceled" | "cancelled" | "deleted" | "deprecated"
            | "expired" | "inactive" | "obsolete" | "rejected" | "retired" | "superseded"
            | "trash" | "trashed" | "void" | "withdrawn" => Ok(Status::Archived),
            _ => Err(unknown(word, "approved, draft or archived", "status_words")),
        }
    }

    pub fn trust(&self, word: &str) -> Result<Trust, String> {
        if let Some(&trust) = self.tiers.get(&plain(word)) {
            return Ok(trust);
        }
        match fold(word).as_str() {
            "authoritative" | "canonical" | "official" => Ok(Trust::Authoritative),
            "trusted" | "internal" | "standard" | "verified" => Ok(Trust::Trusted),
            "untrusted" | "unverified" => Ok(Trust::Untrusted),
            _ => Err(unknown(word, "authoritative, trusted or untrusted", "trust_words")),
        }
    }
}

/// Unlike [`fold`], keeps symbols: a team's words may be a tick and a cross.
fn plain(word: &str) -> String {
    nfc(word.trim()).to_lowercase()
}

fn unknown(word: &str, known: &str, table: &str) -> String {
    format!("{} is not {known}; say which under [{table}] in ambitgate.toml", quote(word))
}

pub(super) fn flag(word: &str) -> Result<bool, String> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "x" | "1" => Ok(true),
        "false" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err(format!("{} is not true or false", quote(word))),
    }
}

/// One line that names the owners, unless the names only say that there is none.
pub(super) fn owner(names: &[&str]) -> Option<String> {
    const NOBODY: [&str; 11] = [
        "n/a",
        "#n/a",
        "#ref!",
        "nobody",
        "none",
        "null",
        "tbc",
        "tbd",
        "todo",
        "unassigned",
        "unknown",
    ];
    let real = names.iter().filter(|name| {
        name.contains(char::is_alphanumeric) && !NOBODY.iter().any(|n| n.eq_ignore_ascii_case(name))
    });
    let lines =
        real.map(|name| name.trim_matches('\0').split_whitespace().collect::<Vec<_>>().join(" "));
    let lines = Vec::from_iter(lines);
    Some(nfc(&owner_line(&Vec::from_iter(lines.iter().map(String::as_str)))))
        .filter(|owner| !owner.is_empty())
}
