//! Surviving `fork`: the parent pauses its journals, and the child opens its own.

use std::cell::RefCell;
use std::sync::{RwLock, RwLockWriteGuard};
use std::{mem, process};

use ambitgate::api::Backend;
use ambitgate::{Error, Result};
use ambitgate_journal::ForkPause;
use parking_lot::Mutex;
use pyo3::prelude::*;

/// Read by each call to an engine and written by a fork, so that the child inherits no lock that
/// such a call held or waited for. Unlike parking_lot's, this lock keeps no list of threads.
static CALLS: RwLock<()> = RwLock::new(());

type Pause = (ForkPause, Option<RwLockWriteGuard<'static, ()>>);

thread_local! {
    static PAUSE: RefCell<Option<Pause>> = const { RefCell::new(None) };
}

#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    py.detach(|| {
        let calls = CALLS.write().ok();
        PAUSE.set(Some((ForkPause::begin(), calls)));
    });
}

/// For the parent and the child alike.
#[pyfunction]
pub fn after_fork() {
    PAUSE.set(None);
}

/// Call this detached. A fork does not wait for a server, whose client survives one by itself.
pub fn between_forks<T>(backend: &Backend, work: impl FnOnce() -> T) -> T {
    let _calls = matches!(backend, Backend::Embedded(_)).then(|| CALLS.read());
    work()
}

/// A finaliser can run between the hooks, and would wait for its own thread's pause.
fn is_forking() -> bool {
    PAUSE.try_with(|pause| pause.borrow().is_some()).unwrap_or(false)
}

/// A backend for each process that asks.
///
/// The lock is only ever held while attached, so no other thread has it at a fork.
#[derive(Default)]
pub struct PerProcess(Mutex<Option<Opened>>);

impl PerProcess {
    pub fn get(
        &self,
        py: Python<'_>,
        open: impl FnOnce() -> Result<Backend> + Send,
    ) -> Result<Backend> {
        if is_forking() {
            return Err(Error::unavailable("evidence_unavailable", "the process is forking"));
        }
        let pid = process::id();
        let own = |slot: &Option<Opened>| slot.as_ref().filter(|it| it.pid == pid)?.backend.clone();
        if let Some(backend) = own(&self.0.lock()) {
            return Ok(backend);
        }
        let backend = py.detach(|| {
            let _calls = CALLS.read();
            open()
        })?;
        let replaced = self.0.lock().replace(Opened { pid, backend: Some(backend.clone()) });
        drop(replaced);
        Ok(backend)
    }
}

struct Opened {
    pid: u32,
    backend: Option<Backend>,
}

impl Drop for Opened {
    fn drop(&mut self) {
        let backend = self.backend.take();
        if self.pid != process::id() || is_forking() {
            // Its threads and connections are the parent's.
            return mem::forget(backend);
        }
        // Closing waits for another thread's pause, which needs the interpreter in order to end.
        Python::try_attach(|py| py.detach(|| drop(backend)));
    }
}
