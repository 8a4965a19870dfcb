//! `profile`.

use std::path::Path;

use ambitgate::lease::{Allow, Deny, Manifest, ShowPolicy};
use ambitgate::{Error, Result};
use ambitgate_core::text::Printable;
use ambitgate_run::{Catalogue, Profiles, RUN_TOOL, add_entries};
use clap::Subcommand;

use super::summary;
use crate::{Context, Exit};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// List the built-in profiles and your own
    #[command(after_help = "Example:\n  ambitgate profile list")]
    List,
    /// Print what profiles ask for on this machine, as a manifest
    #[command(after_help = "\
Examples:
  ambitgate profile show claude python > agent.json
  ambitgate profile show --source claude")]
    Show {
        /// The profiles to combine
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// Print their files instead, with their variables, settings and arguments
        #[arg(long)]
        source: bool,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let catalogue = Catalogue::new(&context.home()?);
        match self {
            Self::List => {
                let listed = catalogue.list()?;
                let width = listed.iter().map(|it| it.name.len()).max().unwrap_or(0);
                context.print(&listed, |out| {
                    listed.iter().try_for_each(|it| {
                        let own = if it.file.is_some() { " (your own)" } else { "" };
                        writeln!(out, "{:width$}  {}{own}", it.name, Printable(&it.description))
                    })
                })?;
            }
            Self::Show { names, source: true } => {
                let texts = names.iter().map(|name| catalogue.text(name));
                let texts = texts.collect::<Result<Vec<_>>>()?;
                context.print(&texts, |out| write!(out, "{}", texts.join("\n")))?;
            }
            Self::Show { names, source: false } => {
                let profiles = Profiles::resolve(&catalogue, &names, Path::new("."))?;
                let mut manifest = empty_manifest(&names.join(", "))?.to_json();
                profiles.add_to(&mut manifest);
                // A holder may not read the policy.
                let policy = context.searcher()?.call(ShowPolicy {}).map(|shown| shown.policy);
                let tools = policy.iter().flat_map(|policy| profiles.credentials(policy)).collect();
                add_entries(&mut manifest, &Allow { tools, ..Allow::default() }, &Deny::default());
                context.print(&manifest, |out| writeln!(out, "{manifest:#}"))?;
                if let Ok(policy) = policy {
                    summary::tell_beyond_policy(&profiles.beyond(&policy));
                }
            }
        }
        Ok(Exit::OK)
    }
}

/// For a run whose manifest no person wrote.
pub(super) fn empty_manifest(name: &str) -> Result<Manifest> {
    let name = ambitgate_core::text::shorten(name, 100);
    let invalid = |error| Error::invalid("usage", error);
    let purpose = format!("Run {name}").parse().map_err(invalid)?;
    let mut manifest = Manifest::new(name.parse().map_err(invalid)?, purpose);
    manifest.allow.tools.extend(RUN_TOOL.parse());
    Ok(manifest)
}
