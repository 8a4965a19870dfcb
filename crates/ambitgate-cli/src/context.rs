//! What every command is given: the way to an engine, and the way to its user.

use std::io::{self, Write};
use std::path::PathBuf;

use ambitgate::api::{Backend, Operation};
use ambitgate::release::ReleaseSettings;
use ambitgate::{Engine, Error, Home, Result};
use ambitgate_client::ClientSettings;
use clap::Args;
use serde::Serialize;

use crate::{Exit, output};

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
pub(crate) struct Global {
    /// Print exactly one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    /// The folder of ambitgate's keys, policy and journal [default: $AMBITGATE_HOME, else
    /// ambitgate in $XDG_STATE_HOME or ~/.local/state]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// Ask this server instead, with the token in $AMBITGATE_TOKEN [default: $AMBITGATE_URL]
    #[arg(long, global = true)]
    pub url: Option<String>,
    /// The journal, if not the home's: a postgres:// URL, or an archive to read [default: $AMBITGATE_STORE]
    #[arg(long, global = true, value_name = "URL")]
    pub store: Option<String>,
}

pub(crate) struct Context {
    pub global: Global,
}

impl Context {
    pub fn json(&self) -> bool {
        self.global.json
    }

    pub fn home(&self) -> Result<Home> {
        Home::locate(self.global.home.as_deref())
    }

    /// The engine of this machine's home, for commands that cannot work through a server.
    pub fn engine(&self) -> Result<Engine> {
        Engine::open_store(self.home()?, self.store().as_deref())
    }

    /// The server if one is named, else this machine's engine.
    pub fn backend(&self) -> Result<Backend> {
        self.backend_for(ReleaseSettings::default())
    }

    /// As [`Self::backend`]; an engine of this machine's enforces `release`.
    pub fn backend_for(&self, release: ReleaseSettings) -> Result<Backend> {
        self.remote()?.map_or_else(|| Ok(self.engine()?.with_release(release).into()), Ok)
    }

    /// As [`Self::backend`], for a command that only reads: nothing is created or written.
    pub fn reader(&self) -> Result<Backend> {
        let local = || Engine::open_read_only(self.home()?, self.store().as_deref());
        self.remote()?.map_or_else(|| local().map(Backend::from), Ok)
    }

    /// For a search: writable where it can be, to bring the index up to date, else read-only.
    pub fn searcher(&self) -> Result<Backend> {
        self.backend().or_else(|unwritable| {
            // That an archive cannot be written to says nothing of why it cannot be read.
            let is_read_only = unwritable.code == "store_invalid";
            self.reader().map_err(|unreadable| if is_read_only { unreadable } else { unwritable })
        })
    }

    /// The backend that is not in this process, if there is one.
    pub fn remote(&self) -> Result<Option<Backend>> {
        ambitgate_client::locate(self.global.url.as_deref(), ClientSettings::default())
    }

    /// Where the journal is, if it is not the home's own.
    pub fn store(&self) -> Option<String> {
        self.global.store.clone().or_else(|| ambitgate_client::variable("AMBITGATE_STORE"))
    }

    /// Runs an operation, prints its answer, and gives its outcome as the exit status.
    pub fn answer<O: Operation>(
        &self,
        backend: &Backend,
        operation: O,
        for_people: impl FnOnce(&O::Output, &mut dyn Write) -> io::Result<()>,
    ) -> Result<Exit> {
        let output = backend.call(operation)?;
        self.print(&output, |out| for_people(&output, out))?;
        Ok(O::outcome(&output).into())
    }

    /// Prints `value` with `--json`, and otherwise what `for_people` writes.
    pub fn print(
        &self,
        value: &impl Serialize,
        for_people: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let printed = match self.json() {
            true => output::print(|out| output::json_line(out, value)),
            false => output::print(for_people),
        };
        printed.map(drop)
    }

    /// As [`print`](Self::print), for a command that has succeeded.
    pub fn report(
        &self,
        value: &impl Serialize,
        for_people: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Exit> {
        self.print(value, for_people).map(|()| Exit::OK)
    }

    /// Reports the error that ended a command.
    pub fn fail(&self, error: &Error) -> Exit {
        output::error(error);
        if self.json() {
            output::error_json(error);
        }
        error.into()
    }
}
