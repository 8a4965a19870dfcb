//! Opens ports of a sandbox to this machine's loopback.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use ambitgate::lease::{LeaseId, record_published};
use ambitgate::{Engine, Error, Result};
use ambitgate_proxy::Published;
use ambitgate_sandbox::{PROXY_ADDRESS, Sandbox};

use crate::{PortMapping, failed};

/// Takes the port and records that. Returns it with a notice for the user.
pub fn open(
    engine: &Engine,
    lease_id: LeaseId,
    sandbox: &Sandbox,
    PortMapping { host_port, port }: PortMapping,
) -> Result<(Published, String)> {
    if port == PROXY_ADDRESS.port() {
        let reason =
            format!("port {port} is the proxy's, and would lend the lease to any program here");
        return Err(Error::invalid("port_reserved", reason));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, host_port)).map_err(|error| {
        Error::unavailable(
            "port_unavailable",
            format!("cannot publish on port {host_port}: {error}"),
        )
        .help(format!("name another with --publish HOST_PORT:{port}; 0 picks a free one"))
    })?;
    let address = listener.local_addr().map_err(failed)?;
    record_published(engine, lease_id, address, port)?;
    let loopback = sandbox.loopback();
    let published = Published { listener, connect: Arc::new(move || loopback.connect(port)) };
    Ok((published, format!("port {port} is published at {address}")))
}
