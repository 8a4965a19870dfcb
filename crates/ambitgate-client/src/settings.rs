//! A client's settings, and the environment variables that fill them.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use ambitgate::{Error, Result};

/// What a [`Client`](crate::Client) needs besides its server's URL.
#[derive(Clone, Default)]
pub struct ClientSettings {
    /// A role's token, or a lease's.
    pub token: Option<String>,
    /// PEM certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// For each step of a call: connecting, sending, waiting and reading. By default 30 s, and an
    /// hour to verify, replay or activate.
    pub timeout: Option<Duration>,
}

impl ClientSettings {
    /// Fills what was not given from `AMBITGATE_TOKEN`, `AMBITGATE_CA_FILE` and
    /// `AMBITGATE_TIMEOUT`, which is in seconds.
    pub fn or_environment(self) -> Result<Self> {
        let timeout =
            variable("AMBITGATE_TIMEOUT").filter(|_| self.timeout.is_none()).map(|seconds| {
                let seconds = seconds.trim().parse().ok().filter(|it| (0.001..1e9).contains(it));
                seconds
                    .map(Duration::from_secs_f64)
                    .ok_or_else(|| invalid("AMBITGATE_TIMEOUT is not a positive number of seconds"))
            });
        Ok(Self {
            token: self.token.or_else(|| variable("AMBITGATE_TOKEN")),
            ca_file: self.ca_file.or_else(|| variable("AMBITGATE_CA_FILE").map(Into::into)),
            timeout: self.timeout.or(timeout.transpose()?),
        })
    }
}

pub fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into())
}

pub(crate) fn invalid(reason: &str) -> Error {
    Error::invalid("settings_invalid", reason)
}
