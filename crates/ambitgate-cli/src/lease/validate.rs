//! `validate`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, slice};

use ambitgate::api::Outcome;
use ambitgate::lease::{Finding, LeaseId, Shape};
use ambitgate::{Error, Result};
use ambitgate_core::lease::{Validation, Validator};
use clap::Args;
use serde::Serialize;

use super::documents::{self, MAX_BYTES, Unreadable};
use super::findings::Source;
use crate::{Context, Exit, input, output};

#[derive(Args)]
#[command(after_help = "\
Examples:
  ambitgate validate agent.json
  ambitgate journal export --lease-records | ambitgate validate -")]
pub(crate) struct Validate {
    /// JSON or JSON Lines, or a folder whose .json, .jsonl and .ndjson files are all checked
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// What the documents are [default: detected for each]
    #[arg(long, value_parser = super::shape())]
    shape: Option<Shape>,
    /// An ancestor of revoked leases whose grants are not in the files, for rule L3. It repeats
    #[arg(long, value_name = "ID")]
    ancestor: Vec<LeaseId>,
}

impl Validate {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut files = Vec::new();
        self.paths.iter().try_for_each(|path| collect(path, &mut files))?;
        if files.is_empty() {
            let error = Error::invalid("file_missing", "has no .json, .jsonl or .ndjson file");
            return Err(error.about(input::name(&self.paths[0])));
        }
        let ancestors = Some(self.ancestor).filter(|ancestors| !ancestors.is_empty());
        let validator = Validator::new(self.shape, ancestors);
        let mut report = Report { validator, json: context.json(), validated: 0, rejected: 0 };
        output::print(|out| {
            files.iter().try_for_each(|file| report.file(file, out))?;
            report.finish(out)
        })
        .map(|finished| Outcome::from(finished && report.rejected == 0).into())
    }
}

/// A folder's files in the order of their names. Links to folders are not followed.
fn collect(path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        if path != "-" {
            fs::metadata(path).map_err(|error| input::unreadable(path, error))?;
        }
        files.push(path.into());
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let mut entries = entries.map_err(|error| input::unreadable(path, error))?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            collect(&path, files)?;
        } else if extension.eq_ignore_ascii_case("json") || documents::is_named_as_lines(&path) {
            files.push(path);
        }
    }
    Ok(())
}

/// Prints faults as they are found, so the totals come last.
struct Report {
    validator: Validator,
    json: bool,
    validated: u64,
    rejected: u64,
}

#[derive(Serialize)]
struct Located<'a> {
    file: &'a str,
    /// Where the document starts.
    line: usize,
    #[serde(flatten)]
    finding: &'a Finding,
}

impl Report {
    fn file(&mut self, path: &Path, out: &mut dyn Write) -> io::Result<()> {
        let (name, mut written) = (&input::name(path), Ok(()));
        let mut is_told = false;
        let read = input::open(path).and_then(|file| {
            let visit = |first_line, document: Result<&str, Unreadable>| {
                let (text, findings) = match document {
                    Ok(text) => {
                        let Validation { findings, warnings, .. } = self.validator.validate(text);
                        // An excerpt beside a fault could show the credential that it is about.
                        if findings.is_empty() && !warnings.is_empty() {
                            let source = Source { name, text, first_line };
                            let _ = source.write_as("warning", &warnings, &mut io::stderr());
                        }
                        (text, findings)
                    }
                    Err(Unreadable::NotText(why)) => ("", vec![Finding::new("", why.to_string())]),
                    Err(Unreadable::TooLarge) => {
                        let message = format!("a document has at most {} MiB", MAX_BYTES >> 20);
                        ("", vec![Finding::new("", message)])
                    }
                };
                // Every line of another kind of file has this fault.
                if findings.first().is_some_and(|it| it.message == Validation::OTHER_KIND)
                    && !self.json
                    && std::mem::replace(&mut is_told, true)
                {
                    self.rejected += 1;
                    return true;
                }
                written = self.count(Source { name, text, first_line }, &findings, out);
                written.is_ok()
            };
            documents::each(path, file, visit).map_err(|error| input::unreadable(path, error))
        });
        written?;
        read.or_else(|error| {
            let source = Source { name, text: "", first_line: 1 };
            self.count(source, slice::from_ref(&Finding::new("", error.reason)), out)
        })
    }

    fn count(
        &mut self,
        source: Source,
        findings: &[Finding],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if findings.is_empty() {
            self.validated += 1;
            return Ok(());
        }
        self.rejected += 1;
        if !self.json {
            return source.write_all(findings, out);
        }
        for (index, finding) in findings.iter().enumerate() {
            let is_first = self.rejected == 1 && index == 0;
            out.write_all(if is_first { b"{\"errors\":[" } else { b",\n" })?;
            let located = Located { file: source.name, line: source.first_line, finding };
            serde_json::to_writer(&mut *out, &located)?;
        }
        Ok(())
    }

    fn finish(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { validated, rejected, .. } = self;
        let (valid, unchecked) = (*rejected == 0, self.validator.unchecked_revocations());
        if self.json {
            let start = if valid { "{\"errors\":[" } else { "" };
            let counts = format!(r#""validated":{validated},"rejected":{rejected}"#);
            return writeln!(
                out,
                r#"{start}],"valid":{valid},{counts},"l3_unchecked":{unchecked}}}"#
            );
        }
        if unchecked > 0 {
            writeln!(
                out,
                "revocations not checked against rule L3, for want of their grants: {unchecked}"
            )?;
        }
        writeln!(out, "{validated} validated, {rejected} rejected")
    }
}
