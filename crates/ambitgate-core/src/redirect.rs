//! How a sandbox hands the proxy a TCP connection that a program tried to make directly.
//!
//! The sandbox connects the program's own socket to [`ADDRESS`], sends a [`Request`] on it and
//! reads one [`Answer`]. A program that does the same by itself meets the same decision.

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use crate::lease::Target;

/// The sandbox's own address, in the range for benchmarks (RFC 2544), which no server is on.
pub const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
/// The addresses that follow [`OWN_ADDRESS`] within this prefix stand in for names.
pub const PREFIX_LEN: u8 = 16;
/// Where the proxy takes redirected connections.
pub const ADDRESS: SocketAddrV4 = SocketAddrV4::new(OWN_ADDRESS, 61081);

/// Whether `address` is the sandbox itself.
pub fn is_own(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback() || address.is_unspecified() || address == OWN_ADDRESS
}

/// Where a program wanted to connect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    pub target: Target,
    /// Whether the answer waits for the dial. Otherwise it follows the judgement of the name.
    pub waits: bool,
}

impl Request {
    /// Above any address, or `localhost`, with its port.
    pub const LEN: usize = 64;

    /// A flag and the target, padded with spaces. A longer target is refused when it is read.
    pub fn encode(&self) -> Vec<u8> {
        let (waits, target) = (u8::from(self.waits), self.target.to_string());
        format!("{waits}{target:width$}\n", width = Self::LEN - 2).into_bytes()
    }

    pub fn decode(bytes: &[u8; Self::LEN]) -> Option<Self> {
        let (waits, target) =
            str::from_utf8(bytes).ok()?.strip_suffix('\n')?.split_at_checked(1)?;
        Some(Self { target: target.trim_end().parse().ok()?, waits: waits == "1" })
    }
}

/// The proxy's one byte. The program's own traffic follows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Answer {
    Allowed,
    Denied,
    Failed,
}

impl From<u8> for Answer {
    fn from(byte: u8) -> Self {
        let known = [Self::Allowed, Self::Denied].into_iter().find(|it| *it as u8 == byte);
        known.unwrap_or(Self::Failed)
    }
}
