//! `journal log` and `journal export`.

use std::io::{self, Write};
use std::time::Duration;

use ambitgate::Result;
use ambitgate::evidence::{self, LogEntry};
use ambitgate::lease::LeaseId;
use ambitgate_core::text::Printable;
use clap::Args;

use super::prune::{Reach, note_pruned};
use super::window::Window;
use crate::output::{self, Stream};
use crate::{Context, Exit};

// Which records `log` and `export` take. All that are given must hold.
#[derive(Args)]
struct Filter {
    /// What one lease was told, did and was denied
    #[arg(long, value_name = "ID")]
    lease: Option<LeaseId>,
    /// The decisions and assemblies of one request
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// Requests with a candidate from this source
    #[arg(long, value_name = "ID")]
    source: Option<String>,
    /// One corpus's releases and decisions
    #[arg(long, value_name = "NAME")]
    corpus: Option<String>,
    /// Such as PASS or FAIL, or for a model call accepted or refused
    #[arg(long)]
    status: Option<String>,
    /// Such as gate, assembly or release
    #[arg(long)]
    kind: Option<String>,
    #[command(flatten)]
    window: Window,
}

impl Filter {
    fn query(self) -> Result<evidence::Log> {
        let (since, until) = self.window.ends()?;
        Ok(evidence::Log {
            lease_id: self.lease.map(|id| id.to_string()),
            request_id: self.request_id,
            source_id: self.source,
            corpus: self.corpus,
            status: self.status,
            kind: self.kind,
            since,
            until,
            ..evidence::Log::default()
        })
    }
}

#[derive(Args)]
#[command(
    after_help = "Example:\n  ambitgate journal log --source policies/leave.md --status PASS --since 7d"
)]
pub(crate) struct Log {
    #[command(flatten)]
    filter: Filter,
    /// Only the last N, up to 1,000
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    last: Option<u16>,
    /// Keep printing records as they are made; with --json, one JSON value on each line
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    reach: Reach,
}

impl Log {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut query = self.filter.query()?;
        let backend = self.reach.searcher(context)?;
        note_pruned(&backend, query.since);
        let mut page = match self.last.map(usize::from) {
            None => backend.call(query.clone())?,
            limit => {
                let newest =
                    backend.call(evidence::Log { newest_first: true, limit, ..query.clone() })?;
                newest.into_iter().rev().collect()
            }
        };
        let mut stream = Stream::new(context.json() && !self.follow);
        let show = |entry: &LogEntry, out: &mut dyn Write| match context.json() {
            true => output::json_line(out, entry),
            false => line(entry, out),
        };
        while stream.extend(&page, show)? {
            match (page.len() == evidence::Log::PAGE, self.follow) {
                (true, _) => {}
                (false, true) => std::thread::sleep(Duration::from_millis(200)),
                (false, false) => break,
            }
            query.after = page.last().map(|entry| entry.id).or(query.after);
            page = backend.call(query.clone())?;
        }
        stream.finish().map(|()| Exit::OK)
    }
}

pub(crate) fn line(entry: &LogEntry, out: &mut dyn Write) -> io::Result<()> {
    let LogEntry { id, at, kind, summary, .. } = entry;
    writeln!(
        out,
        "{at:.0}  {:<21}  {:<15}  {}",
        id.to_string(),
        Printable(kind),
        Printable(summary)
    )
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  ambitgate journal export > evidence.jsonl
  ambitgate journal export --status FAIL --since 7d")]
pub(crate) struct Export {
    #[command(flatten)]
    filter: Filter,
    /// Only the lease contract's records, in its own format
    #[arg(long)]
    lease_records: bool,
    #[command(flatten)]
    reach: Reach,
}

impl Export {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let evidence::Log {
            lease_id,
            request_id,
            source_id,
            corpus,
            status,
            kind,
            since,
            until,
            ..
        } = self.filter.query()?;
        let searches = [&lease_id, &request_id, &source_id, &corpus, &status, &kind]
            .iter()
            .any(|it| it.is_some());
        let backend =
            if searches { self.reach.searcher(context)? } else { self.reach.reader(context)? };
        note_pruned(&backend, since);
        let export = evidence::Export {
            from: 0,
            lease_records: self.lease_records,
            lease_id,
            request_id,
            source_id,
            corpus,
            status,
            kind,
            since,
            until,
        };
        let mut stream = Stream::new(context.json());
        let mut next = Some(0);
        while let Some(from) = next {
            let page = backend.call(evidence::Export { from, ..export.clone() })?;
            let read =
                stream.extend(&page.records, |record, out| output::json_line(out, record))?;
            next = page.next.filter(|_| read);
        }
        stream.finish().map(|()| Exit::OK)
    }
}
