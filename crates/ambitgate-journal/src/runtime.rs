//! Waiting for asynchronous clients from synchronous code.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};

use crate::{Error, Result};

/// One thread that drives a remote store's sockets. Unlike Tokio's own `block_on`, waiting on it
/// and dropping it are allowed on any thread, even one that belongs to another runtime.
pub(crate) struct Runtime {
    handle: Handle,
    owned: Option<tokio::runtime::Runtime>,
}

impl Runtime {
    pub fn new() -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        let owned = builder.worker_threads(1).thread_name("journal-io").enable_all().build();
        let owned = owned.map_err(|error| Error::Unavailable(error.to_string()))?;
        Ok(Self { handle: owned.handle().clone(), owned: Some(owned) })
    }

    /// The future's output, or `None` if it takes longer than `limit`.
    pub fn wait<F: Future>(&self, limit: Duration, future: F) -> Option<F::Output> {
        let _entered = self.handle.enter();
        let deadline = Instant::now() + limit;
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut future = pin!(tokio::task::unconstrained(future));
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(output);
            }
            thread::park_timeout(deadline.checked_duration_since(Instant::now())?);
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(runtime) = self.owned.take() {
            runtime.shutdown_background();
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
