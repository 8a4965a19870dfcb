//! `hook`.

mod install;

use std::io::{self, Write as _};
use std::path::{self, Path, PathBuf};

use ambitgate::lease::{Authority, LeaseId};
use ambitgate::{Error, Result, files};
use ambitgate_core::text::Printable;
use ambitgate_hook::{self as hook, Agent, Answer, ToolCall, Watchdog};
use ambitgate_run::enclosing_lease;
use clap::{Args, Subcommand};

use crate::{Context, Exit, input, output};

/// The one status that makes every agent stop a call.
const BLOCK: Exit = Exit(2);

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Hold a coding agent's tool calls to a lease
    #[command(subcommand)]
    Hook(Hook),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Hook {
    /// Judge Claude Code's tool call on standard input. Exit status 2 blocks it, and any failure gives 2
    #[command(
        after_help = "Example:\n  ambitgate hook claude-code --manifest agent.json < call.json"
    )]
    ClaudeCode(Judge),
    /// The same for Codex. A call that needs an approval waits for `ambitgate approvals`
    #[command(after_help = "Example:\n  ambitgate hook codex --manifest agent.json < call.json")]
    Codex(Judge),
    /// The same for Gemini CLI. A call that needs an approval waits for `ambitgate approvals`
    #[command(after_help = "Example:\n  ambitgate hook gemini --manifest agent.json < call.json")]
    Gemini(Judge),
    /// Add the hook to an agent's settings, keeping all that is there
    #[command(after_help = "Example:\n  ambitgate hook install --manifest agent.json")]
    Install(install::Install),
    /// Take the hook out of an agent's settings
    #[command(after_help = "Example:\n  ambitgate hook uninstall")]
    Uninstall(install::SettingsArgs),
}

#[derive(Args)]
pub(crate) struct Judge {
    #[command(flatten)]
    lease: LeaseArgs,
    /// Protect this file too: the settings that hold the hook, if they are in an unusual place
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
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
            Self::Hook(Hook::ClaudeCode(judge)) => Ok(judge.answer(Agent::ClaudeCode, context)),
            Self::Hook(Hook::Codex(judge)) => Ok(judge.answer(Agent::Codex, context)),
            Self::Hook(Hook::Gemini(judge)) => Ok(judge.answer(Agent::Gemini, context)),
            Self::Hook(Hook::Install(install)) => install.run(context),
            Self::Hook(Hook::Uninstall(settings)) => settings.uninstall(context),
        }
    }
}

impl Judge {
    fn answer(self, agent: Agent, context: &Context) -> Exit {
        let judged = hook::guarded(|| {
            let watchdog = Watchdog::start(|late| blocked(&undecided(late)))?;
            let input = input::read(Path::new("-"), ToolCall::MAX_BYTES)?;
            let call = ToolCall::parse(agent, &input)?.with_settings(self.settings);
            let (backend, authority) = (context.backend()?, self.lease.authority(&call)?);
            let keep_waiting = || watchdog.keep_waiting();
            deliver(hook::judge(&backend, &authority, &call, enclosing_lease(), keep_waiting)?)
        });
        let reason = judged.unwrap_or_else(|error| Some(undecided(error)));
        reason.map_or(Exit::OK, |reason| block(&reason))
    }
}

fn undecided(Error { reason, help, .. }: Error) -> String {
    let help = help.map(|help| format!("\nhelp: {}", Printable(&help)));
    format!("no decision could be made: {}{}", Printable(&reason), help.unwrap_or_default())
}

fn block(reason: &str) -> Exit {
    let _ = io::stderr().write_all(blocked(reason).as_bytes());
    BLOCK
}

fn blocked(reason: &str) -> String {
    format!("blocked by ambitgate: {reason}\n")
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
            return hook::conversation(call, absolute(&file)?, self.workspace, self.renew);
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
