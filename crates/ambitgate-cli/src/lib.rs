//! The `ambitgate` command: arguments in, words and an exit status out. It holds no rule.

#![forbid(unsafe_code)]

mod approvals;
mod args;
mod console;
mod context;
mod explain;
mod gate;
mod hook;
mod index;
mod input;
mod journal;
mod keys;
mod lease;
mod mcp;
mod output;
mod proxy;
mod release;
mod run;
mod serve;
mod signals;
mod token;
mod trust;

use std::ffi::OsString;
use std::io::{self, Write};

use ambitgate::api::Outcome;
use ambitgate::{Error, ErrorKind};

use crate::context::Context;

/// Runs a command line, whose first word is the program's name, and returns its exit status.
pub fn main(args: Vec<OsString>) -> u8 {
    let args::Cli { global, command } = match args::Cli::read(&args) {
        Ok(cli) => cli,
        Err(usage) => return bad_usage(&usage, &args).0,
    };
    let context = Context { global };
    command.run(&context).unwrap_or_else(|error| context.fail(&error)).0
}

/// The definition of the command line, from which its help and completions are made.
pub fn command() -> clap::Command {
    let mut command = <args::Cli as clap::CommandFactory>::command();
    command.build();
    command
}

/// Also how `--help` and `--version` arrive.
fn bad_usage(usage: &clap::Error, args: &[OsString]) -> Exit {
    let _ = usage.print();
    if !usage.use_stderr() {
        return Exit::OK;
    }
    if args.iter().take_while(|arg| *arg != "--").any(|arg| arg == "--json") {
        output::error_json(&Error::invalid("usage", usage.kind()));
    }
    // Status 2 could be that of the command which these two run.
    let parsed = <args::Cli as clap::CommandFactory>::command().ignore_errors(true);
    match parsed.try_get_matches_from(args).as_ref().map(clap::ArgMatches::subcommand_name) {
        Ok(Some(name @ ("run" | "learn"))) => {
            if !args.iter().any(|arg| arg == "--") {
                let example = format!("ambitgate {name} [OPTIONS] -- ls -l");
                let _ = writeln!(io::stderr(), "  help: put `--` before the command: `{example}`");
            }
            Exit(ambitgate_run::Outcome::FAILED)
        }
        _ => Outcome::Error.into(),
    }
}

/// A command's exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Exit(pub u8);

impl Exit {
    pub const OK: Self = Self(0);
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        Self(outcome as u8)
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        Self::from(match error.kind {
            ErrorKind::Refused => Outcome::No,
            ErrorKind::Insufficient => Outcome::Incomplete,
            _ => Outcome::Error,
        })
    }
}
