//! `journal`.

mod log;
mod proof;
mod replay;
mod storage;
mod window;

use ambitgate::Result;
use ambitgate::evidence::{Checkpoint, Key};
use clap::Subcommand;

pub(crate) use self::log::line as log_line;
pub(crate) use self::storage::not_remote;
use crate::{Context, Exit};

#[derive(Subcommand)]
pub(crate) enum Command {
    Log(log::Log),
    Verify(proof::Verify),
    Replay(replay::Replay),
    /// Print a signed checkpoint. Kept elsewhere, it shows later that nothing was cut off
    #[command(after_help = "Example:\n  ambitgate journal checkpoint > checkpoint.txt")]
    Checkpoint,
    /// Print the public key that checks checkpoints and receipts
    #[command(after_help = "Example:\n  ambitgate journal key > log.key")]
    Key,
    Prove(proof::Prove),
    CheckProof(proof::CheckProof),
    Export(log::Export),
    Archive(storage::Archive),
    Restore(storage::Restore),
    Move(storage::Move),
    Grant(storage::Grant),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Log(command) => command.run(context),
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
            Self::Export(command) => command.run(context),
            Self::Archive(command) => command.run(context),
            Self::Restore(command) => command.run(context),
            Self::Move(command) => command.run(context),
            Self::Grant(command) => command.run(context),
        }
    }
}
