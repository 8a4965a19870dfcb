//! Answers one connection from inside a sandbox, as the holder of that sandbox's lease.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering};

use ambitgate::api::Caller;
use ambitgate::lease::{GetStatus, LeaseId};
use ambitgate::{Engine, Error, Result};
use ambitgate_sandbox::{Cgroups, Channel, Sandbox};

use super::Opening;
use super::{Request, Update, supervise, unavailable};
use crate::environment::Environment;
use ambitgate_proxy::open_files;

/// Sandboxes that one process supervises for others. `fan_out` bounds leases, but not runs.
const MAX_NESTED: usize = 256;
/// Each takes about a dozen. The sandboxes inherit the limit, so it is raised no further.
const FILES_FOR_NESTED: usize = 32 * MAX_NESTED;

static NESTED: AtomicUsize = AtomicUsize::new(0);

/// Returns the repositories that a nested run made.
pub fn connection(
    engine: &Engine,
    lease_id: LeaseId,
    baseline: &Environment,
    client: &Channel,
    cgroups: &Cgroups,
) -> Vec<String> {
    let caller = Caller::Holder { lease_id: lease_id.to_string() };
    match client.receive() {
        Ok((Opening::Call { name, body }, _)) => {
            let answer = ambitgate::api::dispatch(engine, &caller, &name, body.as_bytes());
            let answer = answer.map(|(_, output)| String::from_utf8_lossy(&output).into_owned());
            let _ = client.send(&answer, &[]);
        }
        Ok((Opening::Run(request), streams)) => {
            let request = Request { baseline: Some(baseline.clone()), ..*request };
            let others = NESTED.fetch_add(1, Ordering::Relaxed);
            let ran = nested(engine, &caller, others, request, streams, client, cgroups);
            NESTED.fetch_sub(1, Ordering::Relaxed);
            match ran {
                Ok(repositories) => return repositories,
                Err(error) => drop(client.send(&Update::Finished(Err(error).into()), &[])),
            }
        }
        Err(error) => {
            let error = Error::invalid("request_invalid", error);
            let _ = client.send(&Err::<(), _>(error), &[]);
        }
    }
    Vec::new()
}

fn nested(
    engine: &Engine,
    caller: &Caller,
    others: usize,
    request: Request,
    streams: Vec<OwnedFd>,
    client: &Channel,
    cgroups: &Cgroups,
) -> Result<Vec<String>> {
    // This fails for any lease but the caller's own and its descendants.
    engine.call_as(caller, GetStatus { lease_id: request.lease_id })?;
    if request.state.is_some() {
        let reason =
            "a kept `~` may hold another agent's login, so --state is refused in a sandbox";
        return Err(Error::refused("state_refused", reason));
    }
    if !request.resources.publish.is_empty() {
        let reason = "an agent could pose as a server of this machine's, so --publish is refused in a sandbox";
        return Err(Error::refused("publish_refused", reason));
    }
    if others >= MAX_NESTED {
        return Err(Error::refused(
            "too_many_runs",
            format!("{MAX_NESTED} runs are already going on"),
        ));
    }
    open_files::raise_limit(FILES_FOR_NESTED);
    let sandbox = Sandbox::prepare().map_err(unavailable)?;
    Ok(supervise::run(engine, sandbox, request, streams, client, cgroups))
}
