//! Plain TCP: a connection to anywhere but the sandbox itself is led to the proxy.
//!
//! Nothing here is a check. The namespace has no route out, and the proxy decides what it is asked.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use ambitgate_core::lease::{Grant, Target};
use ambitgate_core::redirect::{self, Answer, Request};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, ipproto, recv, send, sockopt};

use crate::linux::sys;

/// A connection on loopback is settled at once, unless a server's queue is full.
const SETTLE_TIMEOUT: Duration = Duration::from_millis(200);

/// A `connect` that the proxy may have to serve.
pub struct Redirect {
    target: Target,
    /// Whether it is to loopback, where a server inside comes before this machine's.
    is_loopback: bool,
}

impl Redirect {
    /// `None` if `address`, a `sockaddr`, can only be the sandbox's own.
    pub fn of(address: &[u8], grant: &Grant) -> Option<Self> {
        let address = internet_address(address).filter(|address| address.port() != 0)?;
        let (host, port) = (address.ip().to_canonical(), Some(address.port()));
        if !redirect::is_own(host) {
            return Some(Self { target: Target { host: host.into(), port }, is_loopback: false });
        }
        // Clients of `localhost` go on from `::1` to this address, where the sandbox may listen.
        let name = "localhost".parse().ok().filter(|_| host == Ipv4Addr::LOCALHOST);
        let mut targets = [host.into()].into_iter().chain(name).map(|host| Target { host, port });
        let target = targets.find(|it| it.host.is_local() && grant.check_host(it).is_ok())?;
        Some(Self { target, is_loopback: true })
    }

    pub fn applies_to(socket: &OwnedFd) -> bool {
        let is_tcp = |protocol| protocol == ipproto::TCP || protocol == ipproto::MPTCP;
        let families = [AddressFamily::INET, AddressFamily::INET6];
        sockopt::socket_domain(socket).is_ok_and(|family| families.contains(&family))
            && sockopt::socket_protocol(socket).is_ok_and(|protocol| protocol.is_some_and(is_tcp))
    }

    /// Connects the caller's socket. It waits for the proxy.
    pub fn connect(self, socket: &OwnedFd, address: &[u8], may_block: bool) -> Result<()> {
        if self.is_loopback {
            match settled(socket, Some(SETTLE_TIMEOUT), || sys::connect(socket.as_fd(), address)) {
                Err(Errno::CONNREFUSED) => {}
                inside => return inside,
            }
        }
        let mut proxy = SocketAddr::from(redirect::ADDRESS);
        if sockopt::socket_domain(socket)? == AddressFamily::INET6 {
            // It fails if the socket is bound, and then the connection says whether that matters.
            let _ = sockopt::set_ipv6_v6only(socket, false);
            proxy.set_ip(redirect::OWN_ADDRESS.to_ipv6_mapped().into());
        }
        settled(socket, None, || rustix::net::connect(socket, &proxy))?;
        let request = Request { target: self.target, waits: may_block || self.is_loopback };
        let refusal = match ask(socket, &request) {
            Ok(Answer::Allowed) => return Ok(()),
            Ok(Answer::Denied) => Errno::ACCESS,
            Ok(Answer::Failed) | Err(_) => Errno::CONNREFUSED,
        };
        // As after any failed `connect`, the socket can be used for another.
        let _ = rustix::net::connect_unspec(socket);
        Err(refusal)
    }
}

/// Waits for the outcome even on a socket that does not block. A second `connect` collects it.
fn settled(
    socket: &OwnedFd,
    wait: Option<Duration>,
    connect: impl Fn() -> Result<()>,
) -> Result<()> {
    match connect() {
        Err(Errno::INPROGRESS) if is_ready(socket, PollFlags::OUT, wait)? => connect(),
        outcome => outcome,
    }
}

fn ask(socket: &OwnedFd, request: &Request) -> Result<Answer> {
    send(socket, &request.encode(), SendFlags::NOSIGNAL)?;
    is_ready(socket, PollFlags::IN, None)?;
    let mut answer = [Answer::Failed as u8];
    recv(socket, &mut answer, RecvFlags::DONTWAIT)?;
    Ok(answer[0].into())
}

fn is_ready(socket: &OwnedFd, events: PollFlags, wait: Option<Duration>) -> Result<bool> {
    let wait = wait.and_then(|wait| Timespec::try_from(wait).ok());
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(socket, events)], wait.as_ref()))? > 0)
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
fn internet_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let address = match u16::from_ne_bytes(*family).into() {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes(*port)))
}
