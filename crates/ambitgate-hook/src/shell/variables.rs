//! The two ways in which a variable can run code: by its name, and by being calculated with.

use std::collections::BTreeSet;

use ambitgate_core::text::quote;

use super::{Known, unknown};

/// Variables that choose a program, load code into one, or that bash evaluates.
#[rustfmt::skip]
const STEERING: &[&str] = &[
    // The shell, and zsh's lower-case twins.
    "BASHOPTS", "CDPATH", "ENV", "EXECIGNORE", "FPATH", "GLOBIGNORE", "HISTCMD", "HOME", "IFS",
    "MAILCHECK", "NULLCMD", "OLDPWD", "OPTIND", "PATH", "POSIXLY_CORRECT", "PROMPT_COMMAND", "PS0",
    "PS1", "PS2", "PS4", "PWD", "RANDOM", "READNULLCMD", "SECONDS", "SHELL", "SHELLOPTS", "SRANDOM",
    "ZDOTDIR", "cdpath", "fpath", "path",
    // Helpers that many programs start.
    "BROWSER", "GCONV_PATH", "LESSCLOSE", "LESSOPEN", "RIPGREP_CONFIG_PATH", "TAR_OPTIONS", "VISUAL",
    // Interpreters and build tools.
    "AR", "CC", "CLASSPATH", "CXX", "GOFLAGS", "JAVA_TOOL_OPTIONS", "LD", "MAKEFILES", "MAKEFLAGS",
    "NODE_OPTIONS", "NODE_PATH", "PERL5LIB", "PERL5OPT", "PYTHONHOME", "PYTHONPATH", "PYTHONSTARTUP",
    "RUBYLIB", "RUBYOPT", "RUSTC", "RUSTDOC",
];
const STEERING_STARTS: &[&str] =
    &["AMBITGATE_", "BASH", "DYLD_", "GIT_", "LD_", "NPM_CONFIG_", "XDG_CONFIG_", "npm_config_"];
const STEERING_ENDS: &[&str] = &["ASKPASS", "EDITOR", "PAGER", "_LINKER", "_RUNNER", "_WRAPPER"];
/// The shell fills these with text from the line or from its input.
const FILLED: &[&str] = &["_", "DIRSTACK", "MAPFILE", "OPTARG", "REPLY"];
const OPERATORS: &str = "+-*/%<>=!&|^~?:,() \t\n";

/// Arithmetic evaluates a variable's value, and a value such as `a[$(rm x)]` runs a command. So
/// no variable may be both given text by the line and calculated with, in either order.
#[derive(Default)]
pub(super) struct Variables {
    is_lenient: bool,
    given_text: BTreeSet<String>,
    calculated: BTreeSet<String>,
}

impl Variables {
    pub fn new(is_lenient: bool) -> Self {
        Self { is_lenient, ..Self::default() }
    }

    pub fn assign(&mut self, name: &str, is_number: bool) -> Known<()> {
        if self.is_lenient {
            return Ok(());
        }
        settable(name)?;
        if !is_number {
            self.given_text.insert(name.into());
        }
        Ok(())
    }

    /// Reads arithmetic, which may have only numbers, variables and operators.
    pub fn calculate(&mut self, expression: &str) -> Known<()> {
        if self.is_lenient {
            return Ok(());
        }
        let assigns =
            expression.contains('=') || expression.contains("++") || expression.contains("--");
        // Any status is a number, so an unused name can stand for it.
        let plain = expression.replace("$?", "$STATUS__").replace("$#", "$STATUS__");
        for term in plain.split(|c| OPERATORS.contains(c)).filter(|term| !term.is_empty()) {
            let braced = term.strip_prefix("${").and_then(|term| term.strip_suffix('}'));
            let length = braced.and_then(|name| name.strip_prefix('#'));
            let is_literal = term.starts_with(|c: char| c.is_ascii_digit())
                && term.chars().all(|c| c.is_ascii_alphanumeric());
            if is_literal || length.is_some_and(|name| is_name(name.trim_end_matches("[@]"))) {
                continue;
            }
            let name = braced.or(term.strip_prefix('$')).unwrap_or(term);
            let is_counter = matches!(name, "RANDOM" | "SECONDS") && !(assigns && name == term);
            if !is_name(name) || FILLED.contains(&name) || is_steering(name) && !is_counter {
                let expression = quote(expression);
                return Err(unknown(format!("the arithmetic {expression} could run a command")));
            }
            self.calculated.insert(name.into());
        }
        Ok(())
    }

    pub fn settle(&self) -> Known<()> {
        self.given_text.intersection(&self.calculated).next().map_or(Ok(()), |name| {
            Err(unknown(format!(
                "{} may hold any text, which could run a command in arithmetic or unquoted in a test",
                quote(name)
            )))
        })
    }
}

/// Fails for a variable that changes what runs, and for a name with an index, which is evaluated.
pub(super) fn settable(name: &str) -> Known<()> {
    plain_name(name)?;
    if is_steering(name) {
        return Err(unknown(format!("setting {} changes what runs", quote(name))));
    }
    Ok(())
}

pub(super) fn plain_name(name: &str) -> Known<()> {
    is_name(name)
        .then_some(())
        .ok_or_else(|| unknown(format!("{} is not a variable's name", quote(name))))
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}

pub(super) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether a word, as it is written, can only give numbers: `7`, `{1..5}`, `$((i + 1))` or `$?`.
pub(super) fn is_number(raw: &str) -> bool {
    let sum = raw.strip_prefix("$((").and_then(|rest| rest.strip_suffix("))"));
    raw == "$?"
        || sum.is_some_and(|sum| !sum.contains(['(', ')']))
        || raw.chars().all(|c| c.is_ascii_digit() || "{}.,-".contains(c))
}

fn is_steering(name: &str) -> bool {
    STEERING.contains(&name)
        || STEERING_STARTS.iter().any(|start| name.starts_with(start))
        || STEERING_ENDS.iter().any(|end| name.ends_with(end))
}
