//! The `release` commands of those who write and sign releases.

mod build;
mod diff;
mod expiring;
mod keys;
mod summary;

use std::path::Path;

use ambitgate::files::shown;
use ambitgate::{Error, Result};
use ambitgate_corpus::Published;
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
    Diff(diff::Diff),
    /// List by owner the sources that the gate will soon deny, and those that the build left out
    Expiring(expiring::Expiring),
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
pub(crate) struct Csv {
    /// Print the list as CSV, for a spreadsheet
    #[arg(long)]
    csv: bool,
}

impl Csv {
    /// clap sees no conflict with a global flag that comes before the subcommand.
    pub fn wanted(&self, context: &Context) -> Result<bool> {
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

/// A release on disk, for a report.
fn open(path: &Path) -> Result<Published> {
    let (manifest, _) = ambitgate::release::locate(path, None);
    let release = Published::open(&manifest)?;
    if !release.knows_owners() {
        let path = shown(path);
        note(format_args!("{path}: no sources.json matches the manifest, so owners are unknown"));
    }
    Ok(release)
}
