//! Faults in a document, each with its text underlined.

use std::io::{self, Write};

use ambitgate::lease::Finding;
use ambitgate_core::text::{Printable, shorten};

/// Finding a fault's text reads the document again, so only so many are underlined in each.
const MAX_UNDERLINED: usize = 50;
/// A JSON Lines document is one long line, of which this much is shown around a fault.
const CONTEXT: usize = 30;
const MAX_UNDERLINE_LEN: usize = 70;

/// One document of a file.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// The line of the file on which `text` starts.
    pub first_line: usize,
}

impl Source<'_> {
    pub fn write_all(self, findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
        self.write_as("error", findings, out)
    }

    pub fn write_as(
        self,
        level: &str,
        findings: &[Finding],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        // One fault's excerpt could show the credential that another is about.
        let is_secret = findings.iter().any(Finding::is_secret);
        for (index, finding) in findings.iter().enumerate() {
            writeln!(out, "{level}: {}", Printable(&finding.to_string()))?;
            match (index < MAX_UNDERLINED).then(|| finding.span(self.text)).flatten() {
                Some(span) => self.underline(span, is_secret, out)?,
                None => writeln!(out, "  --> {}:{}", self.name, self.first_line)?,
            }
            if let Some(help) =
                finding.help.as_ref().filter(|help| !finding.message.ends_with(*help))
            {
                writeln!(out, "   = {}", Printable(help))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn underline(
        self,
        span: std::ops::Range<usize>,
        is_secret: bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let above = &self.text[..span.start];
        let before = above.rsplit('\n').next().unwrap_or_default();
        let (line, column) =
            (self.first_line + above.matches('\n').count(), before.chars().count());
        writeln!(out, "  --> {}:{line}:{}", self.name, column + 1)?;
        if is_secret {
            return Ok(());
        }
        let rest = self.text[span.start..].lines().next().unwrap_or_default();
        let (fault, after) = rest.split_at(span.len().min(rest.len()));
        let before = before.trim_start();
        let before = match before.char_indices().nth_back(CONTEXT) {
            Some((cut, _)) if cut > 0 => format!("…{}", &before[cut..]),
            _ => before.to_owned(),
        };
        let [before, fault, after] =
            [before.into(), shorten(fault, MAX_UNDERLINE_LEN), shorten(after, CONTEXT)]
                .map(|part| Printable(&part).to_string());
        let (indent, width) = (before.chars().count(), fault.chars().count().max(1));
        writeln!(out, "   | {before}{fault}{after}")?;
        writeln!(out, "   | {:indent$}{}", "", "^".repeat(width))
    }
}
