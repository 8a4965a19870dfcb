//! An audit, as `index audit` and `index sync` show it.

use std::io::{self, Write};

use ambitgate::words::counted;
use ambitgate_core::text::{Printable, quote};
use ambitgate_corpus::index::{Action, Audit, Finding, Staging};
use serde::Serialize;

/// The longest list that people are shown.
const SHOWN: usize = 20;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    pub in_step: bool,
    #[serde(flatten)]
    audit: &'a Audit,
    #[serde(skip_serializing_if = "Option::is_none")]
    side_table: Option<&'a Staging>,
}

impl<'a> Report<'a> {
    pub fn new(audit: &'a Audit, side_table: Option<&'a Staging>, allow_missing: bool) -> Self {
        let in_step = !audit.has_failing_chunks()
            && (allow_missing || !audit.has_missing_sources())
            && side_table.is_none_or(|staging| staging.staged);
        Self { in_step, audit, side_table }
    }

    pub fn write_audit(&self, out: &mut dyn Write) -> io::Result<()> {
        let Audit { release_id, chunks, admitted, denied, unstamped, held, .. } = self.audit;
        let verdict = if self.in_step { "in step" } else { "NOT in step" };
        writeln!(out, "the index is {verdict} with release {}", Printable(release_id))?;
        writeln!(out, "  admitted   {admitted} of {}", counted(*chunks, "chunk"))?;
        row(out, "denied", *denied, "chunk", "would FAIL a request")?;
        row(out, "unstamped", *unstamped, "chunk", "with no source id or no digest")?;
        row(out, "held", *held, "chunk", "for another release")?;
        if self.needs_staging() {
            writeln!(out, "  the side table lacks this release, or has other dates for it")?;
        }
        self.write_findings(out, |finding| finding.action != Some(Action::Hold))?;
        self.write_sources(out)?;
        if self.has_work() {
            writeln!(out, "\n`ambitgate index sync` plans the repair")?;
        }
        Ok(())
    }

    pub fn write_sync(&self, out: &mut dyn Write, applied: bool, retire: bool) -> io::Result<()> {
        let Audit { release_id, restamp, delete, held, reingest, add, .. } = self.audit;
        let others = self.side_table.map_or(0, |staging| staging.other_releases.len() as u64);
        let changes = self.has_work() || retire && others > 0;
        let lead = match (changes, applied) {
            (false, _) => "nothing to re-stamp or delete for",
            (true, false) => "the plan for",
            (true, true) => "applied the plan for",
        };
        writeln!(out, "{lead} release {}", Printable(release_id))?;
        row(out, "stage", self.needs_staging().into(), "release", "in the side table")?;
        row(out, "re-stamp", *restamp, "chunk", "with no new embedding")?;
        row(out, "delete", *delete, "chunk", "not in the release")?;
        row(out, "hold", *held, "chunk", "until the other releases are retired")?;
        row(out, "retire", if retire { others } else { 0 }, "release", "from the side table")?;
        row(out, "re-ingest", reingest.len() as u64, "source", "left to your ingestion job")?;
        row(out, "add", add.len() as u64, "source", "left to your ingestion job")?;
        self.write_findings(out, |finding| finding.action != Some(Action::Restamp))?;
        self.write_sources(out)?;
        match (changes && !applied, others > 0 && !retire) {
            (true, _) => writeln!(out, "\nnothing was changed; --apply carries this out"),
            (_, true) => {
                writeln!(out, "\nonce this release is active, --apply --retire drops the others")
            }
            _ => Ok(()),
        }
    }

    fn needs_staging(&self) -> bool {
        self.side_table.is_some_and(|staging| !staging.staged)
    }

    fn has_work(&self) -> bool {
        self.audit.restamp + self.audit.delete > 0 || self.needs_staging()
    }

    fn write_findings(&self, out: &mut dyn Write, show: fn(&&Finding) -> bool) -> io::Result<()> {
        let mut findings = Vec::from_iter(self.audit.findings.iter().filter(show));
        // A new release id alone is routine, and would crowd out the rest.
        findings.sort_by_key(|finding| finding.action == Some(Action::Restamp));
        let lines = findings.into_iter().map(|finding| {
            let source = match &*finding.source_id {
                "" => format!("no source, such as chunk {}", quote(&finding.first_chunk_id)),
                id => Printable(id).to_string(),
            };
            let fault =
                if finding.unstamped { "unstamped".into() } else { finding.reasons.to_string() };
            format!("{source}: {}, {fault}", counted(finding.chunks, "chunk"))
        });
        list(out, "not admitted", lines)
    }

    fn write_sources(&self, out: &mut dyn Write) -> io::Result<()> {
        let shown = |id: &String| Printable(id).to_string();
        list(
            out,
            "approved, but indexed in another version",
            self.audit.reingest.iter().map(shown),
        )?;
        list(out, "approved, but not indexed", self.audit.add.iter().map(shown))
    }
}

/// A count, unless it is zero.
fn row(out: &mut dyn Write, label: &str, count: u64, noun: &str, note: &str) -> io::Result<()> {
    match count {
        0 => Ok(()),
        _ => writeln!(out, "  {label:<10} {}, {note}", counted(count, noun)),
    }
}

fn list(
    out: &mut dyn Write,
    title: &str,
    mut lines: impl ExactSizeIterator<Item = String>,
) -> io::Result<()> {
    if lines.len() > 0 {
        writeln!(out, "\n{title}:")?;
    }
    lines.by_ref().take(SHOWN).try_for_each(|line| writeln!(out, "  {line}"))?;
    if lines.len() > 0 {
        writeln!(out, "  and more, which --json lists")?;
    }
    Ok(())
}
