//! `run`, `profile`, `learn` and `doctor`.

mod doctor;
mod git_stops;
mod learn;
mod profile;
mod start;
mod summary;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ambitgate::api::Backend;
use ambitgate::lease::{self, Issue, LeaseId, Manifest, Policy, ToolName};
use ambitgate::{Error, ErrorKind, Result};
use ambitgate_core::text::Printable;
use ambitgate_run::{Catalogue, Job, Outcome, Profiles, Variable};
use clap::{Args, Subcommand};
use serde::Deserialize as _;

use crate::{Context, Exit};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Run a command so that it reaches only a lease's hosts, commands and paths
    Run(Box<start::Run>),
    /// List and show the profiles of agents and toolchains that `run` can use
    #[command(subcommand)]
    Profile(profile::Command),
    /// Run a command under the root policy, and write the smallest manifest that covers what it used
    Learn(learn::Learn),
    /// Try a whole sandbox, and say what this machine enforces and how fast a lease reads
    Doctor(doctor::Doctor),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        // Every other status belongs to the command.
        let own_failure = |error: Error| {
            context.fail(&error);
            let is_refusal = matches!(error.kind, ErrorKind::Refused | ErrorKind::Forbidden);
            Exit(if is_refusal { Outcome::REFUSED } else { Outcome::FAILED })
        };
        match self {
            Self::Run(run) => Ok(run.run(context).unwrap_or_else(own_failure)),
            Self::Learn(learn) => Ok(learn.run(context).unwrap_or_else(own_failure)),
            Self::Profile(command) => command.run(context),
            Self::Doctor(doctor) => doctor.run(context),
        }
    }
}

// The command, and what it is given besides its lease.
#[derive(Args)]
struct CommandArgs {
    /// What an agent or a toolchain needs, such as `claude` or `python`. It can be repeated
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<String>,
    /// What the lease's paths are relative to [default: the current directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Pass on this variable, or set it with NAME=VALUE
    #[arg(long = "env", value_name = "NAME")]
    variables: Vec<Variable>,
    /// Keep the sandbox's private `~` between runs under this name, as for an agent's login
    #[arg(long, value_name = "NAME")]
    state: Option<String>,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    arguments: Vec<OsString>,
}

impl CommandArgs {
    fn workspace(&self) -> &Path {
        self.workspace.as_deref().unwrap_or(Path::new("."))
    }

    /// The program's file name.
    fn program(&self) -> String {
        let path = self.arguments.first().map(Path::new);
        path.and_then(Path::file_name).unwrap_or("command".as_ref()).to_string_lossy().into_owned()
    }

    fn profiles(&self, context: &Context) -> Result<Profiles> {
        if self.profiles.is_empty() {
            return Ok(Profiles::default());
        }
        Profiles::resolve(&Catalogue::new(&context.home()?), &self.profiles, self.workspace())
    }

    /// Issues the command's lease, and warns of entries that do not do what they seem to.
    fn issue(&self, backend: &Backend, issue: Issue) -> Result<LeaseId> {
        let declared = Manifest::deserialize(&issue.manifest);
        let lease_id = backend.call(issue.in_workspace(self.workspace())?)?.into_lease()?.lease_id;
        for warning in declared.iter().flat_map(|it| lease::warnings(backend, lease_id, it)) {
            tell(&format!("warning: {warning}"));
        }
        Ok(lease_id)
    }

    /// The job for a lease that is still to be issued, so that a fault here leaves none behind.
    fn job(&self, profiles: &Profiles, context: &Context) -> Result<impl FnOnce(LeaseId) -> Job> {
        let (home, arguments) = (profiles.home()?, profiles.command_line(&self.arguments)?);
        let variables = [profiles.variables(), self.variables.clone()].concat();
        let (state, keeps_stdout) = (self.state.clone(), context.json());
        Ok(move |id| Job { variables, state, home, keeps_stdout, ..Job::new(id, arguments) })
    }

    /// The credentials that `profiles` ask for. The user is told of each key that none of them holds.
    fn credentials(&self, profiles: &Profiles, policy: &Policy) -> Vec<ToolName> {
        profiles.withheld(policy, &self.variables).iter().for_each(summary::tell_withheld);
        profiles.credentials(policy)
    }
}

/// Standard output is the command's, so whatever ambitgate has to say goes to standard error.
fn tell(notice: &str) {
    let _ = writeln!(io::stderr(), "ambitgate: {}", Printable(notice));
}
