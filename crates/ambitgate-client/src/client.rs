//! The blocking HTTP client that the command line and Python use.

use std::io::Read as _;
use std::sync::{Arc, RwLock};
use std::time::Duration;
use std::{mem, process};

use ambitgate::api::{Backend, Operation as _, Transport};
use ambitgate::evidence::{Replay, Verify};
use ambitgate::release::Activate;
use ambitgate::{Error, Result};
use reqwest::blocking::Client as Pool;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};

use crate::endpoint::Endpoint;
use crate::settings::{ClientSettings, invalid};

/// Present exactly when the body is the operation's own output, and not an [`Error`].
pub const OUTCOME_HEADER: &str = "ambitgate-outcome";

const TIMEOUT: Duration = Duration::from_secs(30);
/// These take as long as the journal or the release is large.
const LONG_CALLS: [&str; 3] = [Verify::NAME, Replay::NAME, Activate::NAME];
const LONG_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_ANSWER_BYTES: u64 = 1 << 30;

/// Carries operations to a server. Clones share connections, and a forked child opens its own.
///
/// It follows no redirect and never repeats a call, since the first may have spent something.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    traceparent: Option<HeaderValue>,
}

struct Shared {
    endpoint: Endpoint,
    authorization: Option<HeaderValue>,
    timeout: Option<Duration>,
    /// Made by the first call, with the process that its thread and connections belong to.
    pool: RwLock<Option<(u32, Pool)>>,
}

impl Client {
    /// `url` is `http://HOST:PORT`, `https://HOST:PORT` or `unix:PATH`. Nothing is sent yet.
    pub fn new(url: &str, settings: ClientSettings) -> Result<Self> {
        let endpoint = Endpoint::new(url, settings.ca_file.as_deref())?;
        let authorization = settings.token.as_deref().map(bearer).transpose()?;
        let (timeout, pool) = (settings.timeout, RwLock::default());
        let shared = Shared { endpoint, authorization, timeout, pool };
        Ok(Self { shared: Arc::new(shared), traceparent: None })
    }

    /// The same client, whose calls continue this W3C trace.
    pub(crate) fn with_traceparent(&self, traceparent: &str) -> Self {
        Self { shared: self.shared.clone(), traceparent: traceparent.parse().ok() }
    }
}

impl Shared {
    /// It never waits for the lock: after a fork, the thread that held it is gone.
    fn pool(&self) -> Result<Pool> {
        if let Some(pool) = self.pool.try_read().ok().and_then(|held| own(&held).cloned()) {
            return Ok(pool);
        }
        let pool = self.endpoint.pool(self.timeout.unwrap_or(TIMEOUT))?;
        if let Some(mut held) = self.pool.try_write().ok().filter(|held| own(held).is_none()) {
            // Dropping the parent's pool would wait for a thread that this process lacks.
            mem::forget(held.replace((process::id(), pool.clone())));
        }
        Ok(pool)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Ok(held) = self.pool.get_mut()
            && own(held).is_none()
        {
            mem::forget(held.take());
        }
    }
}

fn own(held: &Option<(u32, Pool)>) -> Option<&Pool> {
    held.as_ref().filter(|(owner, _)| *owner == process::id()).map(|(_, pool)| pool)
}

impl Transport for Client {
    fn send(&self, name: &str, body: Vec<u8>) -> Result<Vec<u8>> {
        let Shared { endpoint, authorization, timeout, .. } = &*self.shared;
        let usual = if LONG_CALLS.contains(&name) { LONG_TIMEOUT } else { TIMEOUT };
        let mut request = (self.shared.pool()?.post(endpoint.route(name)))
            .timeout(timeout.unwrap_or(usual))
            .header(CONTENT_TYPE, "application/json");
        if let Some(value) = authorization {
            request = request.header(AUTHORIZATION, value);
        }
        if let Some(value) = &self.traceparent {
            request = request.header("traceparent", value);
        }

        let response = request.body(body).send().map_err(|error| endpoint.failure(&error))?;
        let (status, is_output) =
            (response.status(), response.headers().contains_key(OUTCOME_HEADER));
        let mut answer = Vec::new();
        let read = response.take(MAX_ANSWER_BYTES).read_to_end(&mut answer);
        read.map_err(|error| endpoint.failure(&error))?;
        if is_output {
            return Ok(answer);
        }
        Err(serde_json::from_slice(&answer).unwrap_or_else(|_| {
            let reason = format!("answered {status}, and not as ambitgate does");
            Error::unavailable("answer_invalid", reason)
                .about(endpoint)
                .help("check the server's URL, and any proxy in front of it")
        }))
    }
}

impl From<Client> for Backend {
    fn from(client: Client) -> Self {
        Self::Remote(Arc::new(client))
    }
}

fn bearer(token: &str) -> Result<HeaderValue> {
    // A token that was read from a file often brings its line's end, or a byte order mark.
    let token = token.trim_start_matches('\u{feff}').trim();
    let mut value = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| invalid("the token has a character that no token has"))?;
    value.set_sensitive(true);
    Ok(value)
}
