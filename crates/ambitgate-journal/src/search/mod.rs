//! Finding records by their terms.
//!
//! The index is a cache that trails the log. A query asks it about the records that it covers and
//! reads the rest, so the answer is the same whether the index is current, behind or absent.
//! Each record that it names is checked against the query. That it leaves none out is for
//! [`Journal::verify`] to show.

mod build;
mod check;
mod postings;
mod terms;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use ambitgate_core::Time;

pub(crate) use self::check::{IndexCheck, Sums};
use self::terms::Terms;
use crate::store::{IndexView, Term};
use crate::{Entry, Error, EvidenceId, Journal, Result, Snapshot};

/// A query reads this many unindexed records rather than write to the index.
const TOLERATED_LAG: u64 = 64;
/// Unindexed records are read in runs that double up to this length, so a query can stop early.
const MAX_RUN_LEN: u64 = 16_384;

/// Which records to find. The default finds all, oldest first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    /// Fields and values that a record must all have. Every record has a `kind`.
    pub terms: Vec<(String, String)>,
    /// If there are any, a record must also have one of these.
    pub any_of: Vec<(String, String)>,
    /// At or after this time.
    pub since: Option<Time>,
    /// At or before this time.
    pub until: Option<Time>,
    /// With an index above this.
    pub after: Option<u64>,
    /// With an index below this.
    pub before: Option<u64>,
    pub newest_first: bool,
    pub limit: usize,
}

impl Default for Query {
    fn default() -> Self {
        Self {
            terms: Vec::new(),
            any_of: Vec::new(),
            since: None,
            until: None,
            after: None,
            before: None,
            newest_first: false,
            limit: usize::MAX,
        }
    }
}

impl Query {
    /// The indexes that the bounds of time and place leave. With no lower bound they start at the
    /// first record that is not pruned. A bound among those that are is [`Error::Pruned`].
    pub fn range(&self, snapshot: &Snapshot<'_>) -> Result<Range<u64>> {
        if let Some(pruned) = snapshot.elsewhere()?
            && (self.since.is_some_and(|since| since <= pruned.until)
                || self.until.is_some_and(|until| until <= pruned.until)
                || self.after.is_some_and(|after| after < pruned.records.saturating_sub(1))
                || self.before.is_some_and(|before| before < pruned.records))
        {
            return Err(Error::Pruned(pruned));
        }
        let mut start = self.after.map_or(snapshot.start()?, |after| after.saturating_add(1));
        let mut end = self.before.unwrap_or(u64::MAX).min(snapshot.size());
        if let Some(since) = self.since {
            start = start.max(snapshot.index_at(since)?);
        }
        if let Some(until) = self.until {
            end = end.min(snapshot.index_at(Time::from_micros(until.micros() + 1))?);
        }
        Ok(start.min(end)..end)
    }

    /// Adds to `found` what matches among records that no index covers.
    fn read_matches<T: Send>(
        &self,
        snapshot: &Snapshot<'_>,
        mut range: Range<u64>,
        if_matching: impl Fn(Entry) -> Result<Option<T>> + Sync,
        found: &mut Vec<T>,
    ) -> Result<()> {
        let mut length = TOLERATED_LAG;
        while !range.is_empty() && found.len() < self.limit {
            let before = found.len();
            let run = self.take(&mut range, length);
            snapshot.each(run, &if_matching, |kept| kept.map(|kept| found.extend(kept)))?;
            if self.newest_first {
                found[before..].reverse();
            }
            length = MAX_RUN_LEN.min(length * 2);
        }
        found.truncate(self.limit);
        Ok(())
    }

    /// Takes up to `length` indexes from the end of `range` at which results start.
    fn take(&self, range: &mut Range<u64>, length: u64) -> Range<u64> {
        let length = length.min(range.end - range.start);
        if self.newest_first {
            range.end -= length;
            range.end..range.end + length
        } else {
            range.start += length;
            range.start - length..range.start
        }
    }
}

impl Journal {
    /// The records that match. With a key, this first brings the index up to date.
    pub fn search(&self, query: &Query) -> Result<Vec<Entry>> {
        self.search_map(query, |entry| entry)
    }

