//! What a run is given of this machine, besides its lease: ports, memory and processes.

use std::num::NonZeroU32;
use std::str::FromStr;

use ambitgate_core::lease::MemorySize;
use serde::{Deserialize, Serialize};

// No doc comment, which clap would take for the command's description.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Resources {
    /// Open a port of the sandbox on this machine's 127.0.0.1. A HOST_PORT of 0 picks a free one
    #[arg(long, value_name = "[HOST_PORT:]PORT")]
    pub publish: Vec<PortMapping>,
    /// Limit the memory of all processes together, as in 4G [default: the policy's sandbox.memory]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<MemorySize>,
    /// Limit the number of processes and threads [default: the policy's sandbox.max_processes]
    #[arg(long, value_name = "COUNT")]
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
