//! `hook`.

mod install;

use std::io::{self, Write as _};
use std::path::{self, Path, PathBuf};
use std::{env, process};

use ambitgate::lease::{Authority, LeaseId};
use ambitgate::{Error, Result, files};
use ambitgate_core::text::Printable;
use ambitgate_hook::{self as hook, Answer, ToolCall};
use ambitgate_run::enclosing_lease;
use clap::{Args, Subcommand};

use crate::{Context, Exit, input, output};

/// The one status that makes Claude Code stop a call.
const BLOCK: Exit = Exit(2);

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Hold Claude Code's tool calls to a lease
    #[command(subcommand)]
    Hook(Hook),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Hook {
    /// Judge the tool call on standard input. Exit status 2 blocks it, and any failure gives 2
    #[command(
        after_help = "Example:\n  ambitgate hook claude-code --manifest agent.json < call.json"
    )]
    ClaudeCode {
        #[command(flatten)]
        lease: LeaseArgs,
        /// Protect this file too: the settings that hold the hook, if they are in an unusual place
        #[arg(long, value_name = "FILE")]
        settings: Option<PathBuf>,
    },
    /// Add the hook to Claude Code's settings, keeping all that is there
    #[command(after_help = "Example:\n  ambitgate hook install --manifest agent.json")]
    Install(install::Install),
    /// Take the hook out of Claude Code's settings
    #[command(after_help = "Example:\n  ambitgate hook uninstall")]
    Uninstall(install::SettingsArgs),
}

#[derive(Args)]
pub(crate) struct LeaseArgs {
    /// Hold every call to this lease [default: inside `run`, that run's lease]
    #[arg(long, value_name = "ID", conflicts_with = "manifest")]
    lease: Option<LeaseId>,
    /// Issue a lease from this manifest for each conversation
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// What the manifest's paths are relative to [default: the conversation's project]
    #[arg(long, value_name = "DIR", requires = "manifest")]
    workspace: Option<PathBuf>,
    /// Give a conversation a new lease, with a new budget, when its own expires
    #[arg(long, requires = "manifest")]
    renew: bool,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Hook(Hook::ClaudeCode { lease, settings }) => {
                Ok(answer(lease, settings, context))
            }
            Self::Hook(Hook::Install(install)) => install.run(context),
            Self::Hook(Hook::Uninstall(settings)) => settings.uninstall(context),
        }
    }
}

fn answer(lease: LeaseArgs, settings: Option<PathBuf>, context: &Context) -> Exit {
    let judged = hook::guarded(|| {
        hook::watch(hook::DEADLINE, |late| process::exit(block(&undecided(late)).0.into()))?;
        let call = ToolCall::parse(&input::read(Path::new("-"), ToolCall::MAX_BYTES)?)?;
        let call = call.with_settings(settings);
        deliver(hook::judge(&context.backend()?, &lease.authority(&call)?, &call)?)
    });
    judged.unwrap_or_else(|error| Some(undecided(error))).map_or(Exit::OK, |reason| block(&reason))
}

fn undecided(Error { reason, help, .. }: Error) -> String {
    let help = help.map(|help| format!("\nhelp: {}", Printable(&help)));
    format!("no decision could be made: {}{}", Printable(&reason), help.unwrap_or_default())
}

fn block(reason: &str) -> Exit {
    let _ = writeln!(io::stderr(), "blocked by ambitgate: {reason}");
    BLOCK
}

/// The reason to block, if there is one. A question that nobody can read is one too.
fn deliver(answer: Answer) -> Result<Option<String>> {
    let asked = answer.output().map(|json| output::print(|out| output::json_line(out, &json)));
    Ok(match answer {
        Answer::Block(reason) => Some(reason),
        Answer::Ask(question) if asked.transpose()? != Some(true) => Some(question),
        _ => None,
    })
}

impl LeaseArgs {
    fn authority(self, call: &ToolCall) -> Result<Authority> {
        if let Some(file) = self.manifest {
            let project = env::var_os("CLAUDE_PROJECT_DIR").filter(|project| !project.is_empty());
            let workspace = self.workspace.or(project.map(PathBuf::from));
            return hook::conversation(call, absolute(&file)?, workspace, self.renew);
        }
        self.lease.or_else(enclosing_lease).map(Authority::Lease).ok_or_else(no_lease)
    }
}

fn no_lease() -> Error {
    Error::invalid("usage", "no lease is named").help("give --manifest FILE or --lease ID")
}

fn absolute(path: &Path) -> Result<PathBuf> {
    path::absolute(path).map_err(|error| files::unreadable(error).about(files::shown(path)))
}
