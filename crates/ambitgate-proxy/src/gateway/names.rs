//! The stub resolver. A granted name gets an address that stands in for it inside the sandbox.
//!
//! The real lookup is made, and recorded, only when a program connects to that address.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use ambitgate::lease::{Action, Grant, Host, Target};
use ambitgate_core::redirect::{OWN_ADDRESS, PREFIX_LEN};
use parking_lot::Mutex;
use tokio::net::UdpSocket;

use super::dns::{Query, Reply};
use crate::admit::{Holder, Server};
use crate::refusal::Refusal;

/// The prefix, less its first address, the sandbox's own and the broadcast address.
const MAX_NAMES: usize = (1 << (32 - PREFIX_LEN)) - 3;
const MAX_DENIED_REMEMBERED: usize = 1024;
/// The question comes first, and is at most 259 bytes.
const MAX_QUERY_LEN: usize = 512;

pub(super) struct Names {
    own_name: String,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    addresses: HashMap<Host, Ipv4Addr>,
    /// In the order of their addresses.
    hosts: Vec<Host>,
    /// One lookup is several queries, and gets one record.
    denied: HashSet<Host>,
}

impl Names {
    pub fn new(own_name: String) -> Self {
        Self { own_name, table: Mutex::default() }
    }

    pub async fn serve(self: Arc<Self>, server: Arc<Server>, socket: UdpSocket) {
        let mut packet = [0; MAX_QUERY_LEN];
        loop {
            if let Ok((length, client)) = socket.recv_from(&mut packet).await
                && let Some(query) = Query::parse(&packet[..length])
            {
                let reply = match server.holder(None).await {
                    Ok(holder) => self.look_up(&holder, &query.labels).await,
                    Err(_) => Reply::Failure,
                };
                let _ = socket.send_to(&query.response(reply), client).await;
            }
        }
    }

    /// The name that `host` stands in for, or else `host`.
    pub fn behind(&self, host: Host) -> Host {
        let Some(IpAddr::V4(address)) = host.address() else { return host };
        let index = address.to_bits().wrapping_sub(stand_in(0).to_bits());
        self.table.lock().hosts.get(index as usize).cloned().unwrap_or(host)
    }

    async fn look_up(&self, holder: &Holder, labels: &[&[u8]]) -> Reply {
        let Some(host) = host_of(labels) else { return Reply::NoSuchName };
        // RFC 6761 keeps `.localhost` for loopback. The policy can say otherwise.
        let is_loopback = (host.as_str().ends_with(".localhost")
            || host.as_str().eq_ignore_ascii_case(&self.own_name))
            && holder.session.grant.known_address(&host).is_none();
        if is_loopback || host.is_local() {
            return Reply::Address(Ipv4Addr::LOCALHOST);
        }
        let target = Target { host, port: None };
        let Err(denial) = holder.session.grant.check_host(&target) else {
            return self.table.lock().address_of(target.host, &holder.session.grant);
        };
        if self.table.lock().denied.contains(&target.host) {
            return Reply::NoSuchName;
        }
        let Refusal::Denied(_) = holder.deny(Action::Host(target.clone()), denial).await else {
            return Reply::Failure;
        };
        let denied = &mut self.table.lock().denied;
        if denied.len() == MAX_DENIED_REMEMBERED {
            denied.clear();
        }
        denied.insert(target.host);
        Reply::NoSuchName
    }
}

impl Table {
    fn address_of(&mut self, host: Host, grant: &Grant) -> Reply {
        if let Some(address) = self.addresses.get(&host) {
            return Reply::Address(*address);
        }
        while self.hosts.len() < MAX_NAMES {
            let address = stand_in(self.hosts.len());
            let literal = Target { host: IpAddr::V4(address).into(), port: None };
            // An address that the lease grants stands for itself.
            if grant.check_host(&literal).is_ok() {
                self.hosts.push(literal.host);
                continue;
            }
            self.hosts.push(host.clone());
            self.addresses.insert(host, address);
            return Reply::Address(address);
        }
        Reply::Failure
    }
}

fn stand_in(index: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(OWN_ADDRESS.to_bits() + 1 + index as u32)
}

/// The host that a query is about. A reverse lookup is about none that a lease could grant.
fn host_of(labels: &[&[u8]]) -> Option<Host> {
    // `_service._tcp.HOST` asks about `HOST`.
    let is_service = |label: &&&[u8]| label.starts_with(b"_");
    let labels = Vec::from_iter(labels.iter().skip_while(is_service).copied());
    let host: Host = str::from_utf8(&labels.join(&b'.')).ok()?.parse().ok()?;
    (host.address().is_none() && !host.as_str().ends_with(".arpa")).then_some(host)
}
