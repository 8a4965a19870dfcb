//! What the proxy does for a sandbox alone: names, plain TCP, and published ports.

mod dns;
mod names;
mod published;
mod redirected;

use std::io;
use std::sync::Arc;

use tokio::net::{TcpListener, UdpSocket};

use self::names::Names;
pub use self::published::Published;
use crate::admit::Server;

/// A sandbox's sockets besides the proxy's port. Only that sandbox may reach the first two.
pub struct Gateway {
    /// Takes DNS queries, and sends none on.
    pub resolver: std::net::UdpSocket,
    /// Takes connections as [`ambitgate_core::redirect`] describes.
    pub redirected: std::net::TcpListener,
    /// The name of this machine, which in the sandbox is its own.
    pub own_name: String,
    pub published: Vec<Published>,
}

impl Gateway {
    pub(crate) fn listeners(&self) -> impl Iterator<Item = &std::net::TcpListener> {
        self.published.iter().map(|port| &port.listener).chain([&self.redirected])
    }

    /// Leaves tasks on the event loop, which end with it.
    pub(crate) fn spawn(self, server: &Arc<Server>) -> io::Result<()> {
        let names = Arc::new(Names::new(self.own_name));
        self.resolver.set_nonblocking(true)?;
        tokio::spawn(names.clone().serve(server.clone(), UdpSocket::from_std(self.resolver)?));
        for Published { listener, connect } in self.published {
            let (listener, server) = (adopt(listener)?, server.clone());
            tokio::spawn(published::serve(server, listener, connect));
        }
        let (listener, server) = (adopt(self.redirected)?, server.clone());
        tokio::spawn(async move {
            loop {
                let client = server.accept(&listener).await;
                tokio::spawn(redirected::serve(server.clone(), names.clone(), client));
            }
        });
        Ok(())
    }
}

fn adopt(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
