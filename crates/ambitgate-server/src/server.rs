//! Starting and stopping a server.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ambitgate::{Engine, Error, Result};
use tokio::runtime::{Builder, Runtime};

use crate::api::Api;
use crate::net::{Connections, Listener, Tls};
use crate::upkeep::Upkeep;
use crate::{Address, Settings, Traces};

/// A running server, on threads of its own. Dropping it shuts it down gracefully.
pub struct Server {
    url: String,
    api: Arc<Api>,
    connections: Arc<Connections>,
    runtime: Option<Runtime>,
    _upkeep: Upkeep,
}

impl Server {
    /// Returns once the address accepts connections.
    pub fn start(engine: Engine, settings: Settings) -> Result<Self> {
        let tls = settings.tls.clone().map(Tls::load).transpose()?.map(Arc::new);
        if tls.is_none() && !settings.plaintext && !settings.listen.is_local() {
            let reason =
                format!("on {}, tokens would cross the network unencrypted", settings.listen);
            return Err(Error::invalid("settings_invalid", reason).help(
                "give --tls-cert and --tls-key, or --plaintext behind a proxy that provides TLS",
            ));
        }
        if tls.is_some() && matches!(settings.listen, Address::Unix(_)) {
            return Err(Error::invalid("settings_invalid", "a unix socket does not take TLS"));
        }
        let connections = Arc::new(Connections::new(settings.limits.connections));
        let api = Arc::new(Api::new(engine, settings, connections.clone()));
        let runtime = Builder::new_multi_thread()
            .thread_name("server")
            .max_blocking_threads(api.workers.total())
            .enable_all()
            .build()
            .map_err(cannot_start)?;
        let listener = {
            let _entered = runtime.enter();
            Listener::bind(&api.settings.listen)?
        };
        let url = listener.url(api.settings.scheme()).map_err(cannot_start)?;
        tracing::info!(url, version = env!("CARGO_PKG_VERSION"), "listening");
        let upkeep = Upkeep::start(api.clone(), tls.clone()).map_err(cannot_start)?;
        runtime.spawn(connections.clone().accept(listener, tls, api.clone()));
        Ok(Self { url, api, connections, runtime: Some(runtime), _upkeep: upkeep })
    }

    /// What to give a [`Client`](crate::Client). It has the real port if 0 was asked for.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Serves until SIGINT or SIGTERM. `announce` is called once these no longer kill the process.
    pub fn run(self, announce: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let Some(runtime) = &self.runtime else { return Ok(()) };
        runtime.block_on(async {
            let signal = stop_signal().map_err(cannot_start)?;
            announce(&self.url)?;
            signal.await;
            Ok(())
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let Some(runtime) = self.runtime.take() else { return };
        tracing::info!("stopping");
        let unfinished = self.connections.drain(self.api.settings.limits.drain);
        runtime.shutdown_timeout(Duration::from_secs(1));
        self.api.settings.traces.iter().for_each(Traces::flush);
        tracing::info!(unfinished, "stopped");
    }
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Caught, a file size limit fails the write, like a full disk, and does not end the process.
    let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

fn cannot_start(error: io::Error) -> Error {
    Error::unavailable("serve_failed", error).about("the server cannot start")
}
