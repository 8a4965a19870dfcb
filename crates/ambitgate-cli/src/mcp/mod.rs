//! `mcp`.

use ambitgate::Result;
use clap::Subcommand;

use crate::{Context, Exit};

#[derive(Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub fn run(self, _: &Context) -> Result<Exit> {
        match self {}
    }
}
