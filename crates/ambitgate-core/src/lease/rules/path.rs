//! A request's path, under each way in which a server may read it.
//!
//! Servers and their front ends decode, resolve and trim a path in different orders, and some do so
//! twice. So its readings are all that those steps lead to, in any order. Most paths have one.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::compiled::Compiled;
use super::{Fit, fold};
use crate::lease::{Globs, glob_size};
use crate::text::quote;

/// A path with more readings is judged as one that could be any.
const MAX_READINGS: usize = 64;

const STEPS: [fn(&str) -> String; 7] = [
    decode,
    resolve_dots,
    // To a URL's parser, `%2e` is a dot too.
    |path| path.replace("%2e", ".").replace("%2E", "."),
    merge_slashes,
    drop_parameters,
    |path| path.replace('\\', "/"),
    |path| path.split(['?', '#', '\0']).next().unwrap_or_default().into(),
];

/// `None` is a path that could be any.
pub(super) struct Readings(Vec<Option<Reading>>);

pub(super) struct Reading {
    names: Vec<String>,
    is_as_sent: bool,
}

impl Readings {
    pub fn unknown() -> Self {
        Self(vec![None])
    }

    pub fn of(sent: impl Iterator<Item = String>) -> Self {
        let mut paths: Vec<_> = sent.collect();
        let (sent, mut done) = (paths.len(), 0);
        while let Some(path) = paths.get(done) {
            if paths.len() > MAX_READINGS {
                return Self::unknown();
            }
            for next in STEPS.map(|step| step(path)) {
                if !paths.contains(&next) {
                    paths.push(next);
                }
            }
            done += 1;
        }
        let read = |(at, path): (usize, &String)| {
            Some(Reading { names: names(path), is_as_sent: at < sent })
        };
        Self(paths.iter().enumerate().map(read).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<&Reading>> {
        self.0.iter().map(Option::as_ref)
    }
}

/// A rule's `path`: a glob, as for files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct PathPattern(Compiled<Spellings>);

#[derive(Debug)]
struct Spellings {
    written: Globs,
    /// With `%2F` as a slash, for a path that is read so.
    decoded: Globs,
    /// For a server that ignores case.
    folded: Globs,
}

impl PathPattern {
    pub fn fit(&self, path: Option<&Reading>) -> Fit {
        let Some(Reading { names: path, is_as_sent }) = path else { return Fit::Maybe };
        let Spellings { written, decoded, folded } = self.0.get(|text| {
            let globs = |text: &str| Globs::allowing([names(text).join("/").as_str()]);
            let decoded = decode(text);
            Spellings {
                written: globs(text),
                folded: globs(&fold(&decoded)),
                decoded: globs(&decoded),
            }
        });
        let is_sure = matches(written, path) || !is_as_sent && matches(decoded, path);
        Fit::of(is_sure, || matches(folded, path.iter().map(|name| fold(name))))
    }

    pub fn check(&self) -> Result<(), String> {
        let text = &self.0.text;
        let has_dots = text.split('/').any(|name| [".", ".."].contains(&name));
        if !text.starts_with('/') || text.contains(['?', '#', '\\']) || has_dots {
            return Err(format!(
                "{} is not a path, which starts with `/` and has no query, `.`, `..` or backslash",
                quote(text)
            ));
        }
        glob_size(text).map(drop)
    }
}

fn matches(globs: &Globs, names: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    let position =
        names.into_iter().fold(globs.root(), |at, name| at.enter(name.as_ref().as_ref()));
    position.matched().is_some()
}

/// The names between the slashes, each decoded but for its own slashes. A final slash ends none.
fn names(path: &str) -> Vec<String> {
    let names = path.strip_prefix('/').unwrap_or(path).split_terminator('/');
    names.map(|name| decode(name).replace('/', "%2F")).collect()
}

fn decode(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().into()
}

fn resolve_dots(path: &str) -> String {
    let mut kept = Vec::new();
    for name in path.strip_prefix('/').unwrap_or(path).split('/') {
        match name {
            "." => {}
            ".." => kept.truncate(kept.len().saturating_sub(1)),
            _ => kept.push(name),
        }
    }
    format!("/{}", kept.join("/"))
}

fn merge_slashes(path: &str) -> String {
    let mut merged: Vec<_> = path.chars().collect();
    merged.dedup_by(|next, last| (*next, *last) == ('/', '/'));
    merged.into_iter().collect()
}

/// Servlet containers read `/a;x/..;y/b` as `/a/../b`.
fn drop_parameters(path: &str) -> String {
    let names = path.split('/').map(|name| name.split(';').next().unwrap_or_default());
    names.collect::<Vec<_>>().join("/")
}
