//! `console`.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::{env, io, thread};

use ambitgate::api::{Caller, Role};
use ambitgate::{Error, Result};
use ambitgate_server::{Address, Console, Server, Settings};
use clap::{Args, ValueEnum};
use rustix::{process::getpgrp, termios::tcgetpgrp};
use serde_json::json;

use crate::trust::ReleaseArgs;
use crate::{Context, Exit, output};

#[derive(Args)]
#[command(after_help = "\
A server has the same console at its own address, where people sign in with a token.

Examples:
  ambitgate console
  ambitgate console --role approver --port 7421")]
pub(crate) struct Open {
    /// What the link's holder may do
    #[arg(long, default_value = "admin")]
    role: Visitor,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    release: ReleaseArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Visitor {
    /// Decides approvals
    Approver,
    /// Reads everything and changes nothing
    Auditor,
    /// Does both, and revokes leases
    Admin,
}

impl Open {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if context.remote()?.is_some() {
            return Err(Error::invalid("usage", "a server has its own console").help(
                "open its address in a browser, or drop --url and AMBITGATE_URL for this machine's",
            ));
        }
        let engine = context.engine()?.with_release(self.release.settings());
        let console = Arc::new(Console::local(self.role.caller()));
        let settings = Settings {
            listen: Address::Tcp((Ipv4Addr::LOCALHOST, self.port.unwrap_or(0)).into()),
            ready_without_release: true,
            console: console.clone(),
            ..Settings::default()
        };
        let server = Server::start(engine, settings).map_err(|error| match &*error.code {
            "listen_failed" => error.help("choose another --port, or leave it out"),
            _ => error,
        })?;
        server.run(|url| announce(context, console, url.into()))?;
        Ok(Exit::OK)
    }
}

fn announce(context: &Context, console: Arc<Console>, url: String) -> Result<()> {
    let (link, minutes) = (console.link(&url)?, Console::LINK_LIFETIME.as_secs() / 60);
    // In the background, reading the terminal would stop the process.
    let renews = !context.json() && tcgetpgrp(io::stdin()).is_ok_and(|it| it == getpgrp());
    context.print(&json!({"url": url, "link": link}), |out| {
        writeln!(out, "Sign in with this link, which works once, for {minutes} minutes:")?;
        writeln!(out, "\n  {link}\n")?;
        let renewal = if renews { "Enter prints another. " } else { "" };
        writeln!(out, "{renewal}Ctrl-C stops the console and ends its sessions.")
    })?;
    if renews {
        thread::spawn(move || {
            io::stdin().lines().map_while(io::Result::ok).try_for_each(|_| {
                let link = console.link(&url)?;
                output::print(|out| writeln!(out, "  {link}")).map(drop)
            })
        });
    }
    Ok(())
}

impl Visitor {
    /// Records name it as `token:console (LOGIN)`.
    fn caller(self) -> Caller {
        let role = match self {
            Self::Approver => Role::Approver,
            Self::Auditor => Role::Auditor,
            Self::Admin => Role::Admin,
        };
        let name = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|it| env::var(it).ok());
        Caller::Token { id: "console".into(), name, role }
    }
}
