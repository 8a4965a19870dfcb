//! The ports of a sandbox that are open to this machine.

use std::net::SocketAddr;

use ambitgate_journal::Event;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Evidence};
use crate::lease::LeaseId;
use crate::lease::activity::presence::{LeaseRecord, while_live};
use crate::{Engine, Result};

/// Records that connections to `address` will reach `port` in the sandbox of a live lease.
pub fn record_published(
    engine: &Engine,
    lease_id: LeaseId,
    address: SocketAddr,
    port: u16,
) -> Result<LeaseRecord> {
    let record = PublishedRecord { lease_id, address, port };
    while_live(engine, &Caller::Operator, lease_id, move |tx, _| Ok(tx.append(&record)?))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PublishedRecord {
    lease_id: LeaseId,
    address: SocketAddr,
    port: u16,
}

impl Event for PublishedRecord {
    const KIND: &'static str = "lease.published";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("lease", &self.lease_id.to_string());
    }
}

impl Evidence for PublishedRecord {
    fn summary(&self) -> String {
        let Self { lease_id, address, port } = self;
        format!("sandbox: lease {lease_id} published port {port} at {address}")
    }
}
