//! `mcp tools`.

use std::io::{self, Write};

use ambitgate::Result;
use ambitgate::lease::{AllowInPolicy, Entry, List};
use ambitgate_core::text::{Printable, quote, shorten};
use ambitgate_mcp::{Offer, Offered, survey};
use clap::Args;

use super::server::ServerArgs;
use crate::{Context, Exit};

/// List an MCP server's tools as entries for a manifest's `allow.tools`
#[derive(Args)]
#[command(after_help = "\
This starts or connects to the server, and calls none of its tools.

Example:\n  ambitgate mcp tools --name files -- mcp-server-filesystem .")]
pub(super) struct Tools {
    #[command(flatten)]
    server: ServerArgs,
    /// Also say what the server claims that each does
    #[arg(long)]
    describe: bool,
    /// Write each definition's digest into the root policy. A tool that then differs is denied
    #[arg(long)]
    pin: bool,
}

impl Tools {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (name, server, timeout) = self.server.into_parts(context)?;
        let offer = survey(server, &name, timeout)?;
        for tool in &offer.unusable {
            let _ = writeln!(io::stderr(), "left out {}: {}", quote(&tool.name), tool.reason);
        }
        if self.pin {
            let pin = |tool: &Offered| {
                Some(Entry { list: List::Pins, value: format!("{}={}", tool.entry, tool.sha256?) })
            };
            let entries: Vec<_> = offer.tools.iter().filter_map(pin).collect();
            let count = entries.len();
            context.backend()?.call(AllowInPolicy { entries, lift: Default::default() })?;
            let _ = writeln!(io::stderr(), "pinned {count} tools, for leases issued from here on");
        }
        context.report(&offer, |out| match self.describe {
            true => describe(&offer, out),
            false => {
                let entries: Vec<_> = offer.tools.iter().map(|tool| &tool.entry).collect();
                writeln!(out, "{:#}", serde_json::json!(entries))
            }
        })
    }
}

fn describe(offer: &Offer, out: &mut dyn Write) -> io::Result<()> {
    let width = offer.tools.iter().map(|tool| tool.entry.len()).max().unwrap_or(0);
    offer.tools.iter().try_for_each(|Offered { entry, description, read_only, .. }| {
        let summary = shorten(description.trim().lines().next().unwrap_or_default(), 70);
        let claim = if *read_only { "read-only" } else { "" };
        writeln!(out, "{:width$}  {claim:9}  {}", &**entry, Printable(&summary))
    })
}
