//! `release expiring`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use ambitgate::api::Outcome;
use ambitgate::csv::csv_line;
use ambitgate::release::{self, ExpiringSource, LeftOutSource, ListExpiring};
use ambitgate::{Period, Result, Time};
use ambitgate_core::text::Printable;
use ambitgate_corpus::report::by_owner;
use ambitgate_corpus::{Edition, When, parse_period};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::summary::owner_name;
use super::{Csv, note, open};
use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "\
Exit status: 1 if a source is due, has expired, or was left out as overdue.

Examples:
  ambitgate release expiring release --within 14d
  ambitgate release expiring --corpus handbook --owner @hr")]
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
    /// Only this owner's sources, shared ones too
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only sources with this in their id or an owner's name, or left out for this reason
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// How far to look ahead
    #[arg(long, value_name = "PERIOD", default_value = "14d", value_parser = parse_period)]
    within: Period,
    /// Count from this time [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<When>,
    #[command(flatten)]
    csv: Csv,
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
enum Row<'a> {
    Due {
        #[serde(flatten)]
        source: &'a ExpiringSource,
        expired: bool,
    },
    LeftOut(&'a LeftOutSource),
}

impl Expiring {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let csv = self.csv.wanted(context)?;
        let now = self.at.map_or_else(ambitgate::now, When::start);
        let deadline = self.within.after(now);
        let Self { corpus, owner, search, .. } = self;
        let query = ListExpiring { corpus, owner, search, until: Some(deadline), limit: None };
        let found = match self.folder.or(self.manifest) {
            Some(path) if query.corpus.is_none() => open(&path)?.expiring(&query)?,
            _ => {
                let active = context.reader()?.call(query.clone())?;
                if !active.knows_owners {
                    note(
                        "the release was activated without its sources.json, so owners are unknown",
                    );
                }
                active
            }
        };
        let due = found
            .sources
            .iter()
            .map(|source| Row::Due { source, expired: source.expires_at <= now });
        let answer = json!({
            "release_id": found.release_id,
            "manifest_sha256": found.manifest_sha256,
            "deadline": deadline,
            "expiring": Vec::from_iter(due.clone()),
            "left_out": found.left_out,
        });
        let rows = due.chain(found.left_out.iter().map(Row::LeftOut)).collect();
        context.print(&answer, |out| match csv {
            true => as_csv(out, rows),
            false => {
                list(out, rows, query.owner.as_deref())?;
                totals(out, &found, now, deadline)
            }
        })?;
        let is_clear = found.sources.is_empty() && !found.left_out.iter().any(|it| it.overdue);
        Ok(Outcome::from(is_clear).into())
    }
}

impl<'a> Row<'a> {
    fn owner(&self) -> Option<&'a str> {
        match *self {
            Self::Due { source, .. } => source.owner.as_deref(),
            Self::LeftOut(source) => source.owner.as_deref(),
        }
    }
}

/// With `only`, a shared source is not listed again under its other owners.
fn list<'a>(out: &mut dyn Write, rows: Vec<Row<'a>>, only: Option<&'a str>) -> io::Result<()> {
    for (owner, rows) in by_owner(rows, |row| only.or(row.owner())) {
        writeln!(out, "{}", owner_name(owner))?;
        for row in rows {
            match row {
                Row::Due { source, expired } => {
                    let verb = if expired { "expired" } else { "expires" };
                    let day = source.expires_at.to_utc().date();
                    writeln!(out, "  {verb} {day}  {}", Printable(&source.source_id))?;
                }
                Row::LeftOut(source) => {
                    let id = Printable(&source.source_id);
                    writeln!(out, "  left out            {id} ({})", reasons(source))?;
                    for detail in &source.details {
                        writeln!(out, "{:24}{}", "", Printable(detail))?;
                    }
                }
            }
        }
    }
    Ok(())
}

fn totals(
    out: &mut dyn Write,
    found: &release::Expiring,
    now: Time,
    deadline: Time,
) -> io::Result<()> {
    let release::Expiring { sources, left_out, .. } = found;
    let edition =
        Edition { release_id: found.release_id.clone(), manifest_sha256: found.manifest_sha256 };
    let expired = sources.iter().filter(|it| it.expires_at <= now).count();
    let (due, day) = (sources.len() - expired, deadline.to_utc().date());
    writeln!(out, "{expired} expired, {due} due by {day} in release {edition}")?;
    if !left_out.is_empty() {
        let overdue = left_out.iter().filter(|it| it.overdue).count();
        writeln!(out, "{} left out by its build, {overdue} of them overdue", left_out.len())?;
    }
    let reasons = BTreeSet::from_iter(left_out.iter().flat_map(|it| &it.reasons));
    reasons.iter().try_for_each(|reason| writeln!(out, "  {reason}: {}", reason.remedy()))
}

fn as_csv(out: &mut dyn Write, mut rows: Vec<Row<'_>>) -> io::Result<()> {
    writeln!(out, "owner,source_id,expires_at,expired,left_out")?;
    rows.sort_by_key(Row::owner);
    rows.into_iter().try_for_each(|row| {
        let (source_id, expiry, expired, left_out) = match row {
            Row::Due { source, expired } => {
                (&source.source_id, source.expires_at.to_string(), expired, String::new())
            }
            Row::LeftOut(source) => {
                (&source.source_id, String::new(), source.overdue, reasons(source))
            }
        };
        let owner = row.owner().unwrap_or_default();
        writeln!(out, "{}", csv_line([owner, source_id, &expiry, &expired.to_string(), &left_out]))
    })
}

fn reasons(source: &LeftOutSource) -> String {
    Vec::from_iter(source.reasons.iter().map(ToString::to_string)).join(", ")
}
