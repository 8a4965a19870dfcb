//! Reads a shell line for the programs that it would run and the files that it would redirect.
//!
//! Nothing is run. Whatever depends on a value that the text does not give is
//! [`Uncheckable`], and so is any construct that is not known to be harmless. A [lenient] reading
//! passes over those.

#[cfg(test)]
#[cfg(unix)]
mod against_bash;
mod arguments;
mod builtins;
mod directories;
mod git;
mod lenient;
mod mentions;
mod operator;
mod parse;
mod readers;
mod redirects;
mod syntax;
#[cfg(test)]
mod tests;
mod texts;
mod variables;
mod word;
mod wrappers;
mod writers;

use std::path::Path;

use ambitgate::lease::ActionKind;
use ambitgate_core::text::quote;

use self::directories::Directories;
use self::redirects::Streams;
use self::variables::Variables;
use super::needs::Needs;
use crate::need::Uncheckable;

/// A here-document can hold a whole source file.
const MAX_LINE_LEN: usize = 1 << 20;
/// The parser's time doubles with each level of some groupings.
const MAX_NESTING: usize = 12;
/// Bytes that may be parsed in all. A substitution is parsed again for each place where it may end.
const FUEL: usize = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Bash,
    PowerShell,
}

/// Adds to `needs` all that `line` could do when it is run in `cwd`.
pub(super) fn read(line: &str, dialect: Dialect, cwd: &Path, needs: &mut Needs) -> Known<()> {
    if line.len() > MAX_LINE_LEN {
        return Err(unreadable("the line is longer than 1 MiB"));
    }
    // Shells and the parser disagree on whether these end a word.
    if let Some(odd) = line.chars().find(|&c| c == '\0' || c == '\r') {
        return Err(unreadable(format!("the line has the character {}", quote(&odd.to_string()))));
    }
    let line = match dialect {
        Dialect::Bash => line.to_owned(),
        Dialect::PowerShell => common_subset(line)?,
    };
    needs.is_line = true;
    let (variables, streams) = (Variables::new(needs.is_lenient), Streams::default());
    let mut shell = Shell {
        dialect,
        cwd,
        needs,
        variables,
        streams,
        is_piped: false,
        feeds_reader: false,
        functions: Vec::new(),
        moves: 0,
        depth: 0,
        fuel: FUEL,
    };
    shell.script(&line, &Directories::only(cwd))?;
    shell.tolerate(shell.variables.settle().and(shell.streams.settle()))
}

type Known<T> = Result<T, Uncheckable>;

struct Shell<'a> {
    dialect: Dialect,
    cwd: &'a Path,
    needs: &'a mut Needs,
    variables: Variables,
    streams: Streams,
    /// Whether the command being read has a pipe for its input.
    is_piped: bool,
    /// Whether it prints names that another command then opens.
    feeds_reader: bool,
    /// Those that the line has defined.
    functions: Vec<String>,
    /// How many `cd` commands have been read.
    moves: usize,
    depth: usize,
    fuel: usize,
}

impl Shell<'_> {
    /// Reads text that runs in a shell of its own.
    fn script(&mut self, text: &str, at: &Directories) -> Known<()> {
        let program = self.parse(text)?;
        self.program(
            &program.map_err(|why| unreadable(format!("it is not valid bash: {why}")))?,
            at,
        )
    }

    /// Runs `read` one level further in.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Known<T>) -> Known<T> {
        self.spend(1024)?;
        self.depth += 1;
        // The line itself is one level, and each pair of parentheses is two.
        let known = if self.depth > 1 + 2 * MAX_NESTING { Err(too_complex()) } else { read(self) };
        self.depth -= 1;
        known
    }

    fn spend(&mut self, fuel: usize) -> Known<()> {
        self.fuel = self.fuel.checked_sub(fuel).ok_or_else(too_complex)?;
        Ok(())
    }
}

/// PowerShell is read only where bash would read it alike: plain commands, quotes and pipes.
fn common_subset(line: &str) -> Known<String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || " \t\n-_./\\:=,+*?'\";|".contains(c);
    match line.replace("&&", ";").chars().find(|&c| !plain(c)) {
        Some(other) => Err(unreadable(format!(
            "PowerShell's {} is not followed; use plain commands, quotes, `;`, `|` and `&&`",
            quote(&other.to_string())
        ))),
        None => Ok(line.replace('\\', "/")),
    }
}

/// The line can be read, but does not say all that it does.
fn unknown(why: impl Into<String>) -> Uncheckable {
    Uncheckable { is_hidden: true, ..unreadable(why) }
}

/// No reading of the line can be trusted.
fn unreadable(why: impl Into<String>) -> Uncheckable {
    Uncheckable::new(ActionKind::Command, why)
}

fn too_complex() -> Uncheckable {
    unreadable("the line is too long or too deeply nested; split it into several calls")
}
