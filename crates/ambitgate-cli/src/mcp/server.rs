//! The arguments that name an MCP server.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ambitgate::{Error, Period, Result};
use ambitgate_mcp::{Endpoint, Server, ServerName, TokenSource};
use clap::Args;

use crate::context::Context;

/// With the journal in PostgreSQL, these would let the server write to it.
const DATABASE_LOGIN: &[&str] =
    &["PGPASSFILE", "PGPASSWORD", "PGSERVICE", "PGSERVICEFILE", "PGSSLKEY"];

#[derive(Args)]
pub(super) struct ServerArgs {
    /// What the lease calls the server: its tools are granted as SERVER/TOOL
    #[arg(long, value_name = "SERVER", required = true)]
    name: Option<ServerName>,
    /// The MCP server's streamable HTTP endpoint, in place of a command
    #[arg(id = "mcp_url", long = "url", value_name = "URL")]
    url: Option<String>,
    /// With --url: send this header
    #[arg(long, value_name = "NAME: VALUE", requires = "mcp_url", conflicts_with = "command")]
    header: Vec<String>,
    #[command(flatten)]
    bearer: Bearer,
    /// Give up on a request after this long without an answer or progress
    #[arg(long, value_name = "TIME", default_value = "5m")]
    timeout: Period,
    /// The command that starts the MCP server
    #[arg(last = true, required_unless_present = "mcp_url")]
    command: Vec<OsString>,
}

#[derive(Args)]
#[group(id = "bearer", multiple = false, requires = "mcp_url", conflicts_with = "command")]
struct Bearer {
    /// With --url: send the bearer token that is in this environment variable
    #[arg(long, value_name = "VARIABLE")]
    bearer_env: Option<String>,
    /// With --url: send the token that is in this file, which is read again when it is refused
    #[arg(long, value_name = "FILE")]
    bearer_file: Option<PathBuf>,
    /// With --url: send the token that this shell line prints, which is run again when it is refused
    #[arg(long, value_name = "LINE")]
    bearer_command: Option<String>,
}

impl ServerArgs {
    pub fn into_parts(self, context: &Context) -> Result<(ServerName, Server, Duration)> {
        let now = ambitgate::now();
        let timeout = self.timeout.after(now).saturating_since(now);
        let server = match (&self.url, self.command.is_empty()) {
            (None, _) => {
                let withheld = if context.store().is_some() { DATABASE_LOGIN } else { &[] };
                Server::Command { line: self.command, withheld }
            }
            (Some(url), true) => Server::Http(self.endpoint(url)?),
            (Some(_), false) => {
                return Err(usage("--url and the command both name the MCP server")
                    .help("an ambitgate server is named by --ambitgate-url or AMBITGATE_URL"));
            }
        };
        Ok((self.name.ok_or_else(|| usage("--name is missing"))?, server, timeout))
    }

    fn endpoint(&self, url: &str) -> Result<Endpoint> {
        let mut endpoint = Endpoint::new(url)?;
        for header in &self.header {
            let parts = header.split_once(':');
            let (name, value) = parts.ok_or_else(|| usage("a header is written `NAME: VALUE`"))?;
            endpoint = endpoint.header(name, value)?;
        }
        let variable = self.bearer.bearer_env.clone().map(TokenSource::Variable);
        let file = self.bearer.bearer_file.clone().map(TokenSource::File);
        match variable.or(file).or(self.bearer.bearer_command.clone().map(TokenSource::Command)) {
            Some(source) => endpoint.bearer(source),
            None => Ok(endpoint),
        }
    }
}

fn usage(reason: &str) -> Error {
    Error::invalid("usage", reason)
}
