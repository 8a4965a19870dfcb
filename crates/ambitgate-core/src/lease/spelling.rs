//! What to write in place of an entry that breaks its rule. Nothing here changes a document.

use super::matcher::in_system_directory;
use super::{Rule, Target};
use crate::text::quote;

/// A text that breaks its [`Rule`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.message(false))]
pub struct InvalidEntry {
    pub rule: Rule,
    pub text: String,
}

/// The accepted way to write an entry.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spelling {
    pub text: String,
    /// What it covers that the original did not seem to.
    pub wider: Option<&'static str>,
}

impl InvalidEntry {
    pub fn spelling(&self) -> Option<Spelling> {
        let text = self.text.trim();
        let (text, wider) = match self.rule {
            Rule::Host => host(text)?,
            Rule::Command => command(text)?,
            Rule::Tool => match text.split_once('(') {
                Some((tool, _)) => (tool.into(), Some("the tool with any arguments")),
                None => (text.into(), None),
            },
            Rule::AllowPath | Rule::DenyPath => (text.replace('\\', "/"), None),
            Rule::AgentName | Rule::Purpose => return None,
        };
        self.rule.accepts(&text).then_some(Spelling { text, wider })
    }

    /// `restricts` is for an entry in `deny` or `approvals`, where more is not a grant.
    pub(super) fn message(&self, restricts: bool) -> String {
        let Self { rule, text } = self;
        if matches!(rule, Rule::AgentName | Rule::Purpose) {
            return format!("found {} characters, but {rule}", text.chars().count());
        }
        let fault = format!("{} is not {}", quote(text), rule.noun());
        let verb = if restricts { "covers" } else { "grants" };
        match self.spelling() {
            Some(Spelling { text, wider: None }) => format!("{fault}; write {}", quote(&text)),
            Some(Spelling { text, wider: Some(more) }) => {
                format!("{fault}; write {}, which {verb} more: {more}", quote(&text))
            }
            None => format!("{fault}; {rule}"),
        }
    }
}

fn host(text: &str) -> Option<(String, Option<&'static str>)> {
    let after_scheme = text.split_once("://").map_or(text, |(_, rest)| rest);
    let end = after_scheme.find(['/', '?', '#']).unwrap_or(after_scheme.len());
    let (authority, path) = after_scheme.split_at(end);
    // `10.0.0.0/8` is a range, for which one address is no spelling.
    if after_scheme == text && path.len() > 1 && path[1..].parse::<u8>().is_ok() {
        return None;
    }
    let under = authority.strip_prefix("*.").or_else(|| authority.strip_prefix('.'));
    let target: Target = under.unwrap_or(authority).parse().ok()?;
    let wider = if path.len() > 1 {
        Some("every path on that host, on each port that the root policy allows")
    } else if target.port.is_some() || after_scheme != text {
        Some("each port that the root policy allows")
    } else {
        None
    };
    Some((format!("{}{}", if under.is_some() { "*." } else { "" }, target.host), wider))
}

fn command(text: &str) -> Option<(String, Option<&'static str>)> {
    // A line with several programs has no one name.
    if text.contains([';', '|', '&', '`', '$', '\n']) {
        return None;
    }
    let mut words = text.split_whitespace();
    let program = words.next()?;
    let name = program.rsplit(['/', '\\']).next()?;
    let wider = if words.next().is_some() {
        Some("the program with any arguments")
    } else if name != program && !in_system_directory(program.as_ref()) {
        Some("the installed program of that name, wherever it is")
    } else {
        None
    };
    Some((name.into(), wider))
}
