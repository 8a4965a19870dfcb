//! `lease list`: the tree of delegation.

use ambitgate::Result;
use ambitgate::api::Backend;
use ambitgate::lease::{LeaseId, ListLeases, Summary};
use ambitgate_core::text::{Printable, shorten};
use clap::Args;

use crate::output::{self, Stream};
use crate::{Context, Exit};

/// How many roots people are shown unless they ask for another number.
const SCREENFUL: usize = 50;

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate lease list --live")]
pub(crate) struct List {
    /// Leave out leases that have ended
    #[arg(long)]
    live: bool,
    /// Only the descendants of this lease
    #[arg(long, value_name = "ID")]
    parent: Option<LeaseId>,
    /// The most trees to show [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl List {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let limit = self.limit.unwrap_or(if context.json() { usize::MAX } else { SCREENFUL });
        let stream = Stream::new(context.json());
        let mut tree =
            Tree { backend: context.searcher()?, live: self.live, stream, is_read: true };
        let mut level = tree.level(self.parent);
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
    live: bool,
    stream: Stream,
    is_read: bool,
}

impl Tree {
    fn level(&self, parent: Option<LeaseId>) -> Level {
        let request = ListLeases { parent, live: self.live, ..ListLeases::default() };
        Level { request: Some(request), page: Vec::new().into_iter() }
    }

    /// `branch` goes before this lease, and `trunk` before the branches of its children.
    fn draw(&mut self, lease: Summary, branch: &str, trunk: &str) -> Result<()> {
        let (id, has_children) = (lease.lease_id, lease.children > 0);
        self.is_read = self.stream.extend(&[lease], |lease, out| {
            let (status, name) = (lease.status.to_string(), Printable(&lease.name));
            let purpose = shorten(&lease.purpose, 60);
            writeln!(out, "{branch}{id}  {status:<9}  {name}: {}", Printable(&purpose))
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

/// The leases under one parent, fetched a page at a time.
struct Level {
    request: Option<ListLeases>,
    page: std::vec::IntoIter<Summary>,
}

impl Level {
    fn next(&mut self, backend: &Backend) -> Result<Option<Summary>> {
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
