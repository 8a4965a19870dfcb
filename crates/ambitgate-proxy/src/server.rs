//! The proxy's thread: one event loop that accepts clients and tells their protocols apart.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use ambitgate::Result;
use tokio::io::AsyncReadExt as _;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use super::admit::Server;
use super::gateway::Gateway;
use super::head::{self, Opening};
use super::refusal::failed;
use super::settings::Proxy;
use super::{forward, network, socks, tunnel};

/// Room for nearly every first request.
const FIRST_READ: usize = 1024;

impl Proxy {
    /// Serves on a new thread. Nothing is read or set up until the first client comes.
    pub fn start(self, listener: std::net::TcpListener) -> Result<Running> {
        self.on_standby(listener, None).start()
    }

    /// For a caller that starts it only when a client comes. It serves a sandbox's other sockets too.
    pub fn on_standby(self, listener: std::net::TcpListener, gateway: Option<Gateway>) -> Standby {
        gateway.iter().flat_map(Gateway::listeners).chain([&listener]).for_each(network::tune);
        Standby { proxy: self, listener, gateway }
    }

    /// Serves on this thread, until the process is interrupted or told to terminate.
    pub fn serve(self, listener: std::net::TcpListener) -> Result<()> {
        run(self.on_standby(listener, None), signalled())
    }
}

/// A proxy without a thread. Its clients wait in the kernel's queues.
pub struct Standby {
    proxy: Proxy,
    listener: std::net::TcpListener,
    gateway: Option<Gateway>,
}

impl Standby {
    /// One of these becomes readable when the first client comes.
    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let listeners = self.gateway.iter().flat_map(Gateway::listeners).chain([&self.listener]);
        listeners.map(AsFd::as_fd).chain(self.gateway.iter().map(|it| it.resolver.as_fd()))
    }

    /// Serves on a new thread.
    pub fn start(self) -> Result<Running> {
        let (stop, stopped) = oneshot::channel();
        let serve = move || run(self, stopped);
        let thread = thread::Builder::new().name("proxy".into()).spawn(serve).map_err(failed)?;
        Ok(Running { stop, thread })
    }
}

/// A proxy at work. Dropping it stops it too, without waiting.
pub struct Running {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl Running {
    /// Closes every connection, and returns once the last denial is recorded.
    pub fn stop(self) -> Result<()> {
        drop(self.stop);
        self.thread.join().unwrap_or_else(|_| Err(failed("its thread panicked")))
    }
}

fn run(Standby { proxy, listener, gateway }: Standby, stopped: impl Future) -> Result<()> {
    let server = Arc::new(Server::new(proxy));
    listener.set_nonblocking(true).map_err(failed)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(failed)?;
    let served = runtime.block_on(async {
        let listener = TcpListener::from_std(listener).map_err(failed)?;
        gateway.map_or(Ok(()), |gateway| gateway.spawn(&server)).map_err(failed)?;
        tokio::select! {
            _ = stopped => Ok(()),
            () = accept(&server, listener) => Ok(()),
            () = server.sessions.watch(&server.settings.engine) => Ok(()),
        }
    });
    // This closes every connection. A DNS query cannot be cancelled, so none is waited for.
    runtime.shutdown_background();
    server.recorder.finish();
    served.and(server.sessions.record_floods(&server.settings.engine))
}

async fn signalled() {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        if let Ok(mut terminated) = signal(SignalKind::terminate()) {
            return tokio::select! {
                _ = terminated.recv() => {}
                _ = tokio::signal::ctrl_c() => {}
            };
        }
    }
    let _ = tokio::signal::ctrl_c().await;
}

async fn accept(server: &Arc<Server>, listener: TcpListener) {
    loop {
        tokio::spawn(serve_client(server.clone(), server.accept(&listener).await));
    }
}

async fn serve_client(server: Arc<Server>, mut client: TcpStream) {
    if !network::CLIENTS_INHERIT_TUNING {
        let _ = client.set_nodelay(true);
    }
    let mut received = Vec::with_capacity(FIRST_READ);
    let opening = server.handshakes.wait(async {
        match client.read_buf(&mut received).await {
            Ok(0) | Err(_) => Ok(None),
            Ok(_) if received[0] == socks::VERSION => Ok(Some(Opening::Socks)),
            Ok(_) => head::read(&mut client, &mut received).await.map(Some),
        }
    });
    let refusal = match opening.await.flatten() {
        Ok(None) => return,
        Ok(Some(Opening::Socks)) => return socks::serve(&server, client, received).await,
        Ok(Some(Opening::Plain)) => return forward::serve(&server, client, received).await,
        Ok(Some(Opening::Connect { target, token })) => {
            match server.open_tunnel(&target, token).await {
                Ok(admitted) => {
                    return tunnel::serve(admitted, client, head::ESTABLISHED, received).await;
                }
                Err(refusal) => refusal,
            }
        }
        Err(refusal) => server.note_malformed(refusal).await,
    };
    server.handshakes.close_with(client, &refusal.to_http()).await;
}
