//! Commands that the shell carries out itself.

use std::env;

use ambitgate_core::text::quote;

use super::directories::{After, Directories};
use super::word::{Shape, Word};
use super::{Dialect, Known, Shell, unknown, variables};
use crate::need::Need;

/// These run nothing and set nothing, whatever their arguments.
const INERT: [&str; 13] = [
    ":", "break", "continue", "dirs", "echo", "exit", "false", "pwd", "shift", "times", "true",
    "type", "umask",
];
/// These run text as code, or change what later words mean. No grant makes them knowable.
#[rustfmt::skip]
const OPAQUE: [&str; 26] = [
    ".", "alias", "autoload", "bind", "compgen", "complete", "coproc", "declare", "emulate",
    "enable", "eval", "fc", "getopts", "hash", "history", "jobs", "let", "local", "mapfile",
    "readarray", "readonly", "setopt", "shopt", "source", "trap", "typeset",
];
/// The letters and names of `set`, and of a shell's own options, that change no word's meaning.
pub(super) const HARMLESS_LETTERS: &str = "eEfuvxo";
const HARMLESS_OPTIONS: [&str; 6] =
    ["errexit", "noglob", "nounset", "pipefail", "verbose", "xtrace"];

impl Shell<'_> {
    /// Reads a command whose first word the shell looks up.
    pub(super) fn run(&mut self, words: &[Word], at: &Directories) -> Known<After> {
        let known = self.follow(words, at);
        match self.plainly(known)? {
            Some(after) => Ok(after),
            None => self.unfollowed(words, at).map(|()| at.unchanged()),
        }
    }

    fn follow(&mut self, words: &[Word], at: &Directories) -> Known<After> {
        let Some((name, arguments)) = words.split_first() else { return Ok(at.unchanged()) };
        let name = name.required()?;
        let mut after = at.unchanged();
        match name {
            _ if self.dialect == Dialect::PowerShell && !matches!(name, "cd" | "echo" | "pwd") => {
                // Other commands, such as `Set-Location`, change its directory too.
                self.execute(words, at)?;
                return Ok(Directories::Anywhere.unchanged());
            }
            _ if OPAQUE.contains(&name) || self.functions.iter().any(|it| it == name) => {
                return Err(unknown(format!("what {} does is not in the line", quote(name))));
            }
            "exit" if always_exits(arguments) => after = Directories::NOWHERE.unchanged(),
            _ if INERT.contains(&name) => {}
            "disown" | "kill" | "printf" | "read" | "return" | "test" | "[" | "ulimit"
                if self.needs.is_lenient => {}
            "cd" | "pushd" | "popd" => {
                self.moves += 1;
                after.success = destination(name, arguments, at);
            }
            "command" | "builtin" | "exec" => after = self.prefixed(name, arguments, at)?,
            "test" | "[" => self.test(arguments)?,
            "printf" => printf(arguments)?,
            "read" => self.read(arguments)?,
            "set" => set(arguments)?,
            "export" | "unset" => arguments.iter().try_for_each(|it| self.name_or_setting(it))?,
            "wait" if arguments.iter().all(is_job) => {}
            "wait" => return Err(unknown("`wait` is followed only with `$!` and numbers")),
            _ => return self.execute(words, at).map(|()| after),
        }
        self.needs.extend([Need::Builtin(name.into())]);
        Ok(after)
    }

    /// `NAME` or `NAME=VALUE`, as `export` and `env` take them.
    pub(super) fn name_or_setting(&mut self, word: &Word) -> Known<()> {
        match word.start.split_once('=').filter(|_| word.shape != Shape::Many) {
            Some((name, _)) => self.variables.assign(name, false),
            None => variables::settable(word.required()?),
        }
    }

    fn prefixed(&mut self, name: &str, arguments: &[Word], at: &Directories) -> Known<After> {
        let command = match (name, arguments.first().map(Word::required).transpose()?) {
            ("command", Some("-v" | "-V")) => &[],
            ("command", Some("-p")) | (_, Some("--")) => &arguments[1..],
            _ => arguments,
        };
        match command.first().map(Word::required).transpose()? {
            Some(option) if option.starts_with('-') => Err(unknown_option(name, option)),
            _ if name == "exec" => self.execute(command, at).map(|()| at.unchanged()),
            _ => self.nested(|shell| shell.run(command, at)),
        }
    }

    /// `-v NAME[INDEX]` evaluates the index, and either word may come out of a variable.
    fn test(&mut self, arguments: &[Word]) -> Known<()> {
        for word in arguments.iter().filter(|word| word.shape == Shape::Many) {
            if !word.raw.starts_with('$') || self.variables.calculate(&word.raw).is_err() {
                return Err(unknown(format!("put {} in double quotes", quote(&word.raw))));
            }
        }
        for pair in arguments.windows(2) {
            let may_ask = pair[0].exact().is_none_or(|option| option == "-v" || option == "-R");
            if may_ask && pair[1].exact().is_none_or(|name| name.contains('[')) {
                return Err(unknown("this test could evaluate a variable's index"));
            }
        }
        Ok(())
    }

    fn read(&mut self, arguments: &[Word]) -> Known<()> {
        let mut arguments = arguments.iter();
        while let Some(word) = arguments.next() {
            match word.required()? {
                "-r" | "-s" | "-a" | "-ra" => {}
                "-d" | "-n" | "-p" | "-t" | "-u" | "-rd" => {
                    arguments
                        .next()
                        .filter(|value| value.shape == Shape::Many)
                        .map(Word::required)
                        .transpose()?;
                }
                name => self.variables.assign(name, false)?,
            }
        }
        Ok(())
    }
}

