//! `explain`.

use std::io::{self, Write};
use std::path::PathBuf;

use ambitgate::evidence::{self, Explanation};
use ambitgate::{EvidenceId, Result};
use ambitgate_core::text::Printable;
use clap::Args;

use crate::{Context, Exit, journal};

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate explain 7-1f2e3d4c5b6a7988 --root handbook")]
pub(crate) struct Explain {
    /// The record, as an answer or `journal log` names it
    evidence_id: EvidenceId,
    /// The folder of sources, to tell a change of line endings from an edit
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    #[command(flatten)]
    reach: journal::Reach,
}

impl Explain {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut explanation = self
            .reach
            .searcher(context)?
            .call(evidence::Explain { evidence_id: self.evidence_id })?;
        explanation.inspect_sources(&self.root);
        context.report(&explanation, |out| show(&explanation, out))
    }
}

fn show(
    Explanation { record, findings, followed_by, chunks, .. }: &Explanation,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{}", Printable(&record.summary))?;
    writeln!(out, "  record    {} ({}) at {}", record.id, record.kind, record.at)?;
    let release = record.body.get("release");
    let facts = [
        ("release", release.and_then(|release| release.get("release_id"))),
        ("edition", release.and_then(|release| release.get("manifest_sha256"))),
        ("trust", release.and_then(|release| release.pointer("/trust/mode"))),
        ("corpus", record.body.get("corpus")),
        ("lease", record.body.get("lease_id")),
    ];
    for (label, value) in
        facts.iter().filter_map(|(label, value)| Some((label, (*value)?.as_str()?)))
    {
        writeln!(out, "  {label:<8}  {}", Printable(value))?;
    }
    for finding in findings {
        writeln!(out, "\n{}: {}", Printable(&finding.subject), Printable(&finding.code))?;
        let lines = [
            ("expected", &finding.expected),
            ("actual", &finding.actual),
            ("remedy", &finding.remedy),
        ];
        for (label, text) in
            lines.iter().filter_map(|(label, text)| Some((label, text.as_deref()?)))
        {
            writeln!(out, "  {label:<8}  {}", Printable(text))?;
        }
    }
    if !chunks.is_empty() {
        let is_refused = record.body.contains_key("refusal");
        writeln!(
            out,
            "\n{}",
            if is_refused { "asked for, and not sent" } else { "in the prompt" }
        )?;
    }
    for chunk in chunks {
        write!(out, "  {}", Printable(&chunk.chunk_id))?;
        match chunk.source_id.as_ref().zip(chunk.source_content_sha256.as_ref()) {
            Some((id, version)) => {
                writeln!(out, " of {}, version {:.12}", Printable(id), Printable(version))?
            }
            None => writeln!(out)?,
        }
    }
    if !followed_by.is_empty() {
        writeln!(out, "\nfollowed by")?;
    }
    followed_by.iter().try_for_each(|entry| journal::log_line(entry, out))
}
