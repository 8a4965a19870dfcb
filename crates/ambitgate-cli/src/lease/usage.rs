//! `lease usage`: model calls and credentials.

use std::io::{self, Write};

use ambitgate::check::http::{CredentialUsage, LeaseUsage, ModelUsage};
use ambitgate_core::text::{Printable, counted};

pub(super) fn write(usage: &LeaseUsage, out: &mut dyn Write) -> io::Result<()> {
    usage.elsewhere.iter().try_for_each(|elsewhere| writeln!(out, "not counted: {elsewhere}"))?;
    for ModelUsage { model, calls, tokens, cost_usd } in &usage.models {
        let cost = cost_usd.map_or_else(|| "no price".into(), |cost| format!("${cost}"));
        let (calls, tokens) = (counted(calls, "call"), counted(tokens, "token"));
        writeln!(out, "model {}: {calls}, {tokens}, {cost}", Printable(model))?;
    }
    if usage.models.is_empty() {
        writeln!(out, "no metered model calls")?;
    }
    usage.credentials.iter().try_for_each(|CredentialUsage { name, hosts, requests }| {
        let requests = counted(requests, "request");
        writeln!(out, "credential {name}, for {}: {requests}", hosts.join(", "))
    })
}
