//! `journal`.

mod log;
mod proof;
mod prune;
mod repair;
mod replay;
mod storage;
mod uses;
mod window;

use ambitgate::Result;
use ambitgate::evidence::{Checkpoint, Key};
use clap::Subcommand;

pub(crate) use self::log::line as log_line;
pub(crate) use self::prune::Reach;
pub(crate) use self::storage::not_remote;
use crate::{Context, Exit};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// List records, oldest first
    Log(log::Log),
    /// List the model calls that really held a source, each with its version, the latest first
    Uses(uses::Uses),
    /// Check every hash, the signed head, the derived tables and the search index
    Verify(proof::Verify),
    /// Decide everything again at its recorded time, and compare. Nothing is written
    Replay(replay::Replay),
    /// Print a signed checkpoint. Kept elsewhere, it shows later that nothing was cut off
    #[command(after_help = "Example:\n  ambitgate journal checkpoint > checkpoint.txt")]
    Checkpoint,
    /// Print the public key that checks checkpoints and receipts
    #[command(after_help = "Example:\n  ambitgate journal key > log.key")]
    Key,
    /// Print a receipt for one record, which anyone can check with the journal's public key alone
    Prove(proof::Prove),
    /// Check a receipt. It needs no home
    CheckProof(proof::CheckProof),
    /// Check a bundle of model calls, with the public keys alone. It needs no home
    CheckBundle(uses::CheckBundle),
    /// Print records as JSON Lines, each gate decision with its candidates and comparisons
    Export(log::Export),
    /// Add new records, blobs and a checkpoint to an archive. Nothing there is ever overwritten
    Archive(storage::Archive),
    /// Remove old records that an archive is shown to hold. Live state and every id stay
    Prune(prune::Prune),
    /// Rebuild a lost journal from an archive. It needs the home's keys
    Restore(storage::Restore),
    /// Move the home's embedded journal into an empty PostgreSQL database
    Move(storage::Move),
    /// Create the tables in PostgreSQL, and give database roles the least that they need
    Grant(storage::Grant),
    /// Discard the search index, and build it again from the records
    #[command(after_help = "Example:\n  ambitgate journal reindex")]
    Reindex,
    /// Go on after records were made while the clock was ahead. It ends every lease
    #[command(after_help = "\
Run it only if this machine's clock is right now. The journal's time never goes back, so it stands
at the last record until the clock gets there. Until then the gate judges sources at that time, and
no lease is issued.

Example:
  ambitgate journal resume")]
    Resume,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Log(command) => command.run(context),
            Self::Uses(command) => command.run(context),
            Self::Verify(command) => command.run(context),
            Self::Replay(command) => command.run(context),
            Self::Checkpoint => {
                context.answer(&context.searcher()?, Checkpoint {}, |signed, out| {
                    out.write_all(signed.checkpoint.as_bytes())
                })
            }
            Self::Key => context
                .answer(&context.searcher()?, Key {}, |keys, out| writeln!(out, "{}", keys.key)),
            Self::Prove(command) => command.run(context),
            Self::CheckProof(command) => command.run(context),
            Self::CheckBundle(command) => command.run(context),
            Self::Export(command) => command.run(context),
            Self::Archive(command) => command.run(context),
            Self::Prune(command) => command.run(context),
            Self::Restore(command) => command.run(context),
            Self::Move(command) => command.run(context),
            Self::Grant(command) => command.run(context),
            Self::Reindex => repair::reindex(context),
            Self::Resume => repair::resume(context),
        }
    }
}
