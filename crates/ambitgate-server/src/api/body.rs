//! Reading request bodies in bounded memory and time.

use std::sync::Arc;
use std::time::Duration;

use ambitgate::api::Role;
use ambitgate::{Error, Result};
use http_body_util::BodyExt as _;
use hyper::body::{Body as _, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::limits::{SMALL_BODY, body_bytes, transfer_time};
use crate::{Limits, wire};

pub(super) struct Bodies {
    /// A permit is a byte.
    shared: Arc<Semaphore>,
    /// Apart from the rest, so that a release can be activated whatever others are sending.
    admins: Arc<Semaphore>,
    wait_limit: Duration,
}

/// A whole body, which counts against the server's memory until it is dropped.
pub(super) struct Body {
    pub bytes: Vec<u8>,
    _charge: Option<OwnedSemaphorePermit>,
}

impl Bodies {
    pub fn new(limits: &Limits) -> Self {
        let pool = |bytes: usize| Arc::new(Semaphore::new(bytes.min(Semaphore::MAX_PERMITS)));
        let admins = pool(body_bytes(Role::Admin) as usize);
        Self { shared: pool(limits.body_memory), admins, wait_limit: limits.wait_limit }
    }

    pub async fn read(&self, mut incoming: Incoming, role: Role) -> Result<Body> {
        let (most, declared) = (body_bytes(role), incoming.size_hint().lower());
        if declared > most {
            return Err(too_large(role));
        }
        let pool = if role == Role::Admin { &self.admins } else { &self.shared };
        let mut bytes = Vec::with_capacity(SMALL_BODY.min(declared as usize));
        let mut charge: Option<OwnedSemaphorePermit> = None;
        let started = Instant::now();
        while !incoming.is_end_stream() {
            let due = started + self.wait_limit + transfer_time(bytes.len());
            let frame =
                timeout_at(due.min(Instant::now() + self.wait_limit), incoming.frame()).await;
            let Some(frame) = frame.map_err(|_| wire::too_slow())? else { break };
            let frame = frame.map_err(|error| Error::invalid("request_invalid", error))?;
            let Some(data) = frame.data_ref() else { continue };
            let size = bytes.len() + data.len();
            if size as u64 > most {
                return Err(too_large(role));
            }
            // Charged as it arrives, so that merely announcing a large body takes nothing.
            if size > SMALL_BODY {
                let more = pool.clone().try_acquire_many_owned(data.len() as u32);
                let more = more.map_err(|_| wire::overloaded("large requests"))?;
                match &mut charge {
                    Some(charge) => charge.merge(more),
                    None => charge = Some(more),
                }
            }
            bytes.extend_from_slice(data);
        }
        Ok(Body { bytes, _charge: charge })
    }
}

fn too_large(role: Role) -> Error {
    let most = body_bytes(role) >> 20;
    Error::invalid("request_too_large", format!("the {role} role may send at most {most} MiB"))
}
