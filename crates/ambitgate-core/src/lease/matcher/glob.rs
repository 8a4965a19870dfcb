//! The syntax of one glob: `*`, `?`, `[a-z]`, `{a,b}`, and `**` as a whole name.
//!
//! A bracket or brace that is not closed stands for itself, as in a shell.

use std::ops::RangeInclusive;
use std::path::PathBuf;

/// The most alternatives that the braces of one glob can stand for.
const MAX_ALTERNATIVES: usize = 64;
/// No path is longer.
const MAX_LEN: usize = 4096;

/// The directories that a glob names before its first wildcard.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Prefix {
    /// The glob has no wildcard: it is this path alone.
    Exact(PathBuf),
    /// The glob is `PATH/**`: this path and everything under it.
    Tree(PathBuf),
    /// The glob matches only some of what is under this path.
    Partial(PathBuf),
}

impl Prefix {
    pub(super) fn of(alternative: &str) -> Self {
        let names: Vec<_> = names(alternative).collect();
        let is_plain = |name: &&&str| tokens(name).iter().all(|t| matches!(t, Token::Char(_)));
        let (plain, rest) = names.split_at(names.iter().take_while(is_plain).count());
        let path = plain.iter().collect();
        match rest {
            [] => Self::Exact(path),
            _ if rest.iter().all(|name| *name == "**") => Self::Tree(path),
            _ => Self::Partial(path),
        }
    }
}

/// Whether `text` has no character with a meaning in a glob.
pub fn is_literal(text: &str) -> bool {
    !text.contains(['*', '?', '[', '{'])
}

/// A glob that matches `path` alone.
pub fn escape(path: &str) -> String {
    let mut glob = String::with_capacity(path.len());
    // An allow path cannot start with `~` or look like a drive.
    if path.starts_with('~') || path.as_bytes().get(1) == Some(&b':') {
        glob.push_str("./");
    }
    for c in path.chars() {
        match c {
            '*' | '?' | '[' | '{' | '}' => glob.extend(['[', c, ']']),
            _ => glob.push(c),
        }
    }
    glob
}

/// The bytes of `glob` with its braces expanded, or the limit that it is past.
pub fn expanded_size(glob: &str) -> Result<usize, String> {
    if glob.len() > MAX_LEN {
        return Err(format!("a glob has at most {MAX_LEN} bytes"));
    }
    let expanded = alternatives(glob).ok_or_else(|| {
        format!("the braces of a glob stand for at most {MAX_ALTERNATIVES} alternatives")
    })?;
    Ok(expanded.iter().map(String::len).sum())
}

/// The globs without braces that `glob` stands for, or `None` if there are too many.
pub fn alternatives(glob: &str) -> Option<Vec<String>> {
    let (mut pending, mut done) = (vec![glob.to_owned()], Vec::new());
    while let Some(glob) = pending.pop() {
        let Some(marks) = first_group(&glob) else {
            done.push(glob);
            continue;
        };
        if done.len() + pending.len() + marks.len() - 1 > MAX_ALTERNATIVES {
            return None;
        }
        let (before, after) = (&glob[..marks[0]], &glob[marks[marks.len() - 1] + 1..]);
        let choices = marks.windows(2).rev().map(|pair| &glob[pair[0] + 1..pair[1]]);
        pending.extend(choices.map(|choice| [before, choice, after].concat()));
    }
    Some(done)
}

/// Where the opening brace, the commas and the closing brace of the first outermost group are.
fn first_group(glob: &str) -> Option<Vec<usize>> {
    let bytes = glob.as_bytes();
    let (mut open, mut first) = (Vec::<Vec<usize>>::new(), None::<Vec<usize>>);
    for (at, byte) in bytes.iter().enumerate() {
        let is_escaped = at > 0 && bytes[at - 1] == b'[' && bytes.get(at + 1) == Some(&b']');
        match byte {
            _ if is_escaped => {}
            b'{' => open.push(vec![at]),
            b',' => open.last_mut().into_iter().for_each(|marks| marks.push(at)),
            b'}' => {
                if let Some(mut marks) = open.pop().filter(|marks| marks.len() > 1)
                    && first.as_ref().is_none_or(|first| marks[0] < first[0])
                {
                    marks.push(at);
                    first = Some(marks);
                }
            }
            _ => {}
        }
    }
    first
}

/// The names in a glob without braces. `.` and doubled slashes mean nothing.
pub fn names(alternative: &str) -> impl Iterator<Item = &str> {
    alternative.split('/').filter(|name| !matches!(*name, "" | "."))
}

pub enum Token {
    Char(char),
    Star,
    Class(Class),
}

/// One character out of a set. `?` is the negation of the empty set.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Class {
    negated: bool,
    ranges: Vec<RangeInclusive<char>>,
}

impl Class {
    pub fn has(&self, c: char) -> bool {
        self.ranges.iter().any(|range| range.contains(&c)) != self.negated
    }

    /// Reads what follows a `[`, and returns the rest of the name too.
    fn parse(text: &[char]) -> Option<(Self, &[char])> {
        let negated = matches!(text.first(), Some('!' | '^'));
        let text = &text[usize::from(negated)..];
        // A `]` in the first place is a member.
        let end = 1 + text.iter().skip(1).position(|&c| c == ']')?;
        let (mut members, mut ranges) = (&text[..end], Vec::new());
        while let [low, rest @ ..] = members {
            let (high, rest) = match rest {
                ['-', high, rest @ ..] => (high, rest),
                _ => (low, rest),
            };
            ranges.push(*low..=*high);
            members = rest;
        }
        Some((Self { negated, ranges }, &text[end + 1..]))
    }
}

/// The parts of one name.
pub fn tokens(name: &str) -> Vec<Token> {
    let chars: Vec<char> = name.chars().collect();
    let (mut rest, mut tokens) = (chars.as_slice(), Vec::new());
    // Past the last `]`, no bracket needs to look for its end.
    let unclosed = chars.iter().rev().take_while(|&&c| c != ']').count();
    while let [c, tail @ ..] = rest {
        rest = tail;
        tokens.push(match c {
            '*' if matches!(tokens.last(), Some(Token::Star)) => continue,
            '*' => Token::Star,
            '?' => Token::Class(Class { negated: true, ranges: Vec::new() }),
            '[' if tail.len() > unclosed
                && let Some((class, tail)) = Class::parse(tail) =>
            {
                rest = tail;
                Token::Class(class)
            }
            _ => Token::Char(*c),
        });
    }
    tokens
}
