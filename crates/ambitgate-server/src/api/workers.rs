//! Threads for the engine, whose calls block until they are durable.

use std::sync::Arc;
use std::time::Duration;

use ambitgate::api::Role;
use ambitgate::{Error, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Limits, wire};

/// Each has threads of its own, so a flood in one leaves the others working: an admin can always
/// revoke the token that is causing it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    Role(Role),
    /// Checking a token that is new to its connection.
    Stranger,
    Probe,
}

pub(crate) struct Workers {
    lanes: Vec<(Lane, Arc<Semaphore>)>,
    total: usize,
    queue: Duration,
}

impl Workers {
    pub fn new(limits: &Limits) -> Self {
        let (many, few) = (limits.calls, limits.calls.div_ceil(8));
        let widths = [
            (Lane::Role(Role::Retriever), many),
            (Lane::Role(Role::Holder), many),
            (Lane::Role(Role::Admin), many),
            (Lane::Role(Role::Approver), few),
            (Lane::Role(Role::Auditor), few),
            (Lane::Stranger, 16),
            (Lane::Probe, 4),
        ];
        Self {
            lanes: widths.map(|(lane, width)| (lane, Arc::new(Semaphore::new(width)))).into(),
            total: widths.iter().map(|(_, width)| width).sum(),
            queue: limits.queue,
        }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// Once started, `work` runs to its end and keeps its place, even if the client leaves.
    pub async fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let place = self.place(lane).await?;
        let running = tokio::task::spawn_blocking(move || {
            let _place = place;
            work()
        });
        running.await.map_err(|_| panicked())
    }

    /// A place among the lane's calls under way.
    pub async fn place(&self, lane: Lane) -> Result<OwnedSemaphorePermit> {
        let (_, places) = self.lanes.iter().find(|it| it.0 == lane).expect("every lane is listed");
        let place = tokio::time::timeout(self.queue, places.clone().acquire_owned()).await;
        place.ok().and_then(Result::ok).ok_or_else(|| wire::overloaded("calls under way"))
    }
}

pub(super) fn panicked() -> Error {
    Error::unavailable("internal_error", "the server failed while running the call")
}
