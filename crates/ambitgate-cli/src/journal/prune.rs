//! `journal prune`, and reading a journal that has been pruned.

use std::io::{self, Write};

use ambitgate::api::Backend;
use ambitgate::evidence::{Elsewhere, ShowPruned, parse_since};
use ambitgate::maintenance::{self, PruneReport};
use ambitgate::{Engine, Result, Time};
use ambitgate_core::text::counted;
use clap::Args;

use super::not_remote;
use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "\
It reads the archive and never writes to it, so run `journal archive` first. It is safe while a
server runs, and if it is killed, the next prune finishes its work. On PostgreSQL it needs a role
from `journal grant --pruner`.

Example:
  ambitgate journal prune --before 90d --archive s3://evidence/ambitgate")]
pub(crate) struct Prune {
    /// Records made before this: a time, a date in UTC, or how long ago
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    before: Time,
    /// The archive that holds them: a folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "URL")]
    archive: String,
}

impl Prune {
    pub fn run(self, context: &Context) -> Result<Exit> {
        // A mistyped home must not become a new one.
        let Backend::Embedded(_) = context.reader()? else { return Err(not_remote()) };
        let pruning = maintenance::prune(&context.engine()?, self.before, &self.archive)?;
        context.report(&pruning, |out| {
            let PruneReport { removed_records, removed_blobs, unarchived_records, id, elsewhere } =
                &pruning.report;
            let (records, blobs) =
                (counted(*removed_records, "record"), counted(*removed_blobs, "blob"));
            let evidence = id.map(|id| format!(" (record {id})")).unwrap_or_default();
            writeln!(out, "removed {records} and {blobs}{evidence}")?;
            if pruning.forgotten_leases > 0 {
                writeln!(out, "forgot {}", counted(pruning.forgotten_leases, "ended lease"))?;
            }
            elsewhere.iter().try_for_each(|elsewhere| writeln!(out, "{elsewhere}"))?;
            if *unarchived_records > 0 {
                let left = counted(*unarchived_records, "older record");
                writeln!(out, "left {left} that the archive lacks; run `journal archive` first")?;
            }
            Ok(())
        })
    }
}

/// How far back a command that only reads can go.
#[derive(Args)]
pub(crate) struct Reach {
    /// Read the records that have been pruned from this archive
    #[arg(long, value_name = "URL")]
    archive: Option<String>,
}

impl Reach {
    pub fn reader(&self, context: &Context) -> Result<Backend> {
        self.joined(context).unwrap_or_else(|| context.reader())
    }

    pub fn searcher(&self, context: &Context) -> Result<Backend> {
        self.joined(context).unwrap_or_else(|| context.searcher())
    }

    fn joined(&self, context: &Context) -> Option<Result<Backend>> {
        let open = |archive| match context.remote()? {
            Some(_) => Err(not_remote().about("--archive")),
            None => Engine::open_with_archive(context.home()?, context.store().as_deref(), archive)
                .map(Backend::from),
        };
        self.archive.as_deref().map(open)
    }
}

/// Says on standard error that an answer leaves the pruned records out, if there are any. A
/// search `since` a time needs no note, because it fails if that time is pruned.
pub(crate) fn note_pruned(backend: &Backend, since: Option<Time>) {
    // If the journal cannot be asked, the call that follows says why.
    let pruned = since.is_none().then(|| backend.call(ShowPruned {}).ok()?).flatten();
    let _ = say_elsewhere(pruned.as_ref(), &mut io::stderr());
}

pub(super) fn say_elsewhere(pruned: Option<&Elsewhere>, out: &mut dyn Write) -> io::Result<()> {
    pruned.map_or(Ok(()), |it| writeln!(out, "note: {it}; give --archive to include them"))
}
