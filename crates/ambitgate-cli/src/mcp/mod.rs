//! `mcp`.

mod server;
mod tools;

use std::io;
use std::path::PathBuf;

use ambitgate::lease::{Authority, Issue, LeaseId};
use ambitgate::{Error, Result};
use ambitgate_mcp::{Confinement, Gateway};
use ambitgate_run::{Launcher, Variable, enclosing_lease};
use clap::{Args, Subcommand};

use self::server::ServerArgs;
use crate::signals::stop_on_signal;
use crate::{Context, Exit, output};

// Not deferred: its own `--url` must exist before the global one is handed down.
#[derive(Subcommand)]
pub(crate) enum Command {
    Mcp(Box<Mcp>),
}

/// Put a lease in front of an MCP server: the agent sees and calls only the granted tools
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(after_help = "\
An MCP client starts this command in place of the server, and speaks to it on standard input and output.

Examples:
  ambitgate mcp --manifest agent.json --name files -- mcp-server-filesystem .
  ambitgate mcp --lease $LEASE --name wiki --url https://wiki.example.com/mcp")]
pub(crate) struct Mcp {
    #[command(subcommand)]
    other: Option<Other>,
    /// Use this lease, and leave it live [default: inside `run`, its lease]
    #[arg(long, value_name = "ID", conflicts_with = "manifest")]
    lease: Option<LeaseId>,
    /// Issue a lease from this manifest at the start, and complete it at the end
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// With --manifest: what its paths are relative to [default: the current directory]
    #[arg(long, value_name = "DIR", requires = "manifest", conflicts_with = "lease")]
    workspace: Option<PathBuf>,
    #[command(flatten)]
    server: ServerArgs,
    /// Run the server in the lease's sandbox, so that its files, commands and hosts are limited too
    #[arg(long, conflicts_with = "mcp_url")]
    confine: bool,
    /// With --confine: pass this environment variable to the server
    #[arg(long, value_name = "NAME[=VALUE]", requires = "confine")]
    env: Vec<Variable>,
    /// With --confine: keep the server's private `~` between starts, under this name
    #[arg(long, value_name = "NAME", requires = "confine")]
    state: Option<String>,
    // Having the global `--url`'s id keeps that flag out of this command, where `--url` is the MCP
    // server's, and hands this value to it. So neither address can be taken for the other.
    /// Ask this ambitgate server for decisions [default: $AMBITGATE_URL]
    #[arg(id = "url", long = "ambitgate-url", value_name = "URL")]
    _ambitgate_url: Option<String>,
}

#[derive(Subcommand)]
enum Other {
    Tools(tools::Tools),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Self::Mcp(mut mcp) = self;
        match mcp.other.take() {
            Some(Other::Tools(tools)) => tools.run(context),
            // Standard output is the client's, so an error goes to standard error alone.
            None => Ok(mcp.serve(context).map_or_else(
                |error| {
                    output::error(&error);
                    Exit::from(&error)
                },
                |()| Exit::OK,
            )),
        }
    }
}

impl Mcp {
    fn serve(self, context: &Context) -> Result<()> {
        let authority = match (self.lease, self.manifest) {
            (Some(lease_id), _) => Authority::Lease(lease_id),
            (None, None) => Authority::Lease(enclosing_lease().ok_or_else(|| {
                Error::invalid("usage", "the gateway needs --lease ID or --manifest FILE")
            })?),
            (None, Some(manifest)) => {
                let issue = Issue::from_file(&manifest)?;
                let issue = issue.in_workspace(&self.workspace.unwrap_or_else(|| ".".into()))?;
                Authority::own(issue)?
            }
        };
        let (name, server, timeout) = self.server.into_parts(context)?;
        // It forks, so it comes before the journal is opened and any thread starts.
        let launcher = self.confine.then(Launcher::new).transpose()?;
        let (variables, state) = (self.env, self.state);
        let confinement = launcher.map(|launcher| Confinement { launcher, variables, state });
        let backend = context.backend()?;
        let gateway = Gateway { backend, authority, name, server, confinement, timeout };
        gateway.serve(io::stdin(), io::stdout(), &*stop_on_signal()?)
    }
}
