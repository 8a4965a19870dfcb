//! `proxy`.

use std::net::{SocketAddr, TcpListener};

use ambitgate::{Error, Result};
use ambitgate_core::text::quote;
use ambitgate_proxy::{Limits, Proxy, Upstream};
use clap::{Args, Subcommand};
use serde_json::json;

use crate::{Context, Exit};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Serve HTTP CONNECT, plain HTTP and SOCKS5, holding each client to its token's lease
    #[command(after_help = "\
Example:
  ambitgate proxy &
  export https_proxy=http://agent:$(ambitgate lease token \"$LEASE\")@127.0.0.1:3128")]
    Proxy(Serve),
}

#[derive(Args)]
pub(crate) struct Serve {
    /// Where to listen. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:3128")]
    listen: String,
    /// Send allowed traffic on through this HTTP proxy [default: $https_proxy]
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Connect directly, whatever $https_proxy says
    #[arg(long, conflicts_with = "upstream")]
    direct: bool,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Self::Proxy(Serve { listen, upstream, direct }) = self;
        let upstream = match upstream {
            Some(url) => Some(Upstream::named(&url)?),
            None if direct => None,
            None => Upstream::from_environment()?,
        };
        let engine = context.engine()?;
        let cannot_listen = |error| {
            Error::invalid("listen_failed", error)
                .about(format_args!("cannot listen on {}", quote(&listen)))
                .help("give --listen a free ADDRESS:PORT, such as 127.0.0.1:3129")
        };
        let listener = TcpListener::bind(&listen).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        if upstream.as_ref().is_some_and(|upstream| is_at(upstream, address)) {
            return Err(Error::invalid("upstream_invalid", "the upstream proxy is this proxy")
                .help("add --direct, or name the real one with --upstream"));
        }
        let through = upstream.as_ref().map(|upstream| upstream.target().to_string());
        let url = format!("http://{address}");
        context.print(&json!({"address": address, "url": url, "upstream": through}), |out| {
            let through = through.as_ref().map(|upstream| format!(", through {upstream}"));
            writeln!(out, "listening on {address}{}", through.unwrap_or_default())
        })?;
        let proxy =
            Proxy::for_tokens(engine).upstream(upstream).limits(Limits::for_whole_process());
        proxy.serve(listener).map(|()| Exit::OK)
    }
}

/// A shell that was set up to use this proxy would otherwise make it its own upstream.
fn is_at(upstream: &Upstream, address: SocketAddr) -> bool {
    let target = upstream.target();
    target.port == Some(address.port())
        && (target.host.is_local() || target.host.address() == Some(address.ip()))
}
