//! Where a server listens.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs as _};
use std::os::unix::fs::{FileTypeExt as _, PermissionsExt as _};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fs, io};

use ambitgate::{Error, Result, files};
use ambitgate_core::text::quote;
use derive_more::Display;
use tokio::net::{TcpListener, TcpSocket, UnixListener};

use super::Stream;

/// `HOST:PORT`, or `unix:PATH`.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum Address {
    Tcp(SocketAddr),
    #[display("unix:{}", _0.display())]
    Unix(PathBuf),
}

impl Address {
    /// Whether only this machine can reach it.
    pub(crate) fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Self::Unix(_) => true,
        }
    }
}

impl Default for Address {
    fn default() -> Self {
        Self::Tcp((Ipv4Addr::LOCALHOST, 7420).into())
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let tcp = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6).map(Self::Tcp);
        ambitgate_client::socket_path(text).map(Self::Unix).or_else(tcp).ok_or_else(|| {
            let reason = format!("{} is not HOST:PORT or unix:PATH", quote(text));
            Error::invalid("settings_invalid", reason)
        })
    }
}

pub(crate) enum Listener {
    Tcp(TcpListener),
    Unix(Socket),
}

impl Listener {
    pub fn bind(address: &Address) -> Result<Self> {
        let bound = match address {
            Address::Tcp(address) => bind_tcp(*address).map(Self::Tcp),
            Address::Unix(path) => Socket::bind(path).map(Self::Unix),
        };
        bound.map_err(|error| {
            let place = match address {
                Address::Tcp(address) => address.to_string(),
                Address::Unix(path) => files::shown(path),
            };
            Error::unavailable("listen_failed", format!("cannot listen on {place}: {error}"))
                .help("choose another address with --listen; port 0 takes any free one")
        })
    }

    pub fn url(&self, scheme: &str) -> io::Result<String> {
        Ok(match self {
            Self::Tcp(listener) => format!("{scheme}://{}", listener.local_addr()?),
            Self::Unix(socket) => Address::Unix(socket.path.clone()).to_string(),
        })
    }

    pub async fn accept(&self) -> io::Result<Box<dyn Stream>> {
        Ok(match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                // It fails only if the peer has gone, which the first read finds too.
                let _ = stream.set_nodelay(true);
                Box::new(stream)
            }
            Self::Unix(socket) => Box::new(socket.listener.accept().await?.0),
        })
    }
}

fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

/// Its file goes when it does.
pub(crate) struct Socket {
    pub listener: UnixListener,
    pub path: PathBuf,
}

impl Socket {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket());
        let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        // A server that was killed leaves its socket behind.
        if is_socket && UnixStream::connect(path).is_err_and(refused) {
            fs::remove_file(path)?;
        }
        let socket = Self { listener: UnixListener::bind(path)?, path: path.into() };
        // Like loopback, it is for other accounts, who need a token. Its folder can narrow that.
        fs::set_permissions(path, fs::Permissions::from_mode(0o666))?;
        Ok(socket)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
