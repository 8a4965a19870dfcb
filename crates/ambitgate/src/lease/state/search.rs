//! Finding leases at any depth, by the start of their id or by the words of their label.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use ambitgate_core::text::quote;
use ambitgate_journal::{self as journal, Query, State};
use serde::Deserialize;

use crate::lease::state::{EXPIRIES, LABELS, LEASES, Label};
use crate::lease::{LeaseId, LeaseState};
use crate::{Engine, Error, Result};

const WORD: &str = "word";
/// Only this many characters of a word count, which bounds the terms of a grant.
const WORD_LEN: usize = 12;
/// Fewer characters than this are not taken for the start of an id.
const MIN_ID_LEN: usize = 4;

/// Gives a term for each way in which a word of `texts` starts.
pub(crate) fn word_terms(texts: [&str; 2], add: &mut dyn FnMut(&'static str, &str)) {
    for word in texts.into_iter().flat_map(words) {
        word.char_indices().for_each(|(at, c)| add(WORD, &word[..at + c.len_utf8()]));
    }
}

/// In lower case. Where a script has no spaces, each character is a word.
fn words(text: &str) -> BTreeSet<String> {
    let is_unspaced = |c: char| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}');
    let runs = text.split(|c: char| !c.is_alphanumeric() || is_unspaced(c));
    let lower = |run: &str| run.chars().flat_map(char::to_lowercase).take(WORD_LEN).collect();
    let runs = runs.filter(|run| !run.is_empty()).map(lower);
    runs.chain(text.matches(is_unspaced).map(String::from)).collect()
}

pub(super) struct Search {
    id_start: String,
    words: BTreeSet<String>,
    /// Only leases whose grant has an index below this.
    before: Option<u64>,
}

impl Search {
    /// `after` is a key that [`rows`](Self::rows) gave.
    pub fn new(text: &str, after: Option<&str>) -> Result<Self> {
        let invalid = |reason: String| Error::invalid("request_invalid", reason);
        let words = words(text);
        if !(1..=32).contains(&words.len()) {
            return Err(invalid(format!("a search has 1 to 32 words, unlike {}", quote(text))));
        }
        let before = after.map(str::parse).transpose();
        let before = before.map_err(|_| invalid("`after` is not the `next` of a search".into()))?;
        Ok(Self { id_start: text.trim().to_ascii_lowercase(), words, before })
    }

    /// The newest `most` that match, each with its key.
    pub fn rows(&self, engine: &Engine, live: bool, most: usize) -> Result<Vec<(String, LeaseId)>> {
        // Most of what the index finds has ended, so the open leases are the shorter list.
        let pruned = engine.journal().elsewhere()?.map(|pruned| pruned.records);
        let is_indexed = !live && self.before.is_none_or(|before| Some(before) > pruned);
        let indexed = if is_indexed { self.indexed(engine, most)? } else { Vec::new() };
        let mut found = engine.journal().read(|state| {
            let mut worded = if live { self.open(state)? } else { indexed };
            // A lease outlasts its grant's place in the index.
            if !live && pruned.is_some() && worded.len() < most {
                LABELS.each(state, |id, label| {
                    worded.extend(id.parse::<LeaseId>().ok().filter(|_| self.matches(&label)));
                    Ok(())
                })?;
            }
            let worded = worded.into_iter().map(|id| LeaseState::get(state, id));
            worded
                .chain(self.by_id(state)?.into_iter().map(Ok))
                .collect::<journal::Result<Vec<_>>>()
        })?;
        found.retain(|it| self.before.is_none_or(|before| it.granted.index() < before));
        found.sort_by_key(|it| Reverse(it.granted.index()));
        found.dedup_by_key(|it| it.id);
        Ok(found.iter().take(most).map(|it| (it.granted.index().to_string(), it.id)).collect())
    }

    fn indexed(&self, engine: &Engine, limit: usize) -> Result<Vec<LeaseId>> {
        #[derive(Deserialize)]
        struct Granted {
            lease_id: LeaseId,
        }
        let terms = self.words.iter().map(|word| (WORD.into(), word.clone())).collect();
        let query =
            Query { terms, before: self.before, newest_first: true, limit, ..Query::default() };
        let granted = |entry: journal::Entry| serde_json::from_str::<Granted>(entry.body());
        let found = engine.journal().search_map(&query, granted)?.into_iter();
        let damaged = |error| Error::refused("record_damaged", error).help("run `journal verify`");
        found.map(|granted| Ok(granted.map_err(damaged)?.lease_id)).collect()
    }

    fn open(&self, state: &dyn State) -> journal::Result<Vec<LeaseId>> {
        let mut found = Vec::new();
        for (_, (id, _)) in EXPIRIES.scan(state, "", None, usize::MAX)? {
            if LABELS.get(state, &id.to_string())?.is_some_and(|label| self.matches(&label)) {
                found.push(id);
            }
        }
        Ok(found)
    }

    fn matches(&self, label: &Label) -> bool {
        let own = &words(&label.name) | &words(&label.purpose);
        self.words.iter().all(|start| own.iter().any(|word| word.starts_with(start)))
    }

    fn by_id(&self, state: &dyn State) -> journal::Result<Vec<LeaseState>> {
        let is_id = self.id_start.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        if !is_id || self.id_start.len() < MIN_ID_LEN {
            return Ok(Vec::new());
        }
        let rows = LEASES.scan(state, &self.id_start, None, usize::MAX)?;
        Ok(rows.into_iter().map(|(_, lease_state)| lease_state).collect())
    }
}
