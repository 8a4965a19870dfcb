//! `init` and `policy`.

use ambitgate::lease::{AllowInPolicy, Entry, Init, List, ShowPolicy};
use ambitgate::{Result, files};
use ambitgate_core::text::quote;
use clap::{Args, Subcommand};

use crate::{Context, Exit};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Print the root policy, with every default filled in
    #[command(after_help = "Example:\n  ambitgate policy show")]
    Show,
    /// Add entries to the root policy, for leases issued from now on. Each flag repeats
    #[command(after_help = "\
Examples:
  ambitgate policy allow --host docs.example.com --host api.example.com --tool files/read_text_file
  ambitgate policy allow --lift curl --command curl")]
    Allow(Box<Additions>),
}

#[derive(Args)]
#[group(required = true)]
pub(crate) struct Additions {
    /// A host, or `*.DOMAIN` for one more label
    #[arg(long)]
    host: Vec<String>,
    /// A program's file name
    #[arg(long)]
    command: Vec<String>,
    /// A tool; an MCP server's is `server/tool`
    #[arg(long)]
    tool: Vec<String>,
    /// Paths in a workspace to read
    #[arg(long, value_name = "GLOB")]
    read: Vec<String>,
    /// Paths in a workspace to write
    #[arg(long, value_name = "GLOB")]
    write: Vec<String>,
    /// A URL's host, and its port on that host alone. A server on this machine needs this
    #[arg(long, value_name = "URL")]
    provider: Vec<String>,
    /// A port on every granted host but this machine
    #[arg(long)]
    port: Vec<String>,
    /// Vouch for an address that is not public
    #[arg(long, value_name = "NAME=ADDRESS")]
    resolve: Vec<String>,
    /// Let the proxy send a credential's secret to this host too
    #[arg(long, value_name = "NAME=HOST")]
    credential: Vec<String>,
    /// Programs in a workspace that may run
    #[arg(long, value_name = "GLOB")]
    executable: Vec<String>,
    /// A directory beyond the workspace that a confined program can read
    #[arg(long, value_name = "DIR")]
    read_only: Vec<String>,
    /// Protected files, such as git's hooks, that a lease may write all the same
    #[arg(long, value_name = "GLOB")]
    unprotect: Vec<String>,
    /// Take this command, host or path out of the policy's denies, spelled as it is there
    #[arg(long, value_name = "ENTRY")]
    lift: Vec<String>,
}

impl Additions {
    fn entries(self) -> Vec<Entry> {
        let lists = [
            (List::Hosts, self.host),
            (List::Commands, self.command),
            (List::Tools, self.tool),
            (List::ReadPaths, self.read),
            (List::WritePaths, self.write),
            (List::Providers, self.provider),
            (List::Ports, self.port),
            (List::Resolve, self.resolve),
            (List::Credentials, self.credential),
            (List::Executable, self.executable),
            (List::ReadOnly, self.read_only),
            (List::Unprotected, self.unprotect),
        ];
        let entries = |(list, values): (List, Vec<String>)| {
            values.into_iter().map(move |value| Entry { list, value })
        };
        lists.into_iter().flat_map(entries).collect()
    }
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Show => context.answer(&context.searcher()?, ShowPolicy {}, |shown, out| {
                match &shown.file {
                    Some(file) => writeln!(out, "# {}", files::shown(file))?,
                    None => writeln!(
                        out,
                        "# No policy.toml: the last recorded policy, or the default."
                    )?,
                }
                write!(out, "{}", shown.policy.to_toml())
            }),
            Self::Allow(additions) => {
                let (lift, entries) = (additions.lift.clone(), additions.entries());
                let allow = AllowInPolicy { entries: entries.clone(), lift: lift.clone() };
                context.answer(&context.backend()?, allow, |_, out| {
                    lift.iter()
                        .try_for_each(|it| writeln!(out, "lifted the deny of {}", quote(it)))?;
                    entries.iter().try_for_each(|entry| writeln!(out, "allowed {entry}"))?;
                    writeln!(out, "Leases that were issued before do not change.")
                })
            }
        }
    }
}

pub(super) fn init(context: &Context) -> Result<Exit> {
    context.answer(&context.backend()?, Init {}, |policy, out| {
        policy
            .file
            .iter()
            .try_for_each(|file| writeln!(out, "the root policy is {}", files::shown(file)))
    })
}
