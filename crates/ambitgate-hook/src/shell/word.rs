//! One word: its quotes, what is known of its value, and the commands inside it.
//!
//! The parser's own reader of words guesses where `$(` ends by counting brackets, which a
//! here-document, a comment or a `case` defeats. Here the grammar decides.

use std::env;

use ambitgate_core::text::quote;

use super::directories::Directories;
use super::variables::{self, is_name_character};
use super::{Known, Shell, unknown};

#[derive(Debug, Clone)]
pub(super) struct Word {
    /// As it is written.
    pub raw: String,
    /// Its value, up to the first part that is not known.
    pub start: String,
    pub shape: Shape,
    /// Its value with its wildcards and braces, unless it depends on more than the files there are.
    pub pattern: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    Exact,
    /// One argument, whose value is not known.
    One,
    /// Any number of arguments.
    Many,
}

impl Word {
    pub fn unknown(raw: &str) -> Self {
        Self { raw: raw.into(), start: String::new(), shape: Shape::One, pattern: None }
    }

    pub fn exact(&self) -> Option<&str> {
        (self.shape == Shape::Exact).then_some(&self.start)
    }

    /// What follows the first `length` bytes of its known start, as the value of an option does.
    pub fn after(&self, length: usize) -> Self {
        let rest = |text: &str| text.get(length..).map(String::from);
        let pattern = self.pattern.as_deref().and_then(rest);
        Self { start: rest(&self.start).unwrap_or_default(), pattern, ..self.clone() }
    }

    /// Its value, or else the pattern that it is.
    pub fn text(&self) -> Option<&str> {
        self.exact().or(self.pattern.as_deref())
    }

    /// Its value, where that decides what runs.
    pub fn required(&self) -> Known<&str> {
        self.exact().ok_or_else(|| {
            unknown(format!("what runs depends on the value of {}; write it out", quote(&self.raw)))
        })
    }

    /// Adds text in which the shell may find a pattern.
    fn push_bare(&mut self, text: &str) {
        if self.shape == Shape::Exact {
            self.start.push_str(text);
        }
        self.pattern.iter_mut().for_each(|pattern| pattern.push_str(text));
    }

    fn push(&mut self, text: &str) {
        if self.shape == Shape::Exact {
            self.start.push_str(text);
        }
        self.pattern.iter_mut().for_each(|pattern| pattern.push_str(&as_pattern(text)));
    }

    fn push_wildcard(&mut self, text: &str) {
        self.shape = Shape::Many;
        self.push_bare(text);
    }

    /// Adds an expansion, which was written as `source` after its `$`.
    fn push_expansion(&mut self, source: &str, shape: Shape) {
        // No line may set `HOME`, so that one is known well enough to notice `$HOME/.ssh`.
        let home = matches!(source, "HOME" | "{HOME}").then(env::home_dir).flatten();
        let pattern = self.pattern.take().zip(home);
        self.widen(shape);
        self.pattern = pattern.map(|(start, home)| start + &as_pattern(&home.to_string_lossy()));
    }

    fn widen(&mut self, shape: Shape) {
        (self.shape, self.pattern) = (self.shape.max(shape), None);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    None,
    Double,
    HereDocument,
}

impl Shell<'_> {
    pub(super) fn word(&mut self, raw: &str, at: &Directories) -> Known<Word> {
        // Before a redirection, `{NAME}` is a variable that receives the descriptor.
        let braced = raw.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        if let Some(name) = braced.filter(|it| it.split('[').next().is_some_and(variables::is_name))
        {
            self.tolerate(variables::settable(name))?;
        }
        let word = self.scan(raw, Quoting::None, at);
        Ok(self.plainly(word)?.unwrap_or_else(|| Word { shape: Shape::Many, ..Word::unknown(raw) }))
    }

    pub(super) fn here_document(&mut self, text: &str, at: &Directories) -> Known<()> {
        // Bash joins such lines before it looks for the end, and the parser does not.
        if text.contains("\\\n") && !self.needs.is_lenient {
            return Err(unknown("a here-document has a continued line; quote its delimiter"));
        }
        let known = self.scan(text, Quoting::HereDocument, at);
        self.tolerate(known.map(drop))
    }

