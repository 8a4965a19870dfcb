//! Issues a lease, asks it about two hosts, and completes it.
//!
//!     cargo run --example lease -- examples/agent.json

use std::env;
use std::error::Error;

use ambitgate::api::Backend;
use ambitgate::check::Check;
use ambitgate::lease::{Action, Complete, Issue};
use ambitgate::{Engine, Home};

fn main() -> Result<(), Box<dyn Error>> {
    let manifest = env::args_os().nth(1).ok_or("give a manifest")?;
    let backend = Backend::from(Engine::open(Home::locate(None)?)?);
    let lease_id = backend.call(Issue::from_file(manifest.as_ref())?)?.into_lease()?.lease_id;

    for host in ["api.anthropic.com", "example.com"] {
        match backend.permit(Check::of(lease_id, Action::host(host)), |_| true)? {
            Ok(permit) => println!("allowed: {}", permit.action()),
            Err(decision) => println!("denied: {}: {}", decision.action, decision.reason),
        }
    }
    backend.call(Complete { lease_id })?;
    Ok(())
}
