//! What a run is given of this machine, besides its lease: ports, memory and processes.

use std::num::NonZeroU32;
use std::str::FromStr;

use ambitgate_core::lease::MemorySize;
use serde::{Deserialize, Serialize};

/// A limit that is not set is the policy's, if that has one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub publish: Vec<PortMapping>,
    pub memory: Option<MemorySize>,
    /// Threads count too.
    pub max_processes: Option<NonZeroU32>,
}

/// `PORT`, or `HOST_PORT:PORT`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PortMapping {
    /// On this machine's loopback. With 0, a free one is picked.
    pub host_port: u16,
    pub port: u16,
}

impl FromStr for PortMapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host_port, port) = text.split_once(':').unwrap_or((text, text));
        match (host_port.parse(), port.parse()) {
            (Ok(host_port), Ok(port @ 1..)) => Ok(Self { host_port, port }),
            _ => Err(
                "write PORT or HOST_PORT:PORT, from 1 to 65535; the address is always 127.0.0.1",
            ),
        }
    }
}
