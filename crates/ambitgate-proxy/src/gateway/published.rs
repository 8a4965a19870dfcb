//! Carries connections from this machine's loopback to a server in the sandbox.

use std::io;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::admit::Server;
use crate::relay;
use crate::session::off_loop;

type Connect = Arc<dyn Fn() -> io::Result<std::net::TcpStream> + Send + Sync>;

/// A port of a sandbox's that is open to this machine.
pub struct Published {
    pub listener: std::net::TcpListener,
    /// Connects to the server inside. It may block.
    pub connect: Connect,
}

pub(super) async fn serve(server: Arc<Server>, listener: TcpListener, connect: Connect) {
    // Clients beyond the limit wait in the kernel's queue.
    let room = Arc::new(Semaphore::new(server.settings.limits.connections / 2));
    while let Ok(place) = room.clone().acquire_owned().await {
        let mut client = server.accept(&listener).await;
        let (server, connect) = (server.clone(), connect.clone());
        tokio::spawn(async move {
            if carry(&server, &mut client, connect).await.is_err() {
                let _ = client.set_zero_linger();
            }
            drop(place);
        });
    }
}

async fn carry(server: &Server, client: &mut TcpStream, connect: Connect) -> io::Result<()> {
    let inside = off_loop(move || connect()).await.map_err(io::Error::other)??;
    inside.set_nonblocking(true)?;
    inside.set_nodelay(true)?;
    relay::both_ways(&server.pipes, client, &mut TcpStream::from_std(inside)?).await
}
