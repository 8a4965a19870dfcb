//! What people state about a source, in whichever place and spelling they use.

mod codeowners;
mod field;
mod front_matter;
mod page;
pub(crate) mod settings;
mod value;
mod words;

use std::collections::BTreeMap;
use std::fmt::Display;

use ambitgate_core::text::quote;
use ambitgate_core::{Digest, Period};
use unicode_normalization::UnicodeNormalization as _;

pub(crate) use self::codeowners::CodeOwners;
pub(crate) use self::field::{Field, Key, fold};
pub(crate) use self::page::Page;
pub(crate) use self::value::Value;
pub(crate) use self::words::{Status, Vocabulary};
use crate::dates::{Ambiguity, Written};
use crate::{DateOrder, Exclusion, Reason, Trust, When, parse_period};

/// Nothing, a value, or something that could not be read. The last never falls back to a default.
pub(crate) type Statement<T> = Option<Result<T, Box<Exclusion>>>;

/// What one place says: a page's front matter, a row of the register, a rule.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Stated {
    /// The place as a whole could not be read, so it may say anything.
    pub fault: Option<Box<Exclusion>>,
    pub owner: Statement<String>,
    pub reviewed: Statement<When>,
    pub due: Statement<When>,
    pub interval: Statement<Period>,
    pub status: Statement<Status>,
    pub trust: Statement<Trust>,
    pub critical: Statement<bool>,
    pub precedence: Statement<i64>,
    pub claims: Statement<BTreeMap<String, String>>,
    pub code_paths: Statement<Vec<String>>,
    pub digest: Statement<Digest>,
}

/// How the values under one key are read, and where they stand.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    pub vocabulary: &'a Vocabulary,
    pub order: Option<DateOrder>,
    pub place: &'a dyn Display,
}

impl Stated {
    pub fn faulty(detail: String) -> Self {
        let fault = Some(Reason::UnreadableMetadata.because(detail).into());
        Self { fault, ..Self::default() }
    }

    /// Takes in one value. Of two for the same field the first stands, but a status or a trust
    /// that keeps the source out stands wherever it comes.
    pub fn take(&mut self, field: Field, value: &Value<'_>, reading: Reading<'_>) {
        if value.is_blank(matches!(field, Field::Reviewed | Field::Due)) {
            return;
        }
        let object = |reason: Reason, problem| {
            Box::new(reason.because(format!("{}: {problem}", reading.place)))
        };
        let bad = |problem: String| object(Reason::UnreadableMetadata, problem);
        let bad_date = |problem: String| object(Reason::UnreadableDate, problem);
        let date = || {
            let text = value.text().map_err(bad_date)?;
            read_date(text, reading.order).map_err(|(reason, problem)| object(reason, problem))
        };
        match field {
            Field::Owner => {
                let names = value.names().map_err(bad);
                let owner = names.map(|names| words::owner(&names)).transpose();
                self.owner = self.owner.take().or(owner);
            }
            Field::Reviewed => first(&mut self.reviewed, date()),
            Field::Due => first(&mut self.due, date()),
            // Its rank is the last, so the clearer keys have been taken by now.
            Field::ReviewedOrDue if self.reviewed.is_some() && self.due.is_some() => {}
            Field::ReviewedOrDue => {
                let problem = "could be the last review or the next; \
                    name it `last_reviewed` or `next_review`";
                let open = if self.reviewed.is_none() { &mut self.reviewed } else { &mut self.due };
                first(open, Err(object(Reason::UnreadableMetadata, problem.into())));
            }
            Field::Interval => {
                first(&mut self.interval, value.text().and_then(parse_period).map_err(bad_date));
            }
            Field::Status => {
                let status = value.text().and_then(|word| reading.vocabulary.status(word));
                strictest(&mut self.status, status.map_err(bad));
            }
            Field::Flag(when, status) => match value.text().and_then(words::flag) {
                Ok(flag) if flag != when => {}
                flag => strictest(&mut self.status, flag.map(|_| status).map_err(bad)),
            },
            // Its rank is the last, so a status proper has been taken by now.
            Field::StatusHint => {
                let status = value.text().and_then(|word| reading.vocabulary.status(word)).ok();
                let status = status.filter(|&status| status != Status::Approved);
                self.status = self.status.take().or(status.map(Ok));
            }
            Field::FlagHint(when, status) => match value.text().and_then(words::flag) {
                Ok(flag) if flag == when => strictest(&mut self.status, Ok(status)),
                Ok(_) => {}
                Err(_) => self.take(Field::StatusHint, value, reading),
            },
            Field::Trust => {
                let trust = value.text().and_then(|word| reading.vocabulary.trust(word));
                strictest(&mut self.trust, trust.map_err(bad));
            }
            Field::Critical => {
                first(&mut self.critical, value.text().and_then(words::flag).map_err(bad));
            }
            Field::Precedence => {
                first(&mut self.precedence, value.text().and_then(whole_number).map_err(bad));
            }
            Field::Claims => first(&mut self.claims, value.pairs().map_err(bad)),
            Field::CodePaths => first(&mut self.code_paths, value.paths().map_err(bad)),
            Field::Digest => first(&mut self.digest, value.text().and_then(digest).map_err(bad)),
            Field::Path | Field::Id => {}
        }
    }

