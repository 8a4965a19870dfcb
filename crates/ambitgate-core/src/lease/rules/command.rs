//! A rule's `arguments` against a command line.
//!
//! The rule's words before its first option are the subcommand: they must be the line's first
//! operands. The rest may stand anywhere. Only the program knows which of its options take a value,
//! so a word after an option is read both as that value and as an operand.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Fit;

/// The options before git's subcommand that take the next word. Its others take none.
const GIT_VALUED_OPTIONS: [&str; 9] = [
    "-C",
    "-c",
    "--attr-source",
    "--config-env",
    "--git-dir",
    "--namespace",
    "--shallow-file",
    "--super-prefix",
    "--work-tree",
];

/// The words after the program's name. `None` stands for any words, or none.
pub(super) struct CommandLine<'a>(Vec<Option<&'a str>>);

/// What the words so far make of the next one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Next {
    Any,
    Value,
    /// After `--`.
    Operand,
}

impl<'a> CommandLine<'a> {
    pub fn new(command: &str, input: Option<&'a Value>) -> Self {
        let argv = input.and_then(|input| input.get("argv")?.as_array()?.split_first());
        let Some((program, words)) = argv else { return Self(vec![None]) };
        let words: Vec<_> = words.iter().map(Value::as_str).collect();
        // `git-push` is `git push`.
        let name = program.as_str().and_then(|path| path.rsplit('/').next());
        match name.and_then(|name| name.strip_prefix(command)?.strip_prefix('-')) {
            Some(subcommand) => Self([Some(subcommand)].into_iter().chain(words).collect()),
            None if command == "git" => Self(from_git_subcommand(&words)),
            None => Self(words),
        }
    }

    pub fn fit(&self, arguments: &[String]) -> Fit {
        let first_option = arguments.iter().position(|word| is_option(word));
        let (leading, rest) = arguments.split_at(first_option.unwrap_or(arguments.len()));
        Fit::all(rest.iter().map(|word| self.has(word)).chain([self.starts_with(leading)]))
    }

    fn starts_with(&self, operands: &[String]) -> Fit {
        let (mut can_match, mut can_differ) = (operands.is_empty(), false);
        // Each reading that is still open, with how many operands it has matched.
        let mut open = BTreeSet::from_iter((!can_match).then_some((0, Next::Any)));
        for word in &self.0 {
            let Some(word) = *word else {
                can_match |= !open.is_empty();
                break;
            };
            for (count, next) in std::mem::take(&mut open) {
                match next {
                    Next::Value => drop(open.insert((count, Next::Any))),
                    Next::Any if word == "--" => drop(open.insert((count, Next::Operand))),
                    Next::Any if is_option(word) => {
                        open.insert((count, Next::Any));
                        open.extend((!word.contains('=')).then_some((count, Next::Value)));
                    }
                    // The toolchain in `cargo +nightly publish`.
                    Next::Any if count == 0 && word.starts_with('+') && word != operands[0] => {
                        open.insert((count, next));
                    }
                    _ if word != operands[count] => can_differ = true,
                    _ if count + 1 == operands.len() => can_match = true,
                    _ => drop(open.insert((count + 1, next))),
                }
            }
        }
        Fit::of(can_match && !can_differ && open.is_empty(), || can_match)
    }

    fn has(&self, wanted: &str) -> Fit {
        let words = || self.0.iter().flatten().copied();
        // After `--`, or a word that may be it, an option is an operand.
        let mut before_end = self.0.iter().map_while(|word| word.filter(|word| *word != "--"));
        Fit::of(before_end.any(|word| word == wanted), || {
            let may_be_given = |part: &str| words().any(|word| may_spell(word, part));
            self.0.contains(&None)
                || may_be_given(wanted)
                || match wanted.split_once('=') {
                    Some((name, value)) => may_be_given(name) && may_be_given(value),
                    // `-rf` as `-f -r`.
                    None if is_short(wanted) => {
                        wanted.chars().skip(1).all(|letter| may_be_given(&format!("-{letter}")))
                    }
                    None => false,
                }
        })
    }
}

/// Whether `word` may give `wanted`: with a value, abbreviated, in a cluster, or as its value.
fn may_spell(word: &str, wanted: &str) -> bool {
    let name = word.split_once('=').map_or(word, |(name, _)| name);
    match wanted.strip_prefix('-') {
        _ if word == wanted || name == wanted => true,
        Some(_) if wanted.contains('=') => false,
        Some(long) if long.starts_with('-') => name.len() > 2 && wanted.starts_with(name),
        Some(letters) => is_short(word) && name[1..].contains(letters),
        None if is_short(word) => word.ends_with(wanted),
        None => is_option(word) && word.split_once('=').is_some_and(|(_, value)| value == wanted),
    }
}

fn from_git_subcommand<'a>(mut words: &[Option<&'a str>]) -> Vec<Option<&'a str>> {
    let defines_alias = |word: &str| word.to_ascii_lowercase().contains("alias.");
    loop {
        words = match words {
            [Some("-c" | "--config-env"), Some(word), ..] if defines_alias(word) => {
                break vec![None];
            }
            [Some(word), ..] if is_option(word) && defines_alias(word) => break vec![None],
            [Some(option), Some(_), rest @ ..] if GIT_VALUED_OPTIONS.contains(option) => rest,
            [Some(option), rest @ ..] if is_option(option) && !rest.is_empty() => rest,
            _ => break words.to_vec(),
        };
    }
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

fn is_short(word: &str) -> bool {
    is_option(word) && !word.starts_with("--")
}
