//! Work that no request should have to wait for.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use ambitgate::maintenance::{Archived, Pruning};
use ambitgate::{Error, Result};

use crate::api::Api;
use crate::net::Tls;

/// Threads that end when this is dropped. Nothing that they leave half done is lost.
pub(crate) struct Upkeep {
    api: Arc<Api>,
    alive: Vec<Sender<()>>,
}

impl Upkeep {
    pub fn start(api: Arc<Api>, tls: Option<Arc<Tls>>) -> io::Result<Self> {
        let mut upkeep = Self { api: api.clone(), alive: Vec::new() };
        let engine = api.engine.clone();
        upkeep.repeat("search index", 5, move || ambitgate::maintenance::update_index(&engine))?;
        let engine = api.engine.clone();
        upkeep.repeat("expiry", 1, move || {
            ambitgate::lease::expire_leases(&engine)?;
            ambitgate::approval::tidy_approvals(&engine).map(drop)
        })?;
        if let Some((mut retention, pause)) = api.settings.retention.clone() {
            let now = ambitgate::now();
            let seconds = pause.after(now).saturating_since(now).as_secs().max(1);
            upkeep.repeat("archive", seconds, move || retention.run().map(log_retention))?;
        }
        // Asking also loads and verifies a new release, mostly before a request needs it.
        let mut active = None;
        upkeep.repeat("release", 1, move || {
            let release = api.release()?.map(|status| status.release);
            if let Some(new) = release.as_ref().filter(|_| release != active) {
                let manifest_sha256 = new.manifest_sha256.to_string();
                tracing::info!(release_id = new.release_id, manifest_sha256, "release active");
            }
            active = release;
            Ok(())
        })?;
        if let Some(tls) = tls {
            upkeep.repeat("certificate", 1, move || tls.reload())?;
        }
        Ok(upkeep)
    }

    /// Logs when `work` starts to fail, and when it works again.
    fn repeat(
        &mut self,
        task: &'static str,
        seconds: u64,
        mut work: impl FnMut() -> Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let (alive, dropped) = mpsc::channel();
        self.alive.push(alive);
        let (api, mut before) = (self.api.clone(), Ok(()));
        let run = move || {
            loop {
                let now = work();
                match &now {
                    _ if now == before => {}
                    Ok(()) => tracing::info!(task, "recovered"),
                    Err(Error { code, reason, help, .. }) => {
                        tracing::warn!(task, code = &**code, reason, help, "failing");
                    }
                }
                api.metrics.set_failing(task, now.is_err());
                before = now;
                let pause = dropped.recv_timeout(Duration::from_secs(seconds));
                if pause != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        };
        thread::Builder::new().name(task.into()).spawn(run).map(drop)
    }
}

fn log_retention((archived, pruning): (Archived, Option<Pruning>)) {
    if archived.new_records > 0 {
        tracing::info!(new_records = archived.new_records, records = archived.records, "archived");
    }
    if let Some(Pruning { report, forgotten_leases }) = pruning
        && (report.id.is_some() || report.removed_records > 0)
    {
        let (records, blobs) = (report.removed_records, report.removed_blobs);
        tracing::info!(records, blobs, forgotten_leases, "pruned");
    }
}
