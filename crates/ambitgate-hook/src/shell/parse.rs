//! The parser, kept within bounds and corrected where it reads a line otherwise than bash does.

use std::cell::LazyCell;
use std::panic;

use ambitgate_core::text::quote;
use brush_parser::ast::{IoFd, Program};
use brush_parser::{ParserOptions, Token};

use super::{Known, MAX_NESTING, Shell, unreadable};
use crate::need::Uncheckable;

/// These two bound how deep the parser can recurse.
const MAX_TOKENS: usize = 4096;
const MAX_EXPANSIONS: usize = 1024;
const OPENERS: [&str; 3] = ["$(", "${", "$["];

impl Shell<'_> {
    /// The inner error is a fault of syntax; the outer one ends the reading.
    pub(super) fn parse(&mut self, text: &str) -> Known<Result<Program, String>> {
        self.spend(text.len())?;
        if OPENERS.iter().map(|open| text.matches(open).count()).sum::<usize>() > MAX_EXPANSIONS {
            return Err(too_many(MAX_EXPANSIONS, "expansions"));
        }
        let options = ParserOptions { enable_extended_globbing: false, ..Default::default() };
        let shown = |error: &dyn std::error::Error| quote(&error.to_string());
        // The tokenizer fills all memory if the text ends on the line of an empty delimiter.
        let text = match text.contains("<<") {
            true if text.ends_with('\\') => return Ok(Err("it ends in a backslash".into())),
            true => &format!("{text}\n"),
            false => text,
        };
        // It panics if the text ends inside some expansions that follow a here-document's start.
        let tokenize = || brush_parser::uncached_tokenize_str(text, &options.tokenizer_options());
        let tokenized = panic::catch_unwind(tokenize)
            .map_err(|_| unreadable("an expansion after `<<` is never closed"))?;
        let tokens = match tokenized {
            Ok(tokens) => tokens,
            Err(error) => return Ok(Err(shown(&error))),
        };
        if tokens.len() > MAX_TOKENS {
            return Err(too_many(MAX_TOKENS, "words and operators"));
        }
        if nesting(&tokens) > MAX_NESTING {
            return Err(too_many(MAX_NESTING, "levels of parentheses"));
        }
        if !expansions_are_intact(text, &tokens) {
            return Err(unreadable(
                "an expansion has a comment in it, or follows `<<` on its line; move it",
            ));
        }
        if tokens.windows(2).any(is_huge_descriptor) {
            return Err(unreadable(
                "a number before `<` or `>` is too large; put a space after it",
            ));
        }
        let tokens = subshells_apart(tokens);
        Ok(brush_parser::parse_tokens(&tokens, &options).map_err(|error| shown(&error)))
    }
}

fn too_many(most: usize, what: &str) -> Uncheckable {
    unreadable(format!("the line has more than {most} {what}; split it into several calls"))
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

/// The parser panics on a descriptor that does not fit its type.
fn is_huge_descriptor(pair: &[Token]) -> bool {
    let number = pair[0].to_str();
    matches!(&pair[1], Token::Operator(operator, _) if operator.starts_with(['<', '>']))
        && touch(pair)
        && number.bytes().all(|byte| byte.is_ascii_digit())
        && number.parse::<IoFd>().is_err()
}

fn touch(pair: &[Token]) -> bool {
    pair[0].location().end.index == pair[1].location().start.index
}

/// The tokenizer rebuilds an expansion from its parts, and loses them while a here-document is
/// pending: `cat <<E; a $(rm x)` would become `a $()`. So each is compared with the line itself.
fn expansions_are_intact(text: &str, tokens: &[Token]) -> bool {
    let characters = LazyCell::new(|| Vec::from_iter(text.chars()));
    let counts = |c: &char| !matches!(c, ' ' | '\t' | '\n' | '\\');
    tokens.iter().enumerate().all(|(at, token)| {
        let is_document = at >= 2
            && matches!(&tokens[at - 2], Token::Operator(it, _) if it == "<<" || it == "<<-");
        if is_document || !OPENERS.iter().any(|open| token.to_str().contains(open)) {
            return true;
        }
        let written = characters.get(token.location().start.index..token.location().end.index);
        written.is_some_and(|it| {
            it.iter().copied().filter(counts).eq(token.to_str().chars().filter(counts))
        })
    })
}
