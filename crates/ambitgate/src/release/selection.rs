//! Narrowing a report to one owner, or by a search.

use ambitgate_core::suggest::{fold, nearest};
use ambitgate_core::text::quote;

use super::owners::{Listed, Owners};
use crate::{Error, Result};

/// Which sources a report is about.
pub(crate) struct Selection<'a> {
    owner: Option<&'a str>,
    search: Option<String>,
}

impl<'a> Selection<'a> {
    pub fn new(owner: Option<&'a str>, search: Option<&str>) -> Self {
        let search = search.map(str::trim).filter(|text| !text.is_empty()).map(fold);
        Self { owner: owner.map(str::trim), search }
    }

    /// Refuses an owner who has nothing here, since an empty report reads as nothing to do.
    pub fn within(self, owners: Option<&Owners>) -> Result<Self> {
        let Some(owner) = self.owner else { return Ok(self) };
        let Some(owners) = owners else {
            let reason = "the release came without its `sources.json`, so its owners are not known";
            return Err(Error::insufficient("owners_unknown", reason)
                .help("use the whole folder that `release build` wrote"));
        };
        let all = owners.ownerships();
        if all.iter().any(|it| it.line == owner || it.names.iter().any(|name| name == owner)) {
            return Ok(self);
        }
        let help = match nearest(owner, all.iter().flat_map(|it| &it.names).map(String::as_str)) {
            Some(name) => format!("did you mean {}?", quote(name)),
            None => "search for a part of the name instead".into(),
        };
        let reason = format!("no source of this release has the owner {}", quote(owner));
        Err(Error::not_found("owner_unknown", reason).help(help))
    }

    pub fn has(&self, source: Listed<'_>) -> bool {
        let is_owner =
            |owner| source.owner() == Some(owner) || source.owners().iter().any(|it| it == owner);
        self.owner.is_none_or(is_owner)
            && (self.finds_source(source) || source.owner().is_some_and(|it| self.finds(it)))
    }

    /// Whether to show this owner of a selected source. One who only shares it with the owner that
    /// was asked for would be shown with a part of their sources.
    pub fn shows(&self, name: &str, source: Listed<'_>) -> bool {
        match self.owner {
            Some(owner) => name == owner || source.owner() == Some(owner),
            None => self.finds(name) || self.finds_source(source),
        }
    }

    fn finds_source(&self, source: Listed<'_>) -> bool {
        let is_reason = |text: &String| source.reasons.iter().any(|it| it.to_string() == *text);
        self.finds(source.source_id) || self.search.as_ref().is_some_and(is_reason)
    }

    fn finds(&self, text: &str) -> bool {
        self.search.as_ref().is_none_or(|search| fold(text).contains(search))
    }
}
