//! `journal`.

mod log;
mod proof;
mod replay;
mod storage;

use ambitgate::Result;
use ambitgate::evidence::{Checkpoint, Key};
use clap::Subcommand;

pub(crate) use self::log::line as log_line;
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

/// A time argument: RFC 3339, a date, or a length of time before now.
fn moment(text: &str) -> Result<ambitgate::Time, String> {
    let ago = |_| text.parse::<ambitgate::Period>().map(|period| period.before(ambitgate::now()));
    let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).or_else(ago);
    time.map_err(|_| "expected 2027-03-01T09:00:00Z, 2027-03-01, or how long ago, as in 2h".into())
}
