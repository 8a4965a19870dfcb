//! `lease list`: the tree of delegation.

use std::io::{self, Write as _};

use ambitgate::Result;
use ambitgate::api::Backend;
use ambitgate::evidence::ShowPruned;
use ambitgate::lease::{Budget, LeaseId, ListLeases, Listed, Status};
use ambitgate_core::text::{Printable, counted, shorten};
use clap::Args;

use crate::output::{self, Stream};
use crate::{Context, Exit};

/// How many roots people are shown unless they ask for another number.
const SCREENFUL: usize = 50;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  ambitgate lease list --live\n  ambitgate lease list --search 'support refund' --denials"
)]
pub(crate) struct List {
    /// Leave out leases that have ended
    #[arg(long)]
    live: bool,
    /// Only the descendants of this lease
    #[arg(long, value_name = "ID")]
    parent: Option<LeaseId>,
    /// Only leases whose id, or words of whose name and purpose, start with this text
    #[arg(long, value_name = "TEXT", conflicts_with = "parent")]
    search: Option<String>,
    /// Count what each lease was denied
    #[arg(long)]
    denials: bool,
    /// The most trees to show [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl List {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let limit = self.limit.unwrap_or(if context.json() { usize::MAX } else { SCREENFUL });
        let stream = Stream::new(context.json());
        let Self { live, parent, search, denials, .. } = self;
        let filter = ListLeases { live, search, denials, ..ListLeases::default() };
        let mut tree = Tree { backend: context.searcher()?, filter, stream, is_read: true };
        if denials && let Ok(Some(pruned)) = tree.backend.call(ShowPruned {}) {
            let _ = writeln!(io::stderr(), "note: {pruned}; their denials are not counted");
        }
        let mut level = tree.level(parent);
        let mut shown = 0;
        while tree.is_read
            && shown < limit
            && let Some(lease) = level.next(&tree.backend)?
        {
            tree.draw(lease, "", "")?;
            shown += 1;
        }
        let note = match level.next(&tree.backend)? {
            Some(_) => Some("… and older ones; raise --limit to see them"),
            None => (shown == 0).then_some("no leases"),
        };
        if let Some(note) = note.filter(|_| !context.json()) {
            output::print(|out| writeln!(out, "{note}"))?;
        }
        tree.stream.finish().map(|()| Exit::OK)
    }
}

struct Tree {
    backend: Backend,
    filter: ListLeases,
    stream: Stream,
    is_read: bool,
}

impl Tree {
    fn level(&self, parent: Option<LeaseId>) -> Level {
        let request = ListLeases { parent, ..self.filter.clone() };
        Level { request: Some(request), page: Vec::new().into_iter() }
    }

    /// `branch` goes before this lease, and `trunk` before the branches of its children.
    fn draw(&mut self, lease: Listed, branch: &str, trunk: &str) -> Result<()> {
        // A search finds children by itself.
        let (id, has_children) =
            (lease.lease_id, lease.children > 0 && self.filter.search.is_none());
        self.is_read = self.stream.extend(&[lease], |lease, out| {
            let (status, name) = (lease.status.to_string(), Printable(&lease.name));
            let purpose = shorten(&lease.purpose, 60);
            writeln!(
                out,
                "{branch}{id}  {status:<9}  {name}: {}{}",
                Printable(&purpose),
                remarks(lease)
            )
        })?;
        let mut children = self.level(Some(id));
        let mut next = if has_children { children.next(&self.backend)? } else { None };
        while self.is_read
            && let Some(child) = next
        {
            next = children.next(&self.backend)?;
            let (branch, rest) =
                if next.is_some() { ("├─ ", "│  ") } else { ("└─ ", "   ") };
            self.draw(child, &format!("{trunk}{branch}"), &format!("{trunk}{rest}"))?;
        }
        Ok(())
    }
}

/// Such as `  [3 denials; no cost_usd left]`.
fn remarks(lease: &Listed) -> String {
    let denials = lease.denials.filter(|count| *count > 0).map(|count| counted(count, "denial"));
    let Budget { steps, tokens, cost_usd, .. } = lease.left;
    let kinds = [
        ("steps", steps == Some(0)),
        ("tokens", tokens == Some(0)),
        ("cost_usd", cost_usd == Some(0.0)),
    ];
    let used_up = kinds.into_iter().filter(|(_, is_so)| *is_so && lease.status == Status::Live);
    let all = Vec::from_iter(
        denials.into_iter().chain(used_up.map(|(kind, _)| format!("no {kind} left"))),
    );
    if all.is_empty() { String::new() } else { format!("  [{}]", all.join("; ")) }
}

/// The leases under one parent, fetched a page at a time.
struct Level {
    request: Option<ListLeases>,
    page: std::vec::IntoIter<Listed>,
}

impl Level {
    fn next(&mut self, backend: &Backend) -> Result<Option<Listed>> {
        while self.page.len() == 0
            && let Some(request) = self.request.take()
        {
            let page = backend.call(request.clone())?;
            self.request = page.next.map(|next| ListLeases { after: Some(next), ..request });
            self.page = page.leases.into_iter();
        }
        Ok(self.page.next())
    }
}
