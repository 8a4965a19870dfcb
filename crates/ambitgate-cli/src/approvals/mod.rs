//! `approvals`.

mod display;
mod wait;
mod watch;

use ambitgate::api::Backend;
use ambitgate::approval::{Approval, Approve, ListApprovals, Reject, ShowApproval};
use ambitgate::{ErrorKind, EvidenceId, Result};
use clap::Subcommand;

pub(crate) use self::wait::wait;
use crate::{Context, Exit, output};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// List the calls that wait, each with its lease's purpose and its exact arguments
    #[command(after_help = "Example:\n  ambitgate approvals list")]
    List,
    /// Show one call that waits, or say what ended its wait
    #[command(after_help = "Example:\n  ambitgate approvals show 42-9f86d081884c7d65")]
    Show {
        /// The id that `approvals list` shows
        id: EvidenceId,
    },
    /// Let one call go ahead, once
    #[command(after_help = "Example:\n  ambitgate approvals approve 42-9f86d081884c7d65")]
    Approve {
        /// The id that `approvals list` shows
        id: EvidenceId,
    },
    /// Refuse one call
    #[command(after_help = "\
Example:\n  ambitgate approvals reject 42-9f86d081884c7d65 --reason 'use the staging database'")]
    Reject {
        /// The id that `approvals list` shows
        id: EvidenceId,
        /// It is recorded, and the agent reads it
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Show each call as it arrives and, in a terminal, ask for your answer
    #[command(after_help = "\
With --json it prints one JSON value on each line, and asks nothing.

Example:\n  ambitgate approvals watch")]
    Watch,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let backend = &context.backend()?;
        match self {
            Self::List => list(context, backend),
            Self::Show { id } => {
                let approval = backend.call(ShowApproval { id })?;
                output::print(|out| display::request_as(context.json(), &approval, out))?;
                Ok(Exit::OK)
            }
            Self::Approve { id } => context.answer(backend, Approve { id }, display::answer),
            Self::Reject { id, reason } => {
                context.answer(backend, Reject { id, reason }, display::answer)
            }
            Self::Watch => watch::watch(context, backend),
        }
    }
}

fn list(context: &Context, backend: &Backend) -> Result<Exit> {
    let listed = backend.call(ListApprovals::default())?.into_iter();
    let approvals: Vec<_> =
        listed.filter_map(|it| in_full(backend, it).transpose()).collect::<Result<_>>()?;
    output::print(|out| match (context.json(), approvals.is_empty()) {
        (true, _) => display::json_line(&approvals, out),
        (false, true) => writeln!(out, "nothing is waiting for a person"),
        (false, false) => approvals.iter().try_for_each(|approval| display::request(approval, out)),
    })?;
    Ok(Exit::OK)
}

/// With the arguments that a long listing left out. `None` if it no longer waits.
fn in_full(backend: &Backend, approval: Approval) -> Result<Option<Approval>> {
    if approval.arguments.is_some() {
        return Ok(Some(approval));
    }
    match backend.call(ShowApproval { id: approval.id }) {
        Err(error) if error.kind == ErrorKind::Forbidden => Ok(Some(approval)),
        Err(error) if error.kind == ErrorKind::Refused => Ok(None),
        shown => shown.map(Some),
    }
}
