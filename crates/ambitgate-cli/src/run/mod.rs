//! `run`, `learn` and `doctor`.

mod doctor;
mod learn;
mod start;
mod summary;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ambitgate::lease::{AgentName, LeaseId, Purpose};
use ambitgate::{Error, ErrorKind, Result};
use ambitgate_core::text::{Printable, shorten};
use ambitgate_run::{Job, Outcome, Variable};
use clap::{Args, Subcommand};

use crate::{Context, Exit};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Run a command so that it reaches only a lease's hosts, commands and paths
    Run(Box<start::Run>),
    /// Run a command under the root policy, and write the smallest manifest that covers what it used
    Learn(learn::Learn),
    /// Try a whole sandbox, and say what this machine enforces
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
            Self::Doctor(_) => doctor::run(context),
        }
    }
}

// The command, and what it is given besides its lease.
#[derive(Args)]
struct CommandArgs {
    /// What the lease's paths are relative to [default: the current directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Pass on this variable, or set it with NAME=VALUE
    #[arg(long = "env", value_name = "NAME")]
    variables: Vec<Variable>,
    /// Keep the private home between runs under this name, as for an agent's login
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

    /// For a manifest that no person wrote. The arguments are left out, as it is recorded.
    fn identity(&self) -> Result<(AgentName, Purpose)> {
        let name = shorten(&self.program(), 100).into_owned();
        let invalid = |error| Error::invalid("usage", error);
        Ok((name.parse().map_err(invalid)?, format!("Run {name}").parse().map_err(invalid)?))
    }

    fn job(&self, lease_id: LeaseId, context: &Context) -> Job {
        Job {
            variables: self.variables.clone(),
            state: self.state.clone(),
            keeps_stdout: context.json(),
            ..Job::new(lease_id, self.arguments.clone())
        }
    }
}

/// Standard output is the command's, so whatever ambitgate has to say goes to standard error.
fn tell(notice: &str) {
    let _ = writeln!(io::stderr(), "ambitgate: {}", Printable(notice));
}
