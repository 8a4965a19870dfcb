//! `index audit`, `index sync` and `index filter`.

mod args;
mod filter;
mod report;
mod sync;

use ambitgate::api::Outcome;
use ambitgate::{Error, ErrorKind, Result};
use ambitgate_corpus::index::{Export, IndexError, ManifestRef, Report};
use clap::{Args, Subcommand};

use self::args::{Store, StoreArgs, Target};
use crate::{Context, Exit, input};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// List the chunks that the gate would refuse, and the approved sources that have none
    #[command(after_help = "Examples:
  ambitgate index audit release --key docs.pub --export chunks.jsonl
  ambitgate index audit --corpus handbook --postgres postgres://db/rag --table chunks")]
    Audit(Audit),
    /// Plan what to delete, re-stamp, re-ingest and add; with --apply, delete and re-stamp
    #[command(after_help = "Examples:
  ambitgate index sync release --key docs.pub --export chunks.jsonl --plan plan.jsonl
  ambitgate index sync release --key docs.pub --postgres postgres://db/rag --table chunks --apply")]
    Sync(sync::Sync),
    /// Print the condition that keeps what the gate would refuse out of a query's results
    #[command(after_help = "Examples:
  ambitgate index filter --corpus handbook --for chroma
  ambitgate index filter release --key docs.pub --postgres postgres://db/rag --table chunks")]
    Filter(filter::PrintFilter),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match &self {
            Self::Audit(it) => it.target.with(context, |manifest| it.run(context, manifest)),
            Self::Sync(it) => it.target.with(context, |manifest| it.run(context, manifest)),
            Self::Filter(it) => it.target.with(context, |manifest| it.run(context, manifest)),
        }
    }
}

#[derive(Args)]
pub(crate) struct Audit {
    /// Exit 0 even if some approved source has no chunks, as an image may not
    #[arg(long)]
    allow_missing: bool,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    target: Target,
}

impl Audit {
    fn run(&self, context: &Context, manifest: ManifestRef<'_>) -> Result<Exit> {
        let now = ambitgate::now();
        let audited = match self.store.open()? {
            Store::Export(path) => {
                Export(input::open(path)?).audit(manifest, now).map(|audit| (audit, None))
            }
            Store::Pgvector(mut store) => {
                store.audit(manifest, now).map(|(audit, staging)| (audit, Some(staging)))
            }
        };
        let (audit, side_table) = audited.map_err(|error| self.store.failure(error))?;
        let report = Report::new(&audit, side_table.as_ref(), self.allow_missing);
        context.print(&report, |out| report::write_audit(out, &report))?;
        Ok(if report.in_step { Exit::OK } else { Outcome::No.into() })
    }
}

fn failure(error: IndexError) -> Error {
    let (kind, code) = match error {
        IndexError::MassDelete { .. } => (ErrorKind::Refused, "mass_delete"),
        IndexError::OtherCorpus { .. } => (ErrorKind::Refused, "other_corpus"),
        IndexError::NotStaged(_) => (ErrorKind::Refused, "release_not_staged"),
        IndexError::Connect(_) | IndexError::Database(_) | IndexError::Io { .. } => {
            (ErrorKind::Unavailable, "index_unavailable")
        }
        _ => (ErrorKind::Invalid, "index_invalid"),
    };
    Error { help: error.help(), ..Error::new(kind, code, &error) }
}
