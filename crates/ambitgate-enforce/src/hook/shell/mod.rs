//! Reads a shell line for the programs that it would run and the files that it would redirect.
//!
//! Nothing is expanded or run. Whatever depends on a value that the text does not give is
//! [`Unknowable`], and so is any construct that is not known to be harmless.

#[cfg(test)]
#[cfg(unix)]
mod against_bash;
mod builtins;
mod directories;
mod redirects;
mod syntax;
#[cfg(test)]
mod tests;
mod variables;
mod word;
mod wrappers;

use std::path::Path;

use ambitgate::lease::ActionKind;
use ambitgate_core::text::quote;
use brush_parser::ast::Program;
use brush_parser::{ParserOptions, Token};

use self::directories::Directories;
use self::variables::Variables;
use super::needs::{Needs, Unknowable};

/// A here-document can hold a whole source file.
const LONGEST_LINE: usize = 1 << 20;
/// These two bound how deep the parser can recurse.
const MOST_TOKENS: usize = 4096;
const MOST_EXPANSIONS: usize = 1024;
/// The parser's time doubles with each level of some groupings.
const DEEPEST: usize = 12;
/// Bytes that may be parsed in all. A substitution is parsed again for each place where it may end.
const FUEL: usize = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Bash,
    PowerShell,
}

/// Adds to `needs` all that `line` could do when it is run in `cwd`.
pub(super) fn read(line: &str, dialect: Dialect, cwd: &Path, needs: &mut Needs) -> Known<()> {
    if line.len() > LONGEST_LINE {
        return Err(unknown("the line is longer than 1 MiB"));
    }
    // Shells and the parser disagree on whether these end a word.
    if let Some(odd) = line.chars().find(|&c| c == '\0' || c == '\r') {
        return Err(unknown(format!("the line has the character {}", quote(&odd.to_string()))));
    }
    let line = match dialect {
        Dialect::Bash => line.to_owned(),
        Dialect::PowerShell => common_subset(line)?,
    };
    let mut shell =
        Shell { dialect, needs, variables: Variables::default(), moves: 0, depth: 0, fuel: FUEL };
    shell.script(&line, &Directories::only(cwd))?;
    shell.variables.settle()
}

type Known<T> = Result<T, Unknowable>;

struct Shell<'a> {
    dialect: Dialect,
    needs: &'a mut Needs,
    variables: Variables,
    /// How many `cd` commands have been read.
    moves: usize,
    depth: usize,
    fuel: usize,
}

impl Shell<'_> {
    /// Reads text that runs in a shell of its own.
    fn script(&mut self, text: &str, at: &Directories) -> Known<()> {
        let program = self.parse(text)?;
        self.program(&program.map_err(|why| unknown(format!("it is not valid bash: {why}")))?, at)
    }

    /// The inner error is a fault of syntax; the outer one ends the reading.
    fn parse(&mut self, text: &str) -> Known<Result<Program, String>> {
        self.spend(text.len())?;
        if ["$(", "${", "$["].iter().map(|open| text.matches(open).count()).sum::<usize>()
            > MOST_EXPANSIONS
        {
            return Err(too_complex());
        }
        let options = ParserOptions { enable_extended_globbing: false, ..Default::default() };
        let shown = |error: &dyn std::error::Error| quote(&error.to_string());
        let tokens = match brush_parser::uncached_tokenize_str(text, &options.tokenizer_options()) {
            Ok(tokens) => tokens,
            Err(error) => return Ok(Err(shown(&error))),
        };
        if tokens.len() > MOST_TOKENS || nesting(&tokens) > DEEPEST {
            return Err(too_complex());
        }
        let tokens = subshells_apart(tokens);
        Ok(brush_parser::parse_tokens(&tokens, &options).map_err(|error| shown(&error)))
    }

    /// Runs `read` one level further in.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Known<T>) -> Known<T> {
        self.spend(1024)?;
        self.depth += 1;
        let known = if self.depth > 2 * DEEPEST { Err(too_complex()) } else { read(self) };
        self.depth -= 1;
        known
    }

    fn spend(&mut self, fuel: usize) -> Known<()> {
        self.fuel = self.fuel.checked_sub(fuel).ok_or_else(too_complex)?;
        Ok(())
    }
}

/// How deep parentheses and `case` go.
fn nesting(tokens: &[Token]) -> usize {
    let depths = tokens.iter().scan(0_usize, |depth, token| {
        *depth = match token.to_str() {
            "(" | "case" => *depth + 1,
            ")" | "esac" => depth.saturating_sub(1),
            _ => *depth,
        };
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// The parser takes any two opening parentheses for arithmetic, even in `( (rm x) )`. Bash does
/// so only if both pairs touch at both ends, so others get a line break between them.
fn subshells_apart(mut tokens: Vec<Token>) -> Vec<Token> {
    let touch = |pair: &[Token]| pair[0].location().end.index == pair[1].location().start.index;
    for at in (1..tokens.len()).rev() {
        if tokens[at - 1].to_str() != "(" || tokens[at].to_str() != "(" {
            continue;
        }
        let mut depth = 0;
        let closing = tokens[at..].windows(2).find(|pair| {
            depth += i32::from(pair[0].to_str() == "(") - i32::from(pair[0].to_str() == ")");
            depth == 0
        });
        let closes_twice = closing.is_some_and(|pair| pair[1].to_str() == ")" && touch(pair));
        if !(touch(&tokens[at - 1..]) && closes_twice) {
            tokens.insert(at, Token::Operator("\n".into(), tokens[at].location().clone()));
        }
    }
    tokens
}

/// PowerShell is read only where bash would read it alike: plain commands, quotes and pipes.
fn common_subset(line: &str) -> Known<String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || " \t\n-_./\\:=,+*?'\";|".contains(c);
    match line.replace("&&", ";").chars().find(|&c| !plain(c)) {
        Some(other) => Err(unknown(format!(
            "PowerShell's {} is not followed; use plain commands, quotes, `;`, `|` and `&&`",
            quote(&other.to_string())
        ))),
        None => Ok(line.replace('\\', "/")),
    }
}

fn unknown(why: impl Into<String>) -> Unknowable {
    Unknowable::new(ActionKind::Command, why)
}

fn too_complex() -> Unknowable {
    unknown("the line is too long or too deeply nested; split it into several calls")
}
