//! `lease issue`, `lease narrow` and `lease verify`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ambitgate::api::{Operation as _, Outcome};
use ambitgate::lease::{self, Finding, Issued, Lease, LeaseId, Manifest, Narrowed, Refusal, Shape};
use ambitgate::{Error, Result};
use ambitgate_core::text::{Printable, quote};
use clap::Args;
use serde_json::json;

use super::{Saved, show};
use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "\
Examples:
  LEASE=$(ambitgate lease issue agent.json --quiet)
  ambitgate lease issue worker.json --parent $LEASE
  ambitgate lease issue --plugin .claude-plugin/plugin.json")]
pub(crate) struct Issue {
    /// What the agent asks for, as JSON
    #[arg(required_unless_present = "plugin")]
    manifest: Option<PathBuf>,
    /// Ask for what this plugin's `cdf.capabilities` name, instead of a manifest
    #[arg(long, value_name = "FILE", conflicts_with = "manifest")]
    plugin: Option<PathBuf>,
    /// The lease to delegate from [default: the manifest's `parent_lease_id`]
    #[arg(long, value_name = "ID")]
    parent: Option<LeaseId>,
    /// What a root lease's paths are relative to [default: the current directory]
    #[arg(long, value_name = "DIR", conflicts_with = "parent")]
    workspace: Option<PathBuf>,
    /// Print only the lease's id
    #[arg(long, short)]
    quiet: bool,
}

impl Issue {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let file = self.plugin.as_ref().or(self.manifest.as_ref());
        let saved = Saved::read(file.map_or(Path::new("-"), PathBuf::as_path))?;
        let manifest = match self.plugin.is_some().then(|| Manifest::from_plugin(&saved.value)) {
            None => saved.value.clone(),
            Some(Ok(manifest)) => manifest.to_json(),
            Some(Err(errors)) => {
                let answer = json!({"valid": false, "errors": errors});
                context.print(&answer, |out| saved.source().write_all(&errors, out))?;
                return Ok(Outcome::No.into());
            }
        };
        let declared = Manifest::from_json(&manifest).ok();
        for member in Shape::Manifest.unknown_members(&manifest).iter().filter(|it| !it.is_refused)
        {
            let _ = writeln!(io::stderr(), "warning: {}", member.finding.message);
        }
        let issue = lease::Issue { parent: self.parent, ..lease::Issue::new(manifest) };
        let issue = file.into_iter().fold(issue, |issue, file| issue.saved_in(file));
        let issue = issue.in_workspace(self.workspace.as_deref().unwrap_or(Path::new(".")))?;
        let backend = context.backend()?;
        let issued = backend.call(issue)?;
        if let (Issued::Granted(lease), Some(declared)) = (&issued, &declared) {
            for warning in lease::warnings(&backend, lease.lease_id, declared) {
                let _ = writeln!(io::stderr(), "warning: {warning}");
            }
        }
        context.print(&issued, |out| match &issued {
            Issued::Granted(lease) if self.quiet => writeln!(out, "{}", lease.lease_id),
            Issued::Granted(lease) => granted(lease, declared.as_ref(), out),
            Issued::Refused(record) => {
                // A script that captures the id must not take this for one.
                let out: &mut dyn Write = if self.quiet { &mut io::stderr() } else { out };
                let errors = if self.plugin.is_some() { &[][..] } else { &record.errors };
                refused(&saved, &record.reasons, &record.reason, errors, out)?;
                if record.reasons.iter().any(|code| code == Refusal::NoTools.code()) {
                    writeln!(
                        out,
                        "  help: `policy show` and `lease show` list the tools to be had"
                    )?;
                }
                if errors.iter().any(|error| error.message.ends_with("is missing")) {
                    writeln!(out, "  help: `profile show shell` prints a manifest to start from")?;
                }
                writeln!(out, "  record {}", record.evidence.id)
            }
        })?;
        Ok(lease::Issue::outcome(&issued).into())
    }
}

fn granted(lease: &Lease, declared: Option<&Manifest>, out: &mut dyn Write) -> io::Result<()> {
    let Lease { lease_id, manifest, expires_at, .. } = lease;
    writeln!(
        out,
        "lease {lease_id} granted to {} until {expires_at:.0}",
        quote(&manifest.agent.name)
    )?;
    let asked = declared.into_iter().flat_map(Manifest::lists);
    for ((name, mut dropped), (_, held)) in asked.zip(manifest.lists()) {
        let held = HashSet::<_>::from_iter(held);
        dropped.retain(|entry| !held.contains(entry));
        if !dropped.is_empty() {
            writeln!(out, "  not granted, of {name}: {}", Printable(&dropped.join(", ")))?;
        }
    }
    Ok(())
}

fn refused(
    saved: &Saved,
    codes: &[String],
    reason: &str,
    errors: &[Finding],
    out: &mut dyn Write,
) -> io::Result<()> {
    saved.source().write_all(errors, out)?;
    writeln!(out, "refused ({}): {}", Printable(&codes.join(", ")), Printable(reason))
}

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate lease narrow worker.json agent.json")]
pub(crate) struct Narrow {
    /// The manifest that asks
    declared: PathBuf,
    /// A granted manifest whose budget is what remains, or a lease
    parent: PathBuf,
}

impl Narrow {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (saved, parent) = (Saved::read(&self.declared)?, Saved::read(&self.parent)?);
        let narrow = lease::Narrow { declared: saved.value.clone(), parent: parent.value };
        let narrowed = narrow.answer().map_err(|error| error.about(&parent.name))?;
        context.print(&narrowed, |out| match &narrowed {
            Narrowed::Granted { granted } => Manifest::from_json(&saved.value)
                .map_or(Ok(()), |declared| show::comparison(&declared, granted, None, out)),
            Narrowed::Refused { refusals, reason, errors } => {
                refused(&saved, refusals, reason, errors, out)
            }
        })?;
        Ok(lease::Narrow::outcome(&narrowed).into())
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate lease verify lease.json --live")]
pub(crate) struct Verify {
    /// The lease, as `lease issue --json` prints it
    file: PathBuf,
    /// Fail too if the lease has ended
    #[arg(long)]
    live: bool,
}

impl Verify {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let saved = Saved::read(&self.file)?;
        if saved.value["lease"]["signature"].is_string() {
            let reason = "this is a report on a lease, and only its `lease` member is signed";
            let help = "save that alone, as `jq .lease` does, and verify it";
            return Err(Error::invalid("request_invalid", reason).about(&saved.name).help(help));
        }
        let verify = lease::Verify { lease: saved.value.clone(), live: self.live };
        context.answer(&context.searcher()?, verify, |verified, out| match verified.status {
            _ if !verified.valid => saved.source().write_all(&verified.errors, out),
            Some(status) => writeln!(out, "the signature holds, and the lease is {status}"),
            None => writeln!(out, "the signature holds, but this journal does not have the lease"),
        })
    }
}
