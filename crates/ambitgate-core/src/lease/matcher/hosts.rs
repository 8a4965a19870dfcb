//! Hosts, ports, and the addresses that names resolve to.

use std::net::{IpAddr, Ipv4Addr};

use foldhash::{HashMap, HashSet};

use crate::lease::target::is_local;
use crate::lease::{
    Denial, Host, HostPattern, List, Manifest, Policy, Reason, Rule, Target, is_public,
};

/// A grant's hosts, with the root policy's limits on ports and addresses.
#[derive(Debug)]
pub struct Hosts {
    allowed: HostSet,
    denied: HostSet,
    ports: HashSet<u16>,
    provider_ports: HashMap<HostPattern, Vec<u16>>,
    vouched: HashMap<HostPattern, IpAddr>,
}

impl Hosts {
    pub fn new(manifest: &Manifest, policy: &Policy) -> Self {
        let mut provider_ports = HashMap::<_, Vec<_>>::default();
        for provider in &policy.providers {
            provider_ports.entry(provider.host().clone()).or_default().push(provider.port());
        }
        let vouched = policy.egress.resolve.iter();
        Self {
            allowed: HostSet::new(&manifest.allow.hosts),
            denied: HostSet::new(&manifest.deny.hosts),
            ports: policy.egress.ports.iter().copied().collect(),
            provider_ports,
            vouched: vouched.map(|(name, at)| (name.clone(), at.to_canonical())).collect(),
        }
    }

    pub fn check(&self, Target { host, port }: &Target) -> Result<(), Denial> {
        self.check_not_denied(host)?;
        if !self.allowed.allows(host.as_str(), host.address()) {
            let reason = Reason::HostNotGranted;
            return Err(match Rule::Host.accepts(host.as_str()) {
                true => Denial::lacking(reason, List::Hosts, host.as_str()),
                false => reason.into(),
            });
        }
        port.map_or(Ok(()), |port| self.check_port(host, port))
    }

    pub fn check_address(&self, host: &Host, address: IpAddr) -> Result<(), Denial> {
        self.check_not_denied(&address.into())?;
        match self.known_address(host) {
            Some(known) if known == address => Ok(()),
            Some(_) if host.as_str() == "localhost" && is_local(address) => Ok(()),
            Some(_) => Err(Reason::HostMismatch.into()),
            None if is_public(address) => Ok(()),
            None => {
                let entry = format!("{host}={address}");
                Err(Denial::lacking(Reason::AddressNotPublic, List::Resolve, entry))
            }
        }
    }

    pub fn known_address(&self, host: &Host) -> Option<IpAddr> {
        let vouched = || self.vouched.get(host.as_str()).copied();
        let local = || host.is_local().then_some(Ipv4Addr::LOCALHOST.into());
        host.address().or_else(vouched).or_else(local)
    }

    fn check_not_denied(&self, host: &Host) -> Result<(), Denial> {
        match self.denied.denying(host) {
            Some(entry) => Err(Denial::by(Reason::HostDenied, List::DenyHosts, entry)),
            None => Ok(()),
        }
    }

    fn check_port(&self, host: &Host, port: u16) -> Result<(), Denial> {
        let name = host.as_str();
        if self.provider_ports.get(name).is_some_and(|ports| ports.contains(&port)) {
            return Ok(());
        }
        // A model served on this machine must not open whatever else listens there.
        if host.is_local() && !self.vouched.contains_key(name) {
            let url = format!("http://{host}:{port}");
            return Err(Denial::lacking(Reason::PortNotAllowed, List::Providers, url));
        }
        if !self.ports.contains(&port) {
            return Err(Denial::lacking(Reason::PortNotAllowed, List::Ports, port.to_string()));
        }
        Ok(())
    }
}

/// Host entries, hashed by name and by wildcard suffix.
#[derive(Debug, Default)]
pub struct HostSet {
    any: bool,
    exact: HashSet<Box<str>>,
    /// `example.com` for `*.example.com`.
    suffixes: HashSet<Box<str>>,
}

impl HostSet {
    pub fn new(entries: &[HostPattern]) -> Self {
        let mut set = Self::default();
        for entry in entries {
            match entry.strip_prefix("*.") {
                Some(suffix) => drop(set.suffixes.insert(suffix.into())),
                None if entry.as_str() == "*" => set.any = true,
                None => drop(set.exact.insert(entry.as_str().into())),
            }
        }
        set
    }

    /// Whether these entries allow everything that `entry` would.
    pub fn contains(&self, entry: &HostPattern) -> bool {
        match entry.strip_prefix("*.") {
            Some(suffix) => self.any || self.suffixes.contains(suffix),
            None => self.allows(entry, entry.parse::<IpAddr>().ok()),
        }
    }

    /// As an allow list: a wildcard stands for one label, and `*` for what is public.
    fn allows(&self, host: &str, address: Option<IpAddr>) -> bool {
        let under_wildcard =
            || host.split_once('.').is_some_and(|(_, s)| self.suffixes.contains(s));
        self.exact.contains(host)
            || match address {
                Some(address) => self.any && is_public(address),
                None => self.any && host != "localhost" || under_wildcard(),
            }
    }

    /// As a deny list, the entry that matches: a wildcard stands for any number of labels.
    fn denying(&self, host: &Host) -> Option<String> {
        let name = host.as_str();
        if self.exact.contains(name) {
            return Some(name.into());
        }
        let mut suffixes = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
        match suffixes.find(|suffix| self.suffixes.contains(*suffix)) {
            Some(suffix) => Some(format!("*.{suffix}")),
            None => self.any.then(|| "*".into()),
        }
    }
}
