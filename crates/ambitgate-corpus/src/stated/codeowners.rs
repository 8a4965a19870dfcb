//! Owners from a CODEOWNERS file, as GitHub and GitLab write it.

use std::path::Path;
use std::sync::Arc;

use ambitgate::release::owner_line;
use ambitgate_core::text::quote;

use super::Stated;
use crate::Error;
use crate::input::read_text;
use crate::patterns::Patterns;

/// In the order in which they are looked for.
const PLACES: [&str; 4] =
    [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"];

#[derive(Debug, Default)]
pub(crate) struct CodeOwners {
    /// The corpus root's path from the folder that the patterns start at.
    prefix: String,
    patterns: Patterns,
    /// For each pattern. The lines of a section share its owners, however many there are of both.
    owners: Vec<Arc<Stated>>,
}

impl CodeOwners {
    /// The corpus's own file, else that of the `repository` around it: its top, and the path from there.
    pub fn find(root: &Path, repository: Option<(&Path, &str)>) -> Result<Self, Error> {
        let in_folder = |folder: &Path| PLACES.map(|place| folder.join(place));
        let outer = repository.map(|(top, prefix)| (in_folder(top), prefix));
        // A corpus at `docs` may hold the repository's file, whose patterns start at the top.
        let is_outer = |path: &_| outer.as_ref().is_some_and(|(paths, _)| paths.contains(path));
        let own = in_folder(root).into_iter().filter(|path| !is_outer(path)).map(|path| (path, ""));
        let outer = outer.iter().flat_map(|(paths, prefix)| paths.clone().map(|p| (p, *prefix)));
        match own.chain(outer).find(|(path, _)| path.is_file()) {
            Some((path, prefix)) => Self::parse(&path, &read_text(&path)?, prefix),
            None => Ok(Self::default()),
        }
    }

    pub fn parse(path: &Path, text: &str, prefix: &str) -> Result<Self, Error> {
        let text = text.replace("\r\n", "\n");
        let (mut patterns, mut owners, mut lines) = (Vec::new(), Vec::new(), Vec::new());
        let mut section = Arc::default();
        for (line, text) in (1..).zip(text.split(['\r', '\n'])) {
            // NUL stands in for an escaped space while the line is split.
            let text = text.trim().replace("\\ ", "\0");
            if let Some(after) = section_heading(&text) {
                section = owned_by(after).unwrap_or_default();
                continue;
            }
            let (pattern, after) = text.split_once(char::is_whitespace).unwrap_or((&text, ""));
            if matches!(pattern, "" | "!") || pattern.starts_with('#') {
                continue;
            }
            // GitLab's `!path` takes the owners away.
            let (pattern, stated) = match pattern.strip_prefix('!') {
                Some(pattern) => (pattern, Arc::default()),
                None => (pattern, owned_by(after).unwrap_or_else(|| Arc::clone(&section))),
            };
            patterns.push(as_glob(pattern));
            owners.push(stated);
            lines.push(line);
        }
        let patterns = Patterns::new(&patterns).map_err(|(at, problem)| {
            let problem = format!("line {}: {}: {problem}", lines[at], quote(&patterns[at]));
            Error::input(path, problem, "correct the pattern")
        })?;
        Ok(Self { prefix: prefix.into(), patterns, owners })
    }

    /// What the last matching line says.
    pub fn of(&self, source_id: &str) -> Option<&Stated> {
        let last = self.patterns.matching(&[&self.prefix, source_id].concat()).pop()?;
        Some(&self.owners[last])
    }
}

/// Brackets and braces are plain characters here, as is whatever follows a backslash.
fn as_glob(pattern: &str) -> String {
    let (mut glob, mut escaped) = (String::with_capacity(pattern.len()), false);
    for c in pattern.chars() {
        match c {
            '\\' if !escaped => {}
            '*' | '?' if !escaped => glob.push(c),
            '*' | '?' | '[' | '{' | '}' => glob.extend(['[', c, ']']),
            '\0' => glob.push(' '),
            _ => glob.push(c),
        }
        escaped = !escaped && c == '\\';
    }
    glob
}

/// What follows GitLab's `[Section]`, `^[Section]` or `[Section][2]`: its default owners.
fn section_heading(line: &str) -> Option<&str> {
    let (_, after) = line.trim_start_matches('^').strip_prefix('[')?.split_once(']')?;
    let after = after.trim_start_matches(|c: char| matches!(c, '[' | ']' | '0'..='9'));
    (after.is_empty() || after.starts_with(char::is_whitespace)).then_some(after)
}

/// The owners that `text` names, if any.
fn owned_by(text: &str) -> Option<Arc<Stated>> {
    let words = text.split_whitespace().take_while(|word| !word.starts_with('#'));
    let names = words.map(|word| word.trim_end_matches(',')).filter(|name| !name.is_empty());
    let owner = owner_line(&Vec::from_iter(names));
    (!owner.is_empty()).then(|| Arc::new(Stated { owner: Some(Ok(owner)), ..Stated::default() }))
}
