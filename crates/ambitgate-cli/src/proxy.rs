//! `proxy`.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use ambitgate::{Error, Result, files};
use ambitgate_core::text::{Printable, quote};
use ambitgate_proxy::{Interception, Limits, Proxy, Upstream};
use clap::Args;
use serde_json::json;

use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "\
Example:
  ambitgate proxy &
  export https_proxy=http://agent:$(ambitgate lease token \"$LEASE\")@127.0.0.1:3128")]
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
    /// Write the certificates that clients of a host with a credential or a rule must trust
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Serve {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Self { listen, upstream, direct, ca_file } = self;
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
        let policy = ambitgate::lease::policy(&engine)?;
        let interception = Interception::for_hosts(policy.inspected_hosts())?;
        if let Some(path) = ca_file {
            let bundle = interception.as_ref().map(Interception::bundle).ok_or_else(|| {
                Error::invalid(
                    "ca_not_needed",
                    "no host of the root policy has a credential or a rule",
                )
                .help("leave out --ca-file")
            })?;
            // Not a private file: a container's user must be able to read it.
            std::fs::write(&path, bundle).map_err(|error| {
                Error::invalid("file_unwritable", error).about(files::shown(&path))
            })?;
        }
        let stand_ins = policy.credentials.keys().map(|name| (name.as_str(), name.stand_in()));
        let stand_ins: BTreeMap<_, _> = stand_ins.collect();
        let through = upstream.as_ref().map(|upstream| upstream.target().to_string());
        let url = format!("http://{address}");
        let started =
            json!({"address": address, "url": url, "upstream": through, "stand_ins": stand_ins});
        context.print(&started, |out| {
            let through = through.as_ref().map(|upstream| format!(", through {upstream}"));
            writeln!(out, "listening on {address}{}", through.unwrap_or_default())
        })?;
        let proxy = Proxy::for_tokens(engine)
            .upstream(upstream)
            .interception(interception)
            .on_notice(|notice| eprintln!("ambitgate: {}", Printable(notice)))
            .limits(Limits::for_whole_process());
        proxy.serve(listener).map(|()| Exit::OK)
    }
}

/// A shell that was set up to use this proxy would otherwise make it its own upstream.
fn is_at(upstream: &Upstream, address: SocketAddr) -> bool {
    let target = upstream.target();
    target.port == Some(address.port())
        && (target.host.is_local() || target.host.address() == Some(address.ip()))
}
