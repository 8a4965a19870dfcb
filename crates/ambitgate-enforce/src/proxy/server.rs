//! The proxy's thread: one event loop that accepts clients and tells their protocols apart.

use std::sync::Arc;
use std::time::Duration;

use ambitgate::Result;
use tokio::io::AsyncReadExt as _;
use tokio::net::{TcpListener, TcpStream};

use super::head::{self, Opening};
use super::lobby::Lobby;
use super::recorder::Recorder;
use super::relay::Pipes;
use super::session::Sessions;
use super::{Proxy, failed, forward, network, socks, tunnel};

/// How long to leave the queue alone when the process has no file descriptor to spare.
const OUT_OF_FILES_PAUSE: Duration = Duration::from_millis(20);
/// Room for nearly every first request.
const FIRST_READ: usize = 1024;

/// What all connections share.
pub(super) struct Server {
    pub settings: Proxy,
    pub lobby: Lobby,
    pub sessions: Sessions,
    pub recorder: Recorder,
    pub pipes: Pipes,
}

pub(super) fn run(
    settings: Proxy,
    listener: std::net::TcpListener,
    stopped: impl Future,
) -> Result<()> {
    let server = Arc::new(Server {
        lobby: Lobby::new(settings.limits),
        sessions: Sessions::default(),
        recorder: Recorder::new(settings.engine.clone()),
        pipes: Pipes::default(),
        settings,
    });
    listener.set_nonblocking(true).map_err(failed)?;
    network::tune(&listener);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(failed)?;
    let served = runtime.block_on(async {
        let listener = TcpListener::from_std(listener).map_err(failed)?;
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

pub(super) async fn signalled() {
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
        match listener.accept().await {
            Ok((client, _)) => drop(tokio::spawn(greet(server.clone(), client))),
            Err(_) => {
                server.lobby.push_out_oldest();
                tokio::time::sleep(OUT_OF_FILES_PAUSE).await;
            }
        }
    }
}

async fn greet(server: Arc<Server>, mut client: TcpStream) {
    if !network::CLIENTS_INHERIT_TUNING {
        let _ = client.set_nodelay(true);
    }
    let mut received = Vec::with_capacity(FIRST_READ);
    let opening = server.lobby.wait(async {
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
                Ok(opened) => {
                    return tunnel::serve(opened, client, head::ESTABLISHED, received).await;
                }
                Err(refusal) => refusal,
            }
        }
        Err(refusal) => server.note_malformed(refusal).await,
    };
    server.lobby.dismiss(client, &refusal.to_http()).await;
}
