//! `ambitgate.toml`: a corpus's defaults, and its rules by path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ambitgate_core::text::quote;
use serde::Deserialize;
use toml::Spanned;

use crate::input::read_text;
use crate::patterns::Patterns;
use crate::stated::{Field, Key, Reading, Stated, Status, Value, Vocabulary};
use crate::{DateOrder, Error, ReleaseId, Trust};

pub(crate) const FILE_NAME: &str = "ambitgate.toml";

const HELP: &str = "release_id, ingestion_key, register, sheet and date_order go above the first \
    table; [defaults] takes owner, reviewed, max_age and commit_is_review; a [[rule]] \
    also path, expires, status, trust, critical, precedence, claims and code_paths";

#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub release_id: Option<ReleaseId>,
    pub ingestion_key: Option<PathBuf>,
    pub register: Option<PathBuf>,
    pub sheet: Option<String>,
    pub date_order: Option<DateOrder>,
    pub vocabulary: Vocabulary,
    pub defaults: Rule,
    pub rules: Vec<Rule>,
    patterns: Patterns,
    /// Each pattern as written, and the position of its rule.
    pub paths: Vec<(String, usize)>,
}

#[derive(Debug, Default)]
pub(crate) struct Rule {
    pub stated: Stated,
    pub commit_is_review: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    release_id: Option<ReleaseId>,
    ingestion_key: Option<PathBuf>,
    register: Option<PathBuf>,
    sheet: Option<String>,
    date_order: Option<DateOrder>,
    #[serde(default)]
    defaults: Table,
    #[serde(default)]
    rule: Vec<Spanned<Table>>,
    #[serde(default)]
    status_words: BTreeMap<String, Status>,
    #[serde(default)]
    trust_words: BTreeMap<String, Trust>,
}

type Table = BTreeMap<Spanned<String>, toml::Value>;

impl Settings {
    /// Reads the file at `root`, if there is one. `date_order` overrides the file's.
    pub fn read(root: &Path, date_order: Option<DateOrder>) -> Result<Self, Error> {
        let path = root.join(FILE_NAME);
        if path.symlink_metadata().is_err() {
            return Ok(Self { date_order, ..Self::default() });
        }
        Self::parse(&path, &read_text(&path)?, date_order)
    }

    pub fn parse(path: &Path, text: &str, date_order: Option<DateOrder>) -> Result<Self, Error> {
        Self::from_toml(text, date_order).map_err(|(offset, problem)| {
            let rest = text.get(offset..).and_then(|rest| rest.lines().next()).unwrap_or_default();
            let problem = match rest.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
                Some(space) => {
                    format!("{problem}; U+{:04X} is not a plain space", u32::from(space))
                }
                None => problem,
            };
            Error::input(path, format!("line {}: {problem}", line_of(text, offset)), HELP)
        })
    }

    /// On failure, the offset of the fault and the problem.
    fn from_toml(text: &str, date_order: Option<DateOrder>) -> Result<Self, (usize, String)> {
        let file: File = toml::from_str(text)
            .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().into()))?;
        let mut settings = Self {
            release_id: file.release_id,
            ingestion_key: file.ingestion_key,
            register: file.register,
            sheet: file.sheet,
            date_order: date_order.or(file.date_order),
            vocabulary: Vocabulary::new(file.status_words, file.trust_words),
            ..Self::default()
        };
        let is_default = |field| matches!(field, Field::Owner | Field::Reviewed | Field::Interval);
        settings.defaults = settings.rule(file.defaults, is_default)?;
        let mut offsets = Vec::new();
        for table in file.rule {
            let (offset, mut table) = (table.span().start, table.into_inner());
            let path = table.remove("path").map(Value::from);
            let paths = path.as_ref().and_then(|path| path.names().ok());
            let paths = paths.filter(|paths| !paths.is_empty() && !paths.contains(&""));
            let missing = || (offset, "a rule needs a `path`: a pattern, or a list of them".into());
            for path in paths.ok_or_else(missing)? {
                if let Some(problem) = likely_mistake(path) {
                    return Err((offset, format!("{}: {problem}", quote(path))));
                }
                settings.paths.push((path.into(), settings.rules.len()));
                offsets.push(offset);
            }
            let rule = settings.rule(table, |_| true)?;
            settings.rules.push(rule);
        }
        let paths: Vec<_> = settings.paths.iter().map(|(path, _)| path).collect();
        settings.patterns = Patterns::new(&paths)
            .map_err(|(at, problem)| (offsets[at], format!("{}: {problem}", quote(paths[at]))))?;
        Ok(settings)
    }

    fn rule(&self, table: Table, allowed: fn(Field) -> bool) -> Result<Rule, (usize, String)> {
        let mut rule = Rule::default();
        for (name, value) in table {
            let (offset, place) = (name.span().start, &quote(name.get_ref()));
            if name.get_ref() == "commit_is_review" {
                let flag = value.as_bool().ok_or((offset, format!("{place} is true or false")))?;
                rule.commit_is_review = Some(flag);
                continue;
            }
            let key =
                Key::of(name.get_ref()).filter(|key| allowed(key.field) && !key.field.is_hint());
            let key = key.ok_or_else(|| (offset, format!("unknown key {place}")))?;
            let reading = Reading { vocabulary: &self.vocabulary, order: self.date_order, place };
            let value = Value::from(value);
            if value.is_blank(false) {
                return Err((offset, format!("{place} is empty")));
            }
            rule.stated.take(key.field, &value, reading);
            if let Some(objection) = rule.stated.objection() {
                return Err((offset, objection.detail.clone()));
            }
        }
        Ok(rule)
    }

    /// The positions in [`Self::paths`] of the patterns that match.
    pub fn matching(&self, source_id: &str) -> Vec<usize> {
        self.patterns.matching(source_id)
    }

    /// The rules of those patterns, the last and strongest first.
    pub fn rules_of<'a>(&'a self, matching: &[usize]) -> impl Iterator<Item = &'a Rule> {
        matching.iter().rev().map(|&at| &self.rules[self.paths[at].1])
    }
}

/// The line, from 1, of a byte of `text`.
pub(crate) fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Read as plain characters, these would make a rule miss what it is for.
fn likely_mistake(path: &str) -> Option<&'static str> {
    let is_open = |open, close| path.rfind(open) > path.rfind([close, ']']);
    let groups = path.split('{').skip(1).filter(|rest| !rest.starts_with(']'));
    let mut groups = groups.filter_map(|rest| Some(rest.split_once('}')?.0));
    if path.starts_with('!') || path.contains('\\') {
        Some("use `/` between folders, and a later rule for an exception")
    } else if is_open('[', ']') {
        Some("`[` is never closed")
    } else if is_open('{', '}') {
        Some("`{` is never closed")
    } else if groups.any(|group| !group.contains(',')) {
        Some("write one choice without braces, and a brace in a name as `[{]`")
    } else {
        None
    }
}
