//! The host that a request names at run time, normalised once.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use schemars::json_schema;

use super::identity::{MAX_HOST_LEN, MAX_LABEL_LEN};

/// A host and perhaps a port: `example.com`, `BAD.test.:443`, `[::1]:80`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub host: Host,
    pub port: Option<u16>,
}

/// A host in its one spelling, so that equal hosts compare equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Host {
    /// A lower-case ASCII name with no final dot, or the address as Rust prints it.
    text: String,
    address: Option<IpAddr>,
}

/// The text was not a host. It is not quoted, since it may hold a password or a URL's path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected a host name or an address, with an optional port from 1 to 65535")]
pub struct InvalidTarget;

impl Host {
    /// The name, or the address without brackets.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The address, if the host is one and needs no resolving.
    pub fn address(&self) -> Option<IpAddr> {
        self.address
    }

    /// Whether the host is this machine whatever DNS says.
    pub fn is_local(&self) -> bool {
        self.address.map_or(self.text == "localhost", is_local)
    }

    fn from_name(name: &str) -> Result<Self, InvalidTarget> {
        let name = name.strip_suffix('.').unwrap_or(name);
        // DNS has names with `_`. An entry cannot spell one, but a wildcard can cover it.
        let is_label = |label: &str| {
            (1..=MAX_LABEL_LEN).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if name.len() > MAX_HOST_LEN || !name.split('.').all(is_label) {
            return Err(InvalidTarget);
        }
        Ok(Self { text: name.into(), address: None })
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        let address = address.to_canonical();
        Self { text: address.to_string(), address: Some(address) }
    }
}

impl FromStr for Host {
    type Err = InvalidTarget;

    fn from_str(text: &str) -> Result<Self, InvalidTarget> {
        // The parser would decode `%`, which no resolver does. A character is at most four bytes.
        if text.len() > 4 * MAX_HOST_LEN || text.contains('%') {
            return Err(InvalidTarget);
        }
        match url::Host::parse(text) {
            Ok(url::Host::Domain(name)) => Self::from_name(&name),
            Ok(url::Host::Ipv4(address)) => Ok(IpAddr::from(address).into()),
            Ok(url::Host::Ipv6(address)) => Ok(IpAddr::from(address).into()),
            Err(_) => text.parse::<IpAddr>().map(Self::from).map_err(|_| InvalidTarget),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address {
            Some(IpAddr::V6(_)) => write!(f, "[{}]", self.text),
            _ => f.write_str(&self.text),
        }
    }
}

impl FromStr for Target {
    type Err = InvalidTarget;

    fn from_str(text: &str) -> Result<Self, InvalidTarget> {
        let has_port = |(host, _): &(&str, &str)| host.ends_with(']') || !host.contains(':');
        let Some((host, port)) = text.rsplit_once(':').filter(has_port) else {
            return Ok(Self { host: text.parse()?, port: None });
        };
        let number = port.parse().ok().filter(|&number| number != 0 && !port.starts_with('+'));
        Ok(Self { host: host.parse()?, port: Some(number.ok_or(InvalidTarget)?) })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

crate::serde_as_text!(Target);
crate::json_schema_by!(
    Target,
    |_| json_schema!({"type": "string", "description": "A host, with an optional `:port`."})
);

/// Connecting to the unspecified address reaches this machine too.
pub(super) fn is_local(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback() || address.is_unspecified()
}

/// Whether an address is on the public internet: not loopback, private, link-local, shared,
/// multicast, or reserved for another special purpose.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        [0, ..] // this network
            | [100, 64..=127, ..] // shared address space, RFC 6598
            | [192, 0, 0, _] // protocol assignments, RFC 6890
            | [192, 88, 99, _] // 6to4 relays, RFC 7526
            | [198, 18..=19, ..] // benchmarking, RFC 2544
            | [224..=255, ..] // multicast, reserved, broadcast
    );
    !(special
        || address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 (RFC 6052) stands for the IPv4 address in its last four bytes.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4(Ipv4Addr::from(address.to_bits() as u32)),
        // Protocol assignments with Teredo, documentation twice, and 6to4.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] | [0x2002, ..] => false,
        [first, ..] => (0x2000..=0x3fff).contains(&first),
    }
}
