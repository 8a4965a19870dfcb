//! The `release` commands of those who write and sign releases.

mod build;
mod keys;
mod reports;
mod summary;

use ambitgate::{Error, Result};
use clap::Subcommand;

use crate::{Context, Exit};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Make a key pair that cosign can use too. The password is $COSIGN_PASSWORD, or is asked for
    Keygen(keys::Keygen),
    /// Make a release from a folder of documents, and say what is left out and why
    Build(build::Build),
    /// Sign a release's manifest. The password is $COSIGN_PASSWORD, or is asked for
    Sign(keys::Sign),
    /// Show what was added, changed, renamed, renewed and removed between two releases, by owner
    Diff(reports::Diff),
    /// List the sources that the gate will soon deny, by owner. Exits with 1 if there are any
    Expiring(reports::Expiring),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Keygen(keygen) => keygen.run(context),
            Self::Build(build) => build.run(context),
            Self::Sign(sign) => sign.run(context),
            Self::Diff(diff) => diff.run(context),
            Self::Expiring(expiring) => expiring.run(context),
        }
    }
}

// The `--csv` switch of a command that prints a list.
#[derive(clap::Args)]
struct Csv {
    /// Print the list as CSV, for a spreadsheet
    #[arg(long)]
    csv: bool,
}

impl Csv {
    /// clap sees no conflict with a global flag that comes before the subcommand.
    fn wanted(&self, context: &Context) -> Result<bool> {
        match self.csv && context.json() {
            true => Err(Error::invalid("usage", "give either `--csv` or `--json`")),
            false => Ok(self.csv),
        }
    }
}

/// An aside on standard error, which leaves JSON and CSV whole.
fn note(text: impl std::fmt::Display) {
    use std::io::Write as _;
    let _ = writeln!(std::io::stderr(), "note: {text}");
}
