//! `journal reindex` and `journal resume`.

use ambitgate::{Engine, Result};
use ambitgate_core::text::counted;
use serde_json::json;

use super::not_remote;
use crate::{Context, Exit};

pub(super) fn reindex(context: &Context) -> Result<Exit> {
    let records = ambitgate::maintenance::reindex(&engine(context)?)?;
    context.report(&json!({"records": records}), |out| {
        writeln!(out, "indexed {}", counted(records, "record"))
    })
}

pub(super) fn resume(context: &Context) -> Result<Exit> {
    let resumed = ambitgate::maintenance::resume(&engine(context)?)?;
    context.report(&resumed, |out| {
        let ended = counted(resumed.leases_ended, "lease");
        writeln!(out, "resumed, and ended {ended} (record {})", resumed.evidence.id)?;
        writeln!(out, "until {:.0}, decisions have that time and no lease is issued", resumed.until)
    })
}

fn engine(context: &Context) -> Result<Engine> {
    context.remote()?.map_or_else(|| context.engine(), |_| Err(not_remote()))
}
