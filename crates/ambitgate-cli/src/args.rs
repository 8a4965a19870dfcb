//! The top of the command line. Each area declares its own commands.
//!
//! `defer` builds only the arguments of the command that runs, which saves a tenth of a short
//! one's time. With it, a command's description belongs on its variant: a doc comment on an `Args`
//! struct would replace that, so those have plain comments.

use std::ffi::OsString;

use ambitgate::Result;
use clap::{Parser, Subcommand};

use crate::context::Global;
use crate::{
    Context, Exit, approvals, console, explain, gate, hook, index, journal, keys, lease, mcp,
    output, proxy, release, run, serve, token, trust,
};

/// Admission control for AI agents: what one may reach, what it may be told, and the evidence.
#[derive(Parser)]
#[command(name = "ambitgate", version, max_term_width = 100)]
#[command(after_help = "\
Exit status: 0 allowed or verified, 1 denied or invalid, 2 error, 3 incomplete or pending.

Examples:
  ambitgate gate candidates.json --manifest release/manifest.json --key docs.pub
  ambitgate run agent.json -- my-agent")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

/// The command line with one area's commands, and none of the others to set up.
#[derive(Parser)]
struct Area<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    global: Global,
}

impl Cli {
    /// An agent waits for its hook and for `run` again and again, so those are tried alone first.
    pub fn read(args: &[OsString]) -> Result<Self, clap::Error> {
        let alone = match args.iter().find(|word| *word == "hook" || *word == "run") {
            Some(word) if word == "hook" => Self::of_area(args, Command::Hook),
            Some(_) => Self::of_area(args, Command::Run),
            None => None,
        };
        alone.map_or_else(|| Self::try_parse_from(args), Ok)
    }

    fn of_area<C: Subcommand>(args: &[OsString], area: fn(C) -> Command) -> Option<Self> {
        let Area { command, global } = Area::try_parse_from(args).ok()?;
        Some(Self { command: area(command), global })
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Decide whether a retrieval's chunks may enter a prompt
    Gate(gate::Gate),
    /// Record a model call that uses a PASS, before it is made, or that the PASS went unused
    Assemble(gate::AssembleArgs),
    /// Build, sign, check and activate releases of approved sources
    #[command(subcommand)]
    Release(Release),
    /// Keep a vector index in step with a release
    #[command(subcommand)]
    Index(index::Command),
    #[command(flatten)]
    Lease(lease::Command),
    #[command(flatten)]
    Run(run::Command),
    /// Serve HTTP CONNECT, plain HTTP and SOCKS5, holding each client to its token's lease
    Proxy(proxy::Serve),
    #[command(flatten)]
    Mcp(mcp::Command),
    #[command(flatten)]
    Hook(hook::Command),
    /// See and answer the calls that wait for a person
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// Show what a record expected, what it got, and the remedy
    Explain(explain::Explain),
    /// Search, verify, replay and export the evidence
    #[command(subcommand)]
    Journal(journal::Command),
    /// Serve the gate, leases, approvals and evidence over HTTP
    Serve(serve::Serve),
    /// Start the web console on this machine, and print a one-time link that signs in to it
    Console(console::Open),
    /// Create, list and revoke the tokens that a server accepts
    #[command(subcommand)]
    Token(token::Command),
    /// Rotate the keys that sign the journal and leases
    #[command(subcommand)]
    Keys(keys::Command),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(ambitgate completions bash)")]
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Release {
    #[command(flatten)]
    Author(release::Command),
    #[command(flatten)]
    Trust(trust::Command),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Gate(command) => command.run(context),
            Self::Assemble(command) => command.run(context),
            Self::Release(Release::Author(command)) => command.run(context),
            Self::Release(Release::Trust(command)) => command.run(context),
            Self::Index(command) => command.run(context),
            Self::Lease(command) => command.run(context),
            Self::Run(command) => command.run(context),
            Self::Proxy(command) => command.run(context),
            Self::Mcp(command) => command.run(context),
            Self::Hook(command) => command.run(context),
            Self::Approvals(command) => command.run(context),
            Self::Explain(command) => command.run(context),
            Self::Journal(command) => command.run(context),
            Self::Serve(command) => command.run(context),
            Self::Console(command) => command.run(context),
            Self::Token(command) => command.run(context),
            Self::Keys(command) => command.run(context),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::command(), "ambitgate", &mut script);
                output::print(|out| out.write_all(&script)).map(|_| Exit::OK)
            }
        }
    }
}
