//! What one client may cost the others.

use std::time::Duration;

use ambitgate::api::Role;
use ambitgate::context::limits::{MANIFEST_BYTES, REQUEST_BYTES};

#[derive(Debug, Clone)]
pub struct Limits {
    /// Open connections. At the limit, one that has shown no token makes way for a new one.
    pub connections: usize,
    /// Calls that run at once for each role. Approvers and auditors get an eighth of this.
    pub calls: usize,
    /// How long a call waits for its turn before it is refused.
    pub queue: Duration,
    /// The bytes that all large bodies may take together, and each role's large unread answers.
    pub body_memory: usize,
    /// The time for a request's head, and again for its body, which gets a second more for each MiB.
    pub wait_limit: Duration,
    /// How long a connection that has shown a token may stay unused.
    pub idle: Duration,
    /// How long calls under way get to finish at shutdown.
    pub drain: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 2048,
            calls: 128,
            queue: Duration::from_secs(1),
            body_memory: 256 << 20,
            wait_limit: Duration::from_secs(10),
            // Load balancers commonly reuse a connection for up to 60 s.
            idle: Duration::from_secs(75),
            drain: Duration::from_secs(20),
        }
    }
}

/// The largest head of a request, and the buffer of one connection.
pub(crate) const HEAD_BYTES: usize = 64 << 10;
/// A body up to this size takes nothing from [`Limits::body_memory`], so large ones cannot crowd
/// out the usual ones.
pub(crate) const SMALL_BODY: usize = 64 << 10;

/// The largest body that a role may send.
pub(crate) fn body_bytes(role: Role) -> u64 {
    match role {
        // A manifest and its freshness report, as JSON strings.
        Role::Admin => 2 * MANIFEST_BYTES,
        Role::Retriever => REQUEST_BYTES,
        Role::Holder | Role::Approver | Role::Auditor => 8 << 20,
    }
}

/// The extra time for moving `bytes`.
pub(crate) fn transfer_time(bytes: usize) -> Duration {
    Duration::from_secs_f64(bytes as f64 / f64::from(1 << 20))
}
