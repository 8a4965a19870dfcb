//! `run`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ambitgate::api::Backend;
use ambitgate::lease::{
    Allow, AllowPath, CommandName, Complete, Deny, DenyPath, HostPattern, Issue, LeaseId, Show,
    ToolName,
};
use ambitgate::{Error, Result};
use ambitgate_run::{Job, Launcher, Outcome, Profiles, add_entries, enclosing_lease, run_advisory};
use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::profile::empty_manifest;
use super::{CommandArgs, summary, tell};
use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "\
Exit status: the command's own, 125 if ambitgate failed, 126 if the command was refused or its
lease ended, 127 if it was not found. With --json the command's output goes to standard error.

Examples:
  ambitgate run --profile claude --profile python -- claude
  ambitgate run agent.json -- my-agent
  ambitgate run --command git --read '**' --write '.git/**' -- git status")]
pub(crate) struct Run {
    /// Issue a lease for this manifest, and complete it afterwards
    #[arg(conflicts_with = "lease")]
    manifest: Option<PathBuf>,
    /// Run under this lease, and leave it live
    #[arg(long, value_name = "ID", conflicts_with_all = ["Entries", "workspace"])]
    lease: Option<LeaseId>,
    /// Run without a sandbox. Only a program that obeys the proxy variables is held to anything
    #[arg(long, conflicts_with_all = ["state", "profiles", "publish", "memory", "max_processes"])]
    advisory: bool,
    #[command(flatten)]
    command: CommandArgs,
    #[command(flatten)]
    resources: ambitgate_run::Resources,
    #[command(flatten)]
    entries: Entries,
}

#[derive(Args)]
#[command(
    next_help_heading = "Entries, alone or beside a manifest and profiles (each can be repeated)"
)]
struct Entries {
    /// A host to reach. `localhost` asks for 127.0.0.1 too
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
    pub fn run(mut self, context: &Context) -> Result<Exit> {
        if self.advisory && ambitgate_client::supervisor::socket().is_some() {
            return Err(Error::refused(
                "advisory_refused",
                "nothing runs unconfined from inside a sandbox",
            ));
        }
        let launcher = (!self.advisory).then(Launcher::new).transpose()?;
        let backend = context.backend()?;
        if let Some(lease_id) = self.lease.filter(|_| !self.command.profiles.is_empty()) {
            // A profile must know which files the agent could have written.
            self.command.workspace = Some(backend.call(Show { lease_id })?.place.workspace);
        }
        let profiles = self.command.profiles(context)?;
        let job = self.command.job(&profiles, context)?;
        let lease_id = match self.lease {
            Some(lease_id) => {
                require_credentials(&backend, lease_id, &self.command, &profiles).map(|()| lease_id)
            }
            None => self.issue(&backend, &profiles),
        }?;
        let job =
            Job { completes: self.lease.is_none(), resources: self.resources, ..job(lease_id) };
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

    fn issue(&self, backend: &Backend, profiles: &Profiles) -> Result<LeaseId> {
        let (mut allow, deny) = self.entries.lists();
        let mut issue = match &self.manifest {
            Some(path) => Issue::from_file(path)?,
            None => {
                // The arguments are left out, as the manifest is recorded.
                let program = self.command.program();
                allow.commands.extend(program.parse().ok().filter(|_| allow.commands.is_empty()));
                Issue::new(empty_manifest(&program)?.to_json())
            }
        };
        if !self.command.profiles.is_empty() {
            allow.tools.extend(match (backend, enclosing_lease()) {
                (Backend::Embedded(engine), _) => {
                    let policy = ambitgate::lease::policy(engine)?;
                    summary::tell_beyond_policy(&profiles.beyond(&policy));
                    self.command.credentials(profiles, &policy)
                }
                // Inside a run, a key's variable already holds its stand-in.
                (_, Some(lease_id)) => {
                    profiles.credentials(&backend.call(Show { lease_id })?.policy)
                }
                _ => Vec::new(),
            });
        }
        add_entries(&mut issue.manifest, &allow, &deny);
        profiles.add_to(&mut issue.manifest);
        self.command.issue(backend, issue)
    }
}

impl Entries {
    fn lists(&self) -> (Allow, Deny) {
        // The policy may know a server on this machine by its address alone.
        let is_local = self.hosts.iter().any(|host| host.as_str() == "localhost");
        let address = "127.0.0.1".parse().ok().filter(|_| is_local);
        let allow = Allow {
            tools: self.tools.clone(),
            hosts: self.hosts.iter().cloned().chain(address).collect(),
            commands: self.commands.clone(),
            read_paths: self.read_paths.clone(),
            write_paths: self.write_paths.clone(),
            ..Allow::default()
        };
        (allow, Deny { paths: self.denied_paths.clone(), ..Deny::default() })
    }
}

/// Under a lease that lacks a key's credential, the agent's first call would fail.
fn require_credentials(
    backend: &Backend,
    lease_id: LeaseId,
    command: &CommandArgs,
    profiles: &Profiles,
) -> Result<()> {
    // A lease that cannot be read is refused, and that recorded, when the run starts.
    let Backend::Embedded(engine) = backend else { return Ok(()) };
    let Ok(grant) = ambitgate::lease::grant(engine, lease_id) else { return Ok(()) };
    let wanted = command.credentials(profiles, grant.policy());
    wanted.iter().find(|tool| !grant.grants_tool(tool.as_str())).map_or(Ok(()), |tool| {
        let reason = format!("the lease lacks `{tool}`, which a profile needs for your key");
        let help = "issue a lease with that tool, or unset the key's variable";
        Err(Error::refused("credential_not_held", reason).help(help))
    })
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