    /// As [`search`](Self::search), but keeps only what `map` makes of each record.
    pub fn search_map<T: Send>(
        &self,
        query: &Query,
        map: impl Fn(Entry) -> T + Sync,
    ) -> Result<Vec<T>> {
        if query.terms.is_empty() && query.any_of.is_empty() {
            let snapshot = self.snapshot()?;
            let range = query.take(&mut query.range(&snapshot)?, query.limit as u64);
            let mut found = snapshot.collect(range, map)?;
            if query.newest_first {
                found.reverse();
            }
            return Ok(found);
        }
        let term = |(field, value): &(String, String)| Term::new(field, value);
        let terms: Vec<Term> = query.terms.iter().map(term).collect();
        let any_of: BTreeSet<Term> = query.any_of.iter().map(term).collect();
        let fields: BTreeSet<&str> = terms.iter().chain(&any_of).map(|it| &*it.field).collect();
        let if_matching = |entry: Entry| -> Result<_> {
            let has = Terms::of(&self.kinds, &entry, |field| fields.contains(field))?;
            let has_one =
                any_of.is_empty() || has.packed().any(|it| any_of.contains(&Term::unpack(it)));
            Ok((has_one && terms.iter().all(|term| has.contains(term))).then(|| map(entry)))
        };
        self.with_index(|snapshot, index, covered| {
            let range = query.range(snapshot)?;
            let border = covered.clamp(range.start, range.end);
            let mut parts = [(range.start..border, index), (border..range.end, None)];
            if query.newest_first {
                parts.reverse();
            }
            let mut found = Vec::new();
            for (range, index) in parts {
                let Some(index) = index else {
                    query.read_matches(snapshot, range, if_matching, &mut found)?;
                    continue;
                };
                let (backwards, wanted) = (query.newest_first, query.limit - found.len());
                for place in postings::find(index, &terms, &any_of, range, backwards, wanted)? {
                    found.push(
                        if_matching(snapshot.entry_at(place)?)?.ok_or_else(check::misleading)?,
                    );
                }
            }
            Ok(found)
        })
    }

    /// For each set of fields and values, how many records have them all. It counts none that is
    /// pruned, and reads none that the index covers.
    pub fn count_each(&self, sets: &[Vec<(String, String)>]) -> Result<Vec<u64>> {
        let term = |(field, value): &(String, String)| Term::new(field, value);
        let sets: Vec<Vec<Term>> = sets.iter().map(|set| set.iter().map(term).collect()).collect();
        let fields: BTreeSet<_> = sets.iter().flatten().map(|term| &*term.field).collect();
        self.with_index(|snapshot, index, covered| {
            let start = snapshot.start()?;
            let border = covered.max(start);
            let indexed = |set: &Vec<Term>| match index.filter(|_| !set.is_empty()) {
                Some(index) => {
                    postings::find(index, set, &BTreeSet::new(), start..border, false, usize::MAX)
                        .map(|places| places.len() as u64)
                }
                None => Ok(border - start),
            };
            let mut counts = sets.iter().map(indexed).collect::<Result<Vec<_>>>()?;
            let terms = |entry| Terms::of(&self.kinds, &entry, |field| fields.contains(field));
            snapshot.each(border..u64::MAX, terms, |has: Result<Terms>| {
                let has = has?;
                for (set, count) in sets.iter().zip(&mut counts) {
                    *count += u64::from(set.iter().all(|term| has.contains(term)));
                }
                Ok::<_, Error>(())
            })?;
            Ok(counts)
        })
    }

    /// The values of `field` that most records have, with the number of records for each.
    pub fn top_terms(&self, field: &str, limit: usize) -> Result<Vec<(String, u64)>> {
        self.with_index(|snapshot, index, covered| {
            let mut counts = HashMap::<String, u64>::new();
            let terms =
                |entry| Ok(Terms::of(&self.kinds, &entry, |name| name == field)?.distinct());
            snapshot.each(
                covered.max(snapshot.start()?)..u64::MAX,
                terms,
                |terms: Result<Vec<Term>>| {
                    terms?.into_iter().for_each(|term| *counts.entry(term.value).or_default() += 1);
                    Ok::<_, Error>(())
                },
            )?;
            if let Some(index) = index {
                for (value, count) in &mut counts {
                    *count += index.count(&Term { field: field.into(), value: value.clone() })?;
                }
                for (value, count) in index.top(field, limit)? {
                    counts.entry(value).or_insert(count);
                }
            }
            let mut top: Vec<_> = counts.into_iter().collect();
            top.sort_unstable_by(|(a, m), (b, n)| (Reverse(m), a).cmp(&(Reverse(n), b)));
            top.truncate(limit);
            Ok(top)
        })
    }

    /// Runs `f` with a snapshot, the index, and the number of records that the index covers.
    fn with_index<T>(
        &self,
        f: impl Fn(&Snapshot<'_>, Option<&dyn IndexView>, u64) -> Result<T>,
    ) -> Result<T> {
        // An index that cannot be written or read costs time, never the answer. `catch_up` is
        // where its errors are reported.
        let _ = self.index_within(TOLERATED_LAG);
        let indexed = || {
            let Some(index) = self.store.index()? else { return Ok(None) };
            // The index is read first, so that it cannot be ahead of the snapshot.
            let last = index.last()?;
            let snapshot = self.snapshot()?;
            let covered = coverage(&snapshot, last)?;
            f(&snapshot, (covered > 0).then_some(&*index), covered).map(Some)
        };
        match indexed() {
            Ok(Some(answer)) => Ok(answer),
            Ok(None) | Err(Error::Damaged(_) | Error::Format { .. }) => {
                f(&self.snapshot()?, None, 0)
            }
            Err(error) => Err(error),
        }
    }
}

/// How far an index that ends at `last` reaches: nowhere, if it describes another log or only
/// pruned records.
fn coverage(snapshot: &Snapshot<'_>, last: Option<EvidenceId>) -> Result<u64> {
    let start = snapshot.start()?;
    let Some(last) = last.filter(|last| last.index() >= start) else { return Ok(0) };
    Ok(snapshot.entry(last)?.map_or(0, |_| last.index() + 1))
}