    /// Reads arithmetic. Only a lenient reading takes any that has a command in it.
    pub(super) fn arithmetic(&mut self, text: &str, at: &Directories) -> Known<()> {
        match self.needs.is_lenient {
            true => self.nested(|shell| shell.here_document(text, at)),
            false => self.variables.calculate(text),
        }
    }

    fn scan(&mut self, raw: &str, mut quoting: Quoting, at: &Directories) -> Known<Word> {
        self.spend(raw.len())?;
        let mut word =
            Word { shape: Shape::Exact, pattern: Some(String::new()), ..Word::unknown(raw) };
        let mut rest = if quoting == Quoting::None { tilde(raw, &mut word) } else { raw };
        let (last_bracket, last_brace) = (raw.rfind(']'), raw.rfind('}'));
        let has_list = raw.contains(',') || raw.contains("..");
        while let Some(c) = rest.chars().next() {
            let (bare, position) = (quoting == Quoting::None, Some(raw.len() - rest.len()));
            let this;
            (this, rest) = rest.split_at(c.len_utf8());
            match c {
                '\\' => {
                    let next =
                        rest.chars().next().filter(|&next| bare || "$`\"\\\n".contains(next));
                    let escaped;
                    (escaped, rest) = rest.split_at(next.map_or(0, char::len_utf8));
                    word.push(if next.is_some() { escaped.trim_matches('\n') } else { this });
                }
                '\'' if bare => word.push(until('\'', &mut rest)?),
                '"' if bare => quoting = Quoting::Double,
                '"' if quoting == Quoting::Double => quoting = Quoting::None,
                '`' => {
                    let inner = until('`', &mut rest)?;
                    if inner.contains('\\') {
                        return Err(unknown("a backslash between backquotes; use `$(…)`"));
                    }
                    self.apart(|shell| shell.script(inner, at))?;
                    word.widen(if bare { Shape::Many } else { Shape::One });
                }
                '$' => {
                    let whole = rest;
                    match self.expansion(&mut rest, bare, at)? {
                        Shape::Exact => word.push(this),
                        shape => word.push_expansion(&whole[..whole.len() - rest.len()], shape),
                    }
                }
                '<' | '>' if bare && rest.starts_with('(') => return Err(not_followed(raw)),
                '*' | '?' if bare => word.push_wildcard(this),
                '[' if bare && position < last_bracket => word.push_wildcard(this),
                '{' if bare && position < last_brace && has_list => word.push_wildcard(this),
                _ if bare => word.push_bare(this),
                _ => word.push(this),
            }
        }
        if quoting == Quoting::Double { Err(not_followed(raw)) } else { Ok(word) }
    }

