//! The `lease` commands, and the short ones in full.

use std::io::{self, Write};

use ambitgate::Result;
use ambitgate::check::http::ShowUsage;
use ambitgate::lease::{Complete, EarlierEnd, Ended, Heartbeat, LeaseId, Revoke, Show, Stop};
use ambitgate::token::CreateLeaseToken;
use ambitgate_core::text::{Printable, quote};
use clap::Subcommand;

use super::{check, issue, list, show, usage};
use crate::{Context, Exit};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Issue a lease: what a manifest asks for, narrowed to what the root policy or a parent holds
    Issue(issue::Issue),
    /// Decide one action under a lease, and record that
    Check(check::Check),
    /// Spend from a lease and every ancestor. What any of them cannot cover is denied whole
    Spend(check::Spend),
    /// Draw the tree of leases, newest first
    List(list::List),
    /// Show what a lease asked for, what it was granted, and what is left to spend
    #[command(after_help = "Example:\n  ambitgate lease show $LEASE")]
    Show {
        /// The lease
        id: LeaseId,
    },
    /// Add up a lease's model calls, their cost, and its use of each credential
    #[command(after_help = "Example:\n  ambitgate lease usage $LEASE")]
    Usage {
        /// The lease
        id: LeaseId,
    },
    /// Print a bearer token that reaches this lease and its descendants on a server
    #[command(after_help = "Example:\n  export AMBITGATE_TOKEN=$(ambitgate lease token $LEASE)")]
    Token {
        /// The lease
        id: LeaseId,
    },
    /// Record that the agent is still running. The expiry does not move
    #[command(after_help = "Example:\n  ambitgate lease heartbeat $LEASE")]
    Heartbeat {
        /// The lease
        id: LeaseId,
    },
    /// End a lease because its agent has finished. Live descendants are revoked
    #[command(after_help = "Example:\n  ambitgate lease complete $LEASE")]
    Complete {
        /// The lease
        id: LeaseId,
    },
    /// End a lease as its operator. Live descendants are revoked
    #[command(after_help = "Example:\n  ambitgate lease stop $LEASE")]
    Stop {
        /// The lease
        id: LeaseId,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Revoke a lease and all its descendants
    #[command(after_help = "Example:\n  ambitgate lease revoke $LEASE --reason 'off its task'")]
    Revoke {
        /// The lease
        id: LeaseId,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// The ancestor that revokes it [default: the issuer]
        #[arg(long, value_name = "ID")]
        by: Option<LeaseId>,
    },
    /// Show what one manifest would be granted under another. Nothing is recorded
    Narrow(issue::Narrow),
    /// Check that a lease is well formed and was signed here, and say what became of it
    Verify(issue::Verify),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let backend = || context.backend();
        match self {
            Self::Issue(command) => command.run(context),
            Self::Check(command) => command.run(context),
            Self::Spend(command) => command.run(context),
            Self::List(command) => command.run(context),
            Self::Narrow(command) => command.run(context),
            Self::Verify(command) => command.run(context),
            Self::Show { id } => {
                context.answer(&context.searcher()?, Show { lease_id: id }, show::write)
            }
            Self::Usage { id } => {
                context.answer(&context.searcher()?, ShowUsage { lease_id: id }, usage::write)
            }
            Self::Token { id } => {
                let create = CreateLeaseToken { lease_id: id.to_string() };
                context.answer(&backend()?, create, |new, out| writeln!(out, "{}", new.token))
            }
            Self::Heartbeat { id } => {
                context.answer(&backend()?, Heartbeat { lease_id: id }, |noted, out| {
                    writeln!(out, "lease {id} is live (record {})", noted.evidence.id)
                })
            }
            Self::Complete { id } => context.answer(&backend()?, Complete { lease_id: id }, ended),
            Self::Stop { id, reason } => {
                context.answer(&backend()?, Stop { lease_id: id, reason }, ended)
            }
            Self::Revoke { id, reason, by } => {
                context.answer(&backend()?, Revoke { lease_id: id, reason, by }, ended)
            }
        }
    }
}

fn ended(ended: &Ended, out: &mut dyn Write) -> io::Result<()> {
    let Ended { lease_id, status, descendants, evidence, earlier } = ended;
    let Some(evidence) = evidence else {
        let how = earlier.as_ref().map(|EarlierEnd { at, caller, reason, evidence }| {
            let reason = reason.as_deref().map(|it| format!(": {}", quote(it))).unwrap_or_default();
            format!(", by {} at {at:.0}{reason} (record {})", Printable(caller), evidence.id)
        });
        let how = how.unwrap_or_default();
        return writeln!(out, "nothing changed: lease {lease_id} was already {status}{how}");
    };
    let with = match descendants {
        0 => String::new(),
        1 => ", and 1 descendant revoked".into(),
        _ => format!(", and {descendants} descendants revoked"),
    };
    writeln!(out, "lease {lease_id} {status}{with} (record {})", evidence.id)
}
