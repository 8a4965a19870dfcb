//! The way out: a resolver and a dialler.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::time::Duration;

use ambitgate::check::Permit;
use tokio::net::TcpStream;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// An answer that is on its way.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send + 'a>>;

/// Everything that a proxy sends out goes through these two calls.
pub trait Network: Send + Sync {
    fn resolve<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>>;
    fn connect(&self, address: SocketAddr) -> Pending<'_, TcpStream>;
}

pub(super) struct System;

impl Network for System {
    fn resolve<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>> {
        Box::pin(async move {
            Ok(tokio::net::lookup_host((name, 0)).await?.map(|address| address.ip()).collect())
        })
    }

    fn connect(&self, address: SocketAddr) -> Pending<'_, TcpStream> {
        Box::pin(TcpStream::connect(address))
    }
}

/// Takes no address, so it can dial only what was decided and recorded.
pub(super) async fn dial(network: &dyn Network, permit: Permit) -> io::Result<TcpStream> {
    connect(network, permit.socket_address().ok_or(io::ErrorKind::InvalidInput)?).await
}

pub(super) async fn connect(network: &dyn Network, address: SocketAddr) -> io::Result<TcpStream> {
    let stream = tokio::time::timeout(CONNECT_TIMEOUT, network.connect(address)).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

pub(super) const CLIENTS_INHERIT_TUNING: bool = cfg!(target_os = "linux");

/// Sets what accepted connections inherit. It only affects speed, so a failure is ignored.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(super) fn tune(listener: &std::net::TcpListener) {
    #[cfg(target_os = "linux")]
    {
        use rustix::net::sockopt::{set_tcp_congestion, set_tcp_nodelay};
        let _ = set_tcp_nodelay(listener, true);
        // Loopback has no congestion, and the pacing of an algorithm such as BBR halves its speed.
        if listener.local_addr().is_ok_and(|address| {
            ambitgate_core::redirect::is_own(address.ip()) && !address.ip().is_unspecified()
        }) {
            let _ = set_tcp_congestion(listener, "reno");
        }
    }
}