    /// The first thing here that could not be read.
    pub fn objection(&self) -> Option<&Exclusion> {
        fn of<T>(said: &Statement<T>) -> Option<&Exclusion> {
            said.as_ref()?.as_ref().err().map(Box::as_ref)
        }
        let dates = [of(&self.reviewed), of(&self.due), of(&self.interval)];
        let standing = [of(&self.owner), of(&self.status), of(&self.trust), of(&self.critical)];
        let rest = [of(&self.precedence), of(&self.claims), of(&self.code_paths), of(&self.digest)];
        self.fault.as_deref().or(dates.into_iter().chain(standing).chain(rest).flatten().next())
    }
}

fn first<T>(said: &mut Statement<T>, value: Result<T, Box<Exclusion>>) {
    said.get_or_insert(value);
}

fn strictest<T: Ord>(said: &mut Statement<T>, value: Result<T, Box<Exclusion>>) {
    *said = Some(match said.take() {
        Some(earlier) => earlier.and_then(|earlier| Ok(earlier.min(value?))),
        None => value,
    });
}

fn read_date(text: &str, order: Option<DateOrder>) -> Result<When, (Reason, String)> {
    let (reason, problem) = match Written::parse(text).map(|written| written.settle(order)) {
        Some(Ok(when)) => return Ok(when),
        Some(Err(Ambiguity::Either(one, other))) => (
            Reason::AmbiguousDate,
            format!("is {one} or {other}; set `date_order` to day-first or month-first"),
        ),
        Some(Err(Ambiguity::Contradicts(DateOrder::DayFirst))) => {
            (Reason::UnreadableDate, "is not a date with the day first".into())
        }
        Some(Err(Ambiguity::Contradicts(DateOrder::MonthFirst))) => {
            (Reason::UnreadableDate, "is not a date with the month first".into())
        }
        None => (Reason::UnreadableDate, "is not a date".into()),
    };
    Err((reason, format!("{} {problem}", quote(text))))
}

/// As a spreadsheet may show it: `1000`, `1,000`, `1000.0`, `1.0E+03`. Not `1.000`.
fn whole_number(text: &str) -> Result<i64, String> {
    let plain: String = text.nfkc().collect();
    let mut groups = plain.split([',', ' ']).skip(1);
    let in_doubt = groups.any(|group| group.len() != 3) || plain.ends_with(".000");
    let number = plain.replace([',', ' '], "").parse::<f64>().ok();
    let whole = number.filter(|n| !in_doubt && n.fract() == 0.0 && n.abs() < 1e15);
    whole.map(|n| n as i64).ok_or_else(|| format!("{} is not a whole number", quote(text)))
}

fn digest(text: &str) -> Result<Digest, String> {
    let digest = text.to_lowercase().trim_start_matches("sha256:").parse();
    digest.map_err(|_| format!("{} is not a SHA-256 digest of 64 hex digits", quote(text)))
}
