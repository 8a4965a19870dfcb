//! An audit, as `index audit` and `index sync` show it.

use std::io::{self, Write};

use ambitgate_core::text::{Printable, counted, quote};
use ambitgate_corpus::index::{Action, Audit, Fault, Report};

/// The longest list that people are shown.
const SHOWN: usize = 20;

pub(super) fn write_audit(out: &mut dyn Write, report: &Report<'_>) -> io::Result<()> {
    let Audit { edition, chunks, admitted, denied, unstamped, held, unchecked, .. } = report.audit;
    let verdict = match (report.in_step, unchecked) {
        (true, 0) => "the index is in step",
        (true, _) => "the stamps, whose texts were not seen, agree",
        (false, _) => "the index is NOT in step",
    };
    writeln!(out, "{verdict} with release {edition}")?;
    writeln!(out, "  admitted   {admitted} of {}", counted(*chunks, "chunk"))?;
    row(out, "denied", *denied, "chunk", "would fail a request")?;
    row(out, "unstamped", *unstamped, "chunk", "with no source id or no digest")?;
    row(out, "held", *held, "chunk", "for another edition; only the filter hides them")?;
    row(out, "unchecked", *unchecked, "chunk", "with no text: export it, or name --text-column")?;
    let needs_staging = report.side_table.is_some_and(|it| !it.staged && !it.direct);
    if needs_staging {
        writeln!(out, "  the side table lacks this edition")?;
    }
    write_findings(out, report.audit, Action::Hold)?;
    if *unstamped > 0 {
        writeln!(out, "\nunstamped chunks must be removed, and ingested again with a stamp")?;
    }
    if needs_staging || report.audit.restamp + report.audit.delete > 0 {
        writeln!(out, "\n`ambitgate index sync` plans the repair")?;
    }
    Ok(())
}

pub(super) fn write_sync(
    out: &mut dyn Write,
    report: &Report<'_>,
    applied: bool,
    retire: bool,
) -> io::Result<()> {
    let Audit { edition, restamp, delete, held, reingest, add, .. } = report.audit;
    let others = report.side_table.map_or(0, |staging| staging.other_releases.len() as u64);
    let stage = report.side_table.is_some_and(|staging| !staging.staged);
    let changes = stage || restamp + delete > 0 || retire && others > 0;
    let lead = match (changes, applied) {
        (false, _) => "nothing to re-stamp or delete for",
        (true, false) => "the plan for",
        (true, true) => "applied the plan for",
    };
    writeln!(out, "{lead} release {edition}")?;
    row(out, "stage", stage.into(), "edition", "in the side table")?;
    let is_joined = report.side_table.is_some_and(|staging| !staging.direct);
    let how =
        if is_joined { "by the side table, with no row changed" } else { "with no new embedding" };
    row(out, "re-stamp", *restamp, "chunk", how)?;
    row(out, "delete", *delete, "chunk", "refused by the release")?;
    row(out, "hold", *held, "chunk", "until the other editions are retired")?;
    row(out, "retire", if retire { others } else { 0 }, "edition", "from the side table")?;
    row(out, "re-ingest", reingest.len() as u64, "source", "left to your ingestion job")?;
    row(out, "add", add.len() as u64, "source", "left to your ingestion job")?;
    write_findings(out, report.audit, Action::Restamp)?;
    match (changes && !applied, others > 0 && !retire) {
        (true, _) => writeln!(out, "\nnothing was changed; --apply carries this out"),
        (_, true) => {
            writeln!(out, "\nonce this edition is active, --apply --retire drops the others")
        }
        _ => Ok(()),
    }
}

/// The chunks that are not admitted, but for those that `routine` settles; then the sources.
fn write_findings(out: &mut dyn Write, audit: &Audit, routine: Action) -> io::Result<()> {
    let mut findings =
        Vec::from_iter(audit.findings.iter().filter(|it| it.fault.action != Some(routine)));
    // A new release id touches every source, and would crowd out the rest.
    findings.sort_by_key(|finding| finding.fault.action == Some(Action::Restamp));
    let lines = findings.into_iter().map(|finding| {
        let source = match &*finding.source_id {
            "" => format!("no source, such as chunk {}", quote(&finding.first_chunk_id)),
            id => Printable(id).to_string(),
        };
        let fault = match finding.fault {
            Fault { unstamped: true, .. } => "unstamped".into(),
            Fault { text_fault: Some(fault), .. } => {
                format!("{fault}, such as {}", quote(&finding.first_chunk_id))
            }
            Fault { reasons, .. } => reasons.to_string(),
        };
        format!("{source}: {}, {fault}", counted(finding.chunks, "chunk"))
    });
    list(out, "not admitted", lines)?;
    let shown = |id: &String| Printable(id).to_string();
    list(out, "approved, but to be ingested again", audit.reingest.iter().map(shown))?;
    list(out, "approved, but not indexed", audit.add.iter().map(shown))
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
