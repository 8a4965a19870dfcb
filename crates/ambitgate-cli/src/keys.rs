//! `keys`.

use ambitgate::Result;
use clap::Subcommand;
use serde_json::json;

use crate::{Context, Exit, journal};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Sign with new keys from now on. Old leases, receipts and checkpoints still verify
    #[command(after_help = "Example:\n  ambitgate keys rotate")]
    Rotate,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Self::Rotate = self;
        if context.remote()?.is_some() {
            return Err(journal::not_remote());
        }
        let engine = context.engine()?;
        let (key, lease_key) = (
            ambitgate::maintenance::rotate_log_key(&engine)?,
            ambitgate::lease::rotate_lease_key(&engine)?,
        );
        context.report(&json!({"key": key, "lease_key_fingerprint": lease_key}), |out| {
            writeln!(out, "the journal's key is now {key}\nthe lease key is now {lease_key}")
        })
    }
}
