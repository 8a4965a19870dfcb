//! The files that a program's arguments name, outright or by a pattern.

use std::path::PathBuf;

use super::directories::Directories;
use super::texts::{takes_only_names, without_texts};
use super::word::Word;
use super::{Known, Shell};
use crate::need::{Need, Operand};

/// These tell of a file, and show none of what it holds.
#[rustfmt::skip]
const NAME_ONLY: [&str; 10] = [
    "basename", "dirname", "du", "echo", "ls", "printf", "readlink", "realpath", "stat",
    "test",
];

/// The word after one of these chooses among names, and is not opened.
const TAKE_PATTERNS: [&str; 5] = ["--exclude", "--exclude-dir", "-iname", "-name", "-path"];

/// Whether a program may open the files that it is given.
pub(super) fn opens_files(program: &str) -> bool {
    !NAME_ONLY.contains(&program.rsplit('/').next().unwrap_or(program))
}

impl Shell<'_> {
    /// Reads the arguments of a program.
    pub(super) fn mentions(&mut self, name: &str, words: &[Word], at: &Directories) -> Known<()> {
        self.spend(64 * words.len())?;
        let only_names =
            (!opens_files(name) || takes_only_names(name, words)) && !self.feeds_reader;
        if let Some(words) = without_texts(name, words).filter(|_| !self.feeds_reader) {
            return words.iter().try_for_each(|word| self.mention(word, at));
        }
        let chooses = matches!(name, "find" | "grep") && words.iter().all(|it| it.start != "--");
        for (index, word) in words.iter().enumerate() {
            let before = index.checked_sub(1).and_then(|it| words[it].exact());
            if chooses && before.is_some_and(|option| TAKE_PATTERNS.contains(&option)) {
                continue;
            }
            if only_names && !word.start.starts_with('-') {
                let operands = self.operands(word, at)?;
                self.needs.extend(operands.into_iter().map(Need::Listing));
            } else {
                self.mention(word, at)?;
            }
        }
        Ok(())
    }

    pub(super) fn mention(&mut self, word: &Word, at: &Directories) -> Known<()> {
        let is_option = word.start.starts_with('-');
        let word = match word.start.split_once('=') {
            Some((name, _)) if name == "if" || is_option && name.ends_with("file") => {
                &word.after(name.len() + 1)
            }
            _ if is_option => return Ok(()),
            _ => word,
        };
        let operands = self.operands(word, at)?;
        self.needs.extend(operands.into_iter().map(Need::Mention));
        Ok(())
    }

    /// The files that `word` may stand for. One that depends on a variable gives none.
    pub(super) fn operands(&mut self, word: &Word, at: &Directories) -> Known<Vec<Operand>> {
        let directories = self.directories(at);
        if let Some(text) = word.exact() {
            return Ok(directories.iter().map(|it| Operand::Exact(it.join(text))).collect());
        }
        let (mut pending, mut operands) = (Vec::from_iter(word.pattern.clone()), Vec::new());
        while let Some(pattern) = pending.pop() {
            let Some((before, group, after)) = innermost_braces(&pattern) else {
                self.spend(64 * pattern.matches('/').count())?;
                let matches = |directory| Operand::Matches { directory, pattern: pattern.clone() };
                operands.extend(directories.iter().cloned().map(matches));
                continue;
            };
            for choice in choices(group) {
                self.spend(pattern.len() + 256)?;
                pending.push([before, &choice, after].concat());
            }
        }
        Ok(operands)
    }

    /// A line that has lost track of its directory, as by `cd "$top"`, is often still there.
    pub(super) fn directories(&self, at: &Directories) -> Vec<PathBuf> {
        at.known().map_or_else(|| vec![self.cwd.into()], Vec::from_iter)
    }
}

fn innermost_braces(pattern: &str) -> Option<(&str, &str, &str)> {
    let first = pattern.find('{')?;
    let close = first + pattern[first..].find('}')?;
    let (before, group) = pattern[..close].rsplit_once('{')?;
    Some((before, group, &pattern[close + 1..]))
}

/// Patterns that cover all that the text between two braces stands for.
fn choices(group: &str) -> Vec<String> {
    let is_letter = |text: &str| matches!(text.as_bytes(), [byte] if byte.is_ascii_alphabetic());
    match group.split("..").collect::<Vec<_>>()[..] {
        _ if group.contains(',') => group.split(',').map(String::from).collect(),
        [from, to, ..] if is_letter(from) && is_letter(to) => {
            vec![format!("[{from}-{to}{to}-{from}]")]
        }
        [from, to, ..] if from.parse::<i64>().is_ok() => match from.len().max(to.len()) {
            longest @ ..=6 => (1..=longest).map(|length| "[-0-9]".repeat(length)).collect(),
            _ => vec!["[-0-9]*".into()],
        },
        _ => vec![format!("?{group}?")],
    }
}