fn destination(name: &str, arguments: &[Word], at: &Directories) -> Directories {
    let exact: Option<Vec<_>> = arguments.iter().map(Word::exact).collect();
    match (name, exact.as_deref()) {
        ("cd", Some([])) => {
            env::home_dir().map_or(Directories::Anywhere, |it| Directories::only(&it))
        }
        ("cd" | "pushd", Some([target] | ["--", target])) if !target.starts_with(['-', '+']) => {
            at.entered(target)
        }
        _ => Directories::Anywhere,
    }
}

/// `-v` and `%n` set a variable.
fn printf(arguments: &[Word]) -> Known<()> {
    let arguments = arguments.iter().skip_while(|word| word.exact() == Some("--"));
    let format = arguments.map(Word::required).next().transpose()?.unwrap_or_default();
    let is_conversion = |c: char| c.is_ascii_alphabetic() && !"hjlLtz".contains(c);
    let counts = |spec: &str| spec.chars().find(|&c| is_conversion(c) || c == '\\') == Some('n');
    if format.starts_with("-v") || format.split('%').skip(1).any(counts) {
        return Err(unknown("this `printf` sets a variable"));
    }
    Ok(())
}

fn set(arguments: &[Word]) -> Known<()> {
    arguments.iter().try_for_each(|word| match word.required()? {
        option if is_harmless(option, HARMLESS_LETTERS) => Ok(()),
        option => Err(unknown_option("set", option)),
    })
}

/// Whether `option` is some of `letters` after a `-` or `+`, or the name of a harmless option.
pub(super) fn is_harmless(option: &str, letters: &str) -> bool {
    let given = option.strip_prefix(['-', '+']).filter(|given| !given.is_empty());
    HARMLESS_OPTIONS.contains(&option)
        || given.is_some_and(|it| it.chars().all(|c| letters.contains(c)))
}

/// With any other argument, such as `--help`, the shell may go on.
fn always_exits(arguments: &[Word]) -> bool {
    match arguments {
        [status] => status.exact().is_some_and(|status| status.parse::<u8>().is_ok()),
        _ => arguments.is_empty(),
    }
}

fn is_job(word: &Word) -> bool {
    word.raw.trim_matches('"') == "$!" || word.raw.chars().all(|c| c.is_ascii_digit() || c == '%')
}

pub(super) fn unknown_option(command: &str, option: &str) -> crate::need::Uncheckable {
    unknown(format!("the option {} of {} is not followed", quote(option), quote(command)))
}
