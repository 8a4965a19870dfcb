//! What a server is given before it starts.

use std::sync::Arc;

use ambitgate::Period;
use ambitgate::maintenance::Retention;

use crate::{Address, Console, Limits, TlsFiles, Traces};

#[derive(Clone, Default)]
pub struct Settings {
    pub listen: Address,
    pub tls: Option<TlsFiles>,
    /// Allows an address beyond loopback without TLS, for use behind something that provides it.
    pub plaintext: bool,
    /// For a server of leases alone, or of several corpora with no default one.
    pub ready_without_release: bool,
    pub limits: Limits,
    pub traces: Option<Traces>,
    pub console: Arc<Console>,
    /// Archiving and pruning, and the pause between two runs.
    pub retention: Option<(Retention, Period)>,
}

impl Settings {
    pub(crate) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}
