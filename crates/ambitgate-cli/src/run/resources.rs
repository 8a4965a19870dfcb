//! The flags that give a run ports, and limit its memory and processes.

use std::num::NonZeroU32;

use ambitgate_core::lease::MemorySize;
use ambitgate_run::{PortMapping, Resources};
use clap::Args;

#[derive(Args)]
pub(super) struct ResourceArgs {
    /// Open a port of the sandbox on this machine's 127.0.0.1. A HOST_PORT of 0 picks a free one
    #[arg(long, value_name = "[HOST_PORT:]PORT")]
    publish: Vec<PortMapping>,
    /// Limit the memory of all processes together, as in 4G [default: the policy's sandbox.memory]
    #[arg(long, value_name = "SIZE")]
    memory: Option<MemorySize>,
    /// Limit the number of processes and threads [default: the policy's sandbox.max_processes]
    #[arg(long, value_name = "COUNT")]
    max_processes: Option<NonZeroU32>,
}

impl ResourceArgs {
    pub fn resources(&self) -> Resources {
        let Self { memory, max_processes, .. } = *self;
        Resources { publish: self.publish.clone(), memory, max_processes }
    }
}
