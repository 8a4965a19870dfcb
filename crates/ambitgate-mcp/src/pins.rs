//! Holding a call of a pinned tool to the definition that the root policy names.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use ambitgate::lease::{Action, Observed, Origin, Reason, RecordDenials};
use serde_json::{Value, json};

use super::client::Client;
use super::forward::Forwarder;
use super::guard::{Guard, Terms};
use super::message::{Code, Fault, Id, Message};

/// The client's next messages wait meanwhile, so that calls keep their order.
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);

static LISTINGS: AtomicU64 = AtomicU64::new(0);

/// Whether `entry` is pinned and is not what the server offers. If the client has not listed it
/// since the tools last changed, the gateway does.
pub(super) fn differs(
    lease: &Terms,
    entry: &str,
    call: &Message,
    (client, server): (&Client, &Forwarder),
) -> Result<bool, Fault> {
    let pin = lease.grant.policy().pins.get(entry).filter(|_| lease.grant.grants_tool(entry));
    let Some(pin) = pin else { return Ok(false) };
    let mut params = json!({});
    if call.version().is_some() {
        params["_meta"] = call.params()["_meta"].clone();
        params["_meta"].as_object_mut().and_then(|meta| meta.remove("progressToken"));
    }
    let deadline = Instant::now() + LISTING_TIMEOUT;
    while client.definitions.get(entry).is_none() {
        match list(params.clone(), deadline, client, server)?["nextCursor"].take() {
            Value::Null => break,
            cursor => params["cursor"] = cursor,
        }
    }
    Ok(client.definitions.get(entry).as_ref() != Some(pin))
}

/// Records the denial, and returns its words.
pub(super) fn deny(guard: &Guard, lease: &Terms, entry: &str) -> ambitgate::Result<String> {
    let denial = Reason::ToolChanged;
    let denials = vec![Observed { action: Action::tool(entry), denial: denial.into(), repeats: 0 }];
    let (lease_id, origin) = (lease.id, Origin::Gateway);
    let records = guard.backend.call(RecordDenials { lease_id, denials, unrecorded: 0, origin })?;
    let evidence = records.first().map(|record| format!(" (evidence {})", record.evidence.id));
    Ok(format!("denied `{entry}`: {}{}", denial.explanation(), evidence.unwrap_or_default()))
}

/// One page. It passes through the client's filter, which notes each definition.
fn list(
    params: Value,
    deadline: Instant,
    client: &Client,
    server: &Forwarder,
) -> Result<Value, Fault> {
    let id = Id::Text(format!("ambitgate-{}", LISTINGS.fetch_add(1, Ordering::Relaxed)));
    let request = Message::request(id.clone(), "tools/list", params);
    let answer = client.divert(&id, &request)?;
    let left = deadline.checked_duration_since(Instant::now());
    let answered = left.filter(|_| server.send(request).is_ok());
    let answered = answered.and_then(|left| answer.recv_timeout(left).ok());
    client.calls().abandon(&id);
    answered.unwrap_or_else(|| Err("it did not answer in time".into())).map_err(|why| {
        Fault::new(
            Code::Internal,
            format!("the tool is pinned, and the server did not list it: {why}"),
        )
    })
}
