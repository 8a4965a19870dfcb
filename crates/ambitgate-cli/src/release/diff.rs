//! `release diff`.

use std::io::{self, Write};
use std::path::PathBuf;

use ambitgate::api::Outcome;
use ambitgate::csv::csv_line;
use ambitgate::{Digest, Result};
use ambitgate_core::text::Printable;
use ambitgate_corpus::Edition;
use ambitgate_corpus::report::{self, Change, by_owner};
use clap::Args;
use serde::Serialize;

use super::summary::owner_name;
use super::{Csv, open};
use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate release diff release next --exit-code")]
pub(crate) struct Diff {
    /// The earlier release: its folder or its manifest
    old: PathBuf,
    /// The later release
    new: PathBuf,
    /// Exit with 1 if they differ
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    csv: Csv,
}

#[derive(Serialize)]
struct Difference<'a> {
    old_release_id: &'a str,
    new_release_id: &'a str,
    old_manifest_sha256: Digest,
    new_manifest_sha256: Digest,
    /// `added`, `removed` or `replaced`.
    #[serde(skip_serializing_if = "Option::is_none")]
    ingestion_key: Option<&'static str>,
    #[serde(flatten)]
    diff: report::Diff<'a>,
}

impl Diff {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (csv, old, new) = (self.csv.wanted(context)?, open(&self.old)?, open(&self.new)?);
        let difference = Difference {
            old_release_id: old.manifest().release_id(),
            new_release_id: new.manifest().release_id(),
            old_manifest_sha256: old.edition().manifest_sha256,
            new_manifest_sha256: new.edition().manifest_sha256,
            ingestion_key: match (old.manifest().ingestion_key(), new.manifest().ingestion_key()) {
                (old, new) if old == new => None,
                (None, _) => Some("added"),
                (_, None) => Some("removed"),
                _ => Some("replaced"),
            },
            diff: report::Diff::between(&old, &new),
        };
        context.print(&difference, |out| match csv {
            true => difference.as_csv(out),
            false => difference.for_people(out, old.edition(), new.edition()),
        })?;
        Ok(if self.exit_code && !difference.is_empty() { Outcome::No.into() } else { Exit::OK })
    }
}

impl Difference<'_> {
    fn is_empty(&self) -> bool {
        self.diff.is_empty()
            && self.ingestion_key.is_none()
            && self.old_release_id == self.new_release_id
    }

    fn changes(&self) -> impl Iterator<Item = (&'static str, &Change<'_>)> {
        let kinds = self.diff.kinds().into_iter();
        kinds.flat_map(|(kind, changes)| changes.iter().map(move |change| (kind, change)))
    }

    fn for_people(&self, out: &mut dyn Write, old: &Edition, new: &Edition) -> io::Result<()> {
        for (owner, changes) in by_owner(self.changes(), |(_, change)| change.owner) {
            writeln!(out, "{}", owner_name(owner))?;
            for (kind, change) in changes {
                write!(out, "  {kind:9}  {}", Printable(change.source_id))?;
                match (change.from, change.reason, change.expires_at) {
                    (Some(from), ..) => writeln!(out, ", from {}", Printable(from))?,
                    (_, Some(reason), _) => writeln!(out, " ({reason})")?,
                    (.., Some(expiry)) => writeln!(out, ", due {}", expiry.to_utc().date())?,
                    (None, None, None) => writeln!(out)?,
                }
            }
        }
        for (kind, changes) in self.diff.kinds().iter().filter(|(_, list)| !list.is_empty()) {
            write!(out, "{} {kind}, ", changes.len())?;
        }
        writeln!(out, "{} unchanged", self.diff.unchanged)?;
        writeln!(out, "from release {old} to {new}")?;
        if old.release_id != new.release_id {
            writeln!(out, "the release id changes, so `index sync` must stamp every chunk again")?;
        }
        self.ingestion_key.map_or(Ok(()), |change| writeln!(out, "the ingestion key is {change}"))
    }

    fn as_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "owner,source_id,change,expires_at,from,reason")?;
        let mut changes = Vec::from_iter(self.changes());
        changes.sort_by_key(|(_, change)| change.owner);
        changes.into_iter().try_for_each(|(kind, change)| {
            let expiry = change.expires_at.map(|expiry| expiry.to_string());
            let reason = change.reason.map(|reason| reason.to_string());
            let cells = [
                change.owner,
                Some(change.source_id),
                Some(kind),
                expiry.as_deref(),
                change.from,
                reason.as_deref(),
            ];
            writeln!(out, "{}", csv_line(cells.map(Option::unwrap_or_default)))
        })
    }
}