    /// Takes what follows a `$` from `rest`. The answer is exact if the `$` stands for itself.
    fn expansion(&mut self, rest: &mut &str, bare: bool, at: &Directories) -> Known<Shape> {
        let (whole, mut shape) = (*rest, if bare { Shape::Many } else { Shape::One });
        if let Some(inner) = whole.strip_prefix("((") {
            let mut depth = 0;
            let end = inner.find(|c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                depth < 0
            });
            let (sum, after) = inner.split_at(end.unwrap_or(inner.len()));
            *rest = after.strip_prefix("))").ok_or_else(|| not_followed(whole))?;
            self.arithmetic(sum, at)?;
        } else if whole.starts_with('(') {
            *rest = self.substitution(whole, at)?;
        } else if let Some(inner) = whole.strip_prefix('{') {
            *rest = inner;
            let inner = until('}', rest)?;
            let known = self.parameter(inner);
            if self.plainly(known)?.is_none() {
                self.nested(|shell| shell.here_document(inner, at))?;
            }
            shape = if inner.contains('@') { Shape::Many } else { shape };
        } else if bare && let Some(inner) = whole.strip_prefix('\'') {
            let mut escaped = false;
            let end = inner.find(|c| {
                let was = std::mem::replace(&mut escaped, false);
                escaped = c == '\\' && !was;
                c == '\'' && !was
            });
            (*rest, shape) = (&inner[end.ok_or_else(|| not_followed(whole))? + 1..], Shape::One);
        } else if whole.starts_with(['[', '\\']) && !whole.starts_with("\\\"") {
            return Err(not_followed(&format!("${whole}")));
        } else if bare && whole.starts_with('"') {
            shape = Shape::One;
        } else {
            *rest = &whole[parameter_length(whole)..];
            shape = if whole.starts_with('@') { Shape::Many } else { shape };
            shape = if rest.len() == whole.len() { Shape::Exact } else { shape };
        }
        Ok(shape)
    }

    /// `text` starts at the `(` of a `$(`. Returns what follows the `)` that closes it.
    fn substitution<'t>(&mut self, text: &'t str, at: &Directories) -> Known<&'t str> {
        for (end, _) in text.match_indices(')') {
            // The `:` keeps an empty one valid, and the space keeps `( (` from being arithmetic.
            if let Ok(program) = self.parse(&format!("( :\n{} )", &text[1..end]))? {
                self.apart(|shell| shell.program(&program, at))?;
                return Ok(&text[end + 1..]);
            }
        }
        Err(not_followed(&format!("${text}")))
    }

    /// What is between `${` and `}`: a parameter, and perhaps a default or a pattern in plain text.
    fn parameter(&mut self, inner: &str) -> Known<()> {
        let named = inner.strip_prefix('#').filter(|rest| !rest.is_empty()).unwrap_or(inner);
        let digits = named.len() - named.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let length = parameter_length(named).max(digits);
        let mut operation = &named[length..];
        if let Some(indexed) = operation.strip_prefix('[') {
            operation = indexed;
            match until(']', &mut operation)? {
                "@" | "*" => {}
                index => self.variables.calculate(index)?,
            }
        }
        let after_colon = operation.strip_prefix(':');
        let is_plain = !operation.contains(['\'', '"', '`', '\\', '(', '{', '\n'])
            && !operation.contains("$[")
            && (length > 0 && !inner.starts_with('!') || inner == "!");
        match after_colon.unwrap_or(operation).chars().next() {
            _ if !is_plain => Err(not_followed(&format!("${{{inner}}}"))),
            None | Some('-' | '+' | '?') => Ok(()),
            Some('#' | '%' | '/' | '^' | ',') if after_colon.is_none() => Ok(()),
            Some(c) if c != '=' && after_colon.is_some() => self.variables.calculate(operation),
            _ => Err(not_followed(&format!("${{{inner}}}"))),
        }
    }
}

/// A pattern that matches quoted text, and little else.
fn as_pattern(text: &str) -> String {
    text.replace(['*', '[', ']', '{', '}', ','], "?")
}

/// The length of the name, digit or sign that `text` starts with.
fn parameter_length(text: &str) -> usize {
    match text.starts_with(|c: char| c.is_ascii_digit() || "@*#?-$!".contains(c)) {
        true => 1,
        false => text.len() - text.trim_start_matches(is_name_character).len(),
    }
}

/// Takes a leading `~`, and returns the rest. Only the user's own home is known.
fn tilde<'t>(raw: &'t str, word: &mut Word) -> &'t str {
    let Some(rest) = raw.strip_prefix('~') else { return raw };
    match env::home_dir().filter(|_| rest.is_empty() || rest.starts_with('/')) {
        Some(home) => word.push(&home.to_string_lossy()),
        None => word.widen(Shape::One),
    }
    rest
}

/// Takes from `rest` all up to `end`, and `end` itself.
fn until<'t>(end: char, rest: &mut &'t str) -> Known<&'t str> {
    let inner;
    (inner, *rest) = rest.split_once(end).ok_or_else(|| not_followed(rest))?;
    Ok(inner)
}

fn not_followed(text: &str) -> crate::need::Uncheckable {
    unknown(format!("the expansion in {} is not followed; write it more simply", quote(text)))
}
