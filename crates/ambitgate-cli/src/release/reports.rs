//! `release diff` and `release expiring`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ambitgate::api::Outcome;
use ambitgate::files::shown;
use ambitgate::release::ListExpiring;
use ambitgate::{Digest, Period, Result, Time};
use ambitgate_core::text::Printable;
use ambitgate_corpus::report::{self, Change, by_owner, csv_line};
use ambitgate_corpus::{Edition, Published, When, parse_period};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::summary::owner_name;
use super::{Csv, note};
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
        let changes = by_owner(self.changes(), |(_, change)| change.owner);
        changes.into_values().flatten().try_for_each(|(kind, change)| {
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

#[derive(Args)]
#[command(after_help = "\
Examples:
  ambitgate release expiring release --within 14d
  ambitgate release expiring --corpus handbook")]
pub(crate) struct Expiring {
    /// The release: its folder or its manifest [default: the active release]
    #[arg(value_name = "OUT")]
    folder: Option<PathBuf>,
    /// Look at this corpus's active release [default: default]
    #[arg(long, value_name = "NAME", conflicts_with = "folder")]
    corpus: Option<String>,
    /// The same, if OUT is not given
    #[arg(long, value_name = "PATH", env = "CONTEXT_GOVERNANCE_MANIFEST", hide_env_values = true)]
    manifest: Option<PathBuf>,
    /// How far to look ahead
    #[arg(long, value_name = "PERIOD", default_value = "14d", value_parser = parse_period)]
    within: Period,
    /// Count from this time [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<When>,
    #[command(flatten)]
    csv: Csv,
}

impl Expiring {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let csv = self.csv.wanted(context)?;
        let now = self.at.map_or_else(ambitgate::now, When::start);
        let deadline = self.within.after(now);
        let (published, active);
        let (edition, found) = match self.folder.or(self.manifest) {
            Some(path) if self.corpus.is_none() => {
                published = open(&path)?;
                (published.edition().clone(), report::expiring(&published, now, deadline))
            }
            _ => {
                let (corpus, until) = (self.corpus, Some(deadline));
                active =
                    context.reader()?.call(ListExpiring { corpus, until, ..<_>::default() })?;
                if !active.knows_owners {
                    note(
                        "the release was activated without its sources.json, so owners are unknown",
                    );
                }
                let found = active.sources.iter().map(|source| report::Expiring {
                    source_id: &source.source_id,
                    owner: source.owner.as_deref(),
                    expires_at: source.expires_at,
                    expired: source.expires_at <= now,
                });
                let (release_id, manifest_sha256) =
                    (active.release_id.clone(), active.manifest_sha256);
                (Edition { release_id, manifest_sha256 }, found.collect())
            }
        };
        let answer = json!({
            "release_id": edition.release_id,
            "manifest_sha256": edition.manifest_sha256,
            "deadline": deadline,
            "expiring": found,
        });
        context.print(&answer, |out| match csv {
            true => expiring_as_csv(out, &found),
            false => expiring_for_people(out, &edition, &found, deadline),
        })?;
        Ok(if found.is_empty() { Exit::OK } else { Outcome::No.into() })
    }
}

fn expiring_for_people(
    out: &mut dyn Write,
    edition: &Edition,
    found: &[report::Expiring<'_>],
    deadline: Time,
) -> io::Result<()> {
    for (owner, sources) in by_owner(found, |source| source.owner) {
        writeln!(out, "{}", owner_name(owner))?;
        for source in sources {
            let verb = if source.expired { "expired" } else { "expires" };
            let day = source.expires_at.to_utc().date();
            writeln!(out, "  {verb} {day}  {}", Printable(source.source_id))?;
        }
    }
    let (expired, day) = (found.iter().filter(|s| s.expired).count(), deadline.to_utc().date());
    writeln!(out, "{expired} expired, {} due by {day} in release {edition}", found.len() - expired)
}

fn expiring_as_csv(out: &mut dyn Write, found: &[report::Expiring<'_>]) -> io::Result<()> {
    writeln!(out, "owner,source_id,expires_at,expired")?;
    by_owner(found, |source| source.owner).into_values().flatten().try_for_each(|source| {
        let (expiry, expired) = (source.expires_at.to_string(), source.expired.to_string());
        let owner = source.owner.unwrap_or_default();
        writeln!(out, "{}", csv_line([owner, source.source_id, &expiry, &expired]))
    })
}

fn open(path: &Path) -> Result<Published> {
    let (manifest, _) = ambitgate::release::locate(path, None);
    let release = Published::open(&manifest)?;
    if !release.knows_owners() {
        let path = shown(path);
        note(format_args!("{path}: no sources.json matches the manifest, so owners are unknown"));
    }
    Ok(release)
}
