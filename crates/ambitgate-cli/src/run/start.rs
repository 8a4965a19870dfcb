//! `run`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ambitgate::api::Backend;
use ambitgate::lease::{
    AllowPath, CommandName, Complete, DenyPath, HostPattern, Issue, LeaseId, Manifest, ToolName,
};
use ambitgate::{Error, Result};
use ambitgate_run::{Job, Launcher, Outcome, RUN_TOOL, run_advisory};
use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{CommandArgs, summary, tell};
use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "\
Exit status: the command's own, 125 if ambitgate failed, 126 if the command was refused or its
lease ended, 127 if it was not found. With --json the command's output goes to standard error.

Examples:
  ambitgate run agent.json -- my-agent
  ambitgate run --command git --read '**' --write '.git/**' -- git status
  ambitgate run agent.json --env ANTHROPIC_API_KEY --state claude -- claude")]
pub(crate) struct Run {
    /// Issue a lease for this manifest, and complete it afterwards
    #[arg(conflicts_with_all = ["lease", "Entries"])]
    manifest: Option<PathBuf>,
    /// Run under this lease, and leave it live
    #[arg(long, value_name = "ID", conflicts_with_all = ["Entries", "workspace"])]
    lease: Option<LeaseId>,
    /// Run without a sandbox. Only a program that obeys the proxy variables is held to anything
    #[arg(long, conflicts_with = "state")]
    advisory: bool,
    #[command(flatten)]
    command: CommandArgs,
    #[command(flatten)]
    entries: Entries,
}

#[derive(Args)]
#[command(next_help_heading = "Instead of a manifest (each can be repeated)")]
struct Entries {
    /// A host to reach
    #[arg(long = "host", value_name = "HOST")]
    hosts: Vec<HostPattern>,
    /// A command to allow [default: the one that is run]
    #[arg(long = "command", value_name = "NAME")]
    commands: Vec<CommandName>,
    /// Paths to read
    #[arg(long = "read", value_name = "GLOB")]
    read_paths: Vec<AllowPath>,
    /// Paths to write, which does not imply reading them
    #[arg(long = "write", value_name = "GLOB")]
    write_paths: Vec<AllowPath>,
    /// Paths to deny, even where they are allowed
    #[arg(long = "deny", value_name = "GLOB")]
    denied_paths: Vec<DenyPath>,
    /// A tool to allow, for the gateway or the hook inside
    #[arg(long = "tool", value_name = "TOOL")]
    tools: Vec<ToolName>,
}

impl Run {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if self.advisory && ambitgate_client::supervisor::socket().is_some() {
            return Err(Error::refused(
                "advisory_refused",
                "nothing runs unconfined from inside a sandbox",
            ));
        }
        let launcher = (!self.advisory).then(Launcher::new).transpose()?;
        let backend = context.backend()?;
        let job = match self.lease {
            Some(lease_id) => self.command.job(lease_id, context),
            None => Job { completes: true, ..self.command.job(self.issue(&backend)?, context) },
        };
        let issued = job.completes.then_some(job.lease_id);
        let outcome = match launcher {
            Some(launcher) => launcher.run(&backend, job, tell),
            None => advisory(&backend, job),
        };
        if let (Err(_), Some(lease_id)) = (&outcome, issued) {
            // The first error is the one to report.
            let _ = backend.call(Complete { lease_id });
        }
        let outcome = outcome?;
        summary::report(context, &outcome, &self.command.program(), None)?;
        Ok(Exit(outcome.status()))
    }

    fn issue(&self, backend: &Backend) -> Result<LeaseId> {
        let issue = match &self.manifest {
            Some(path) => Issue::from_file(path)?,
            None => Issue::new(self.entries.manifest(&self.command)?.to_json()),
        };
        let lease = backend.call(issue.in_workspace(self.command.workspace())?)?.into_lease()?;
        Ok(lease.lease_id)
    }
}

impl Entries {
    fn manifest(&self, command: &CommandArgs) -> Result<Manifest> {
        let (name, purpose) = command.identity()?;
        let mut manifest = Manifest::new(name, purpose);
        let allow = &mut manifest.allow;
        allow.tools = RUN_TOOL.parse().into_iter().chain(self.tools.clone()).collect();
        allow.hosts.clone_from(&self.hosts);
        allow.commands.clone_from(&self.commands);
        if allow.commands.is_empty() {
            allow.commands.extend(command.program().parse());
        }
        allow.read_paths.clone_from(&self.read_paths);
        allow.write_paths.clone_from(&self.write_paths);
        manifest.deny.paths.clone_from(&self.denied_paths);
        Ok(manifest)
    }
}

/// Ctrl-C reaches the command directly, and is its own to act on.
fn advisory(backend: &Backend, job: Job) -> Result<Outcome> {
    let stop = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGINT, Arc::default())
        .and_then(|_| signal_hook::flag::register(SIGTERM, stop.clone()))
        .map_err(|error| Error::unavailable("signals_unavailable", error))?;
    tell("advisory: the command is not confined");
    run_advisory(backend, job, &stop, tell)
}
