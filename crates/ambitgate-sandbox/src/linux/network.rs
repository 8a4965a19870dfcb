//! The sandbox's network: loopback, a local route for stand-in addresses, and the proxy's sockets.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use ambitgate_core::redirect;
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};

use super::{Channel, Step, kernel, sys};
use crate::Error;

/// Where the proxy listens inside. The port is above the ephemeral range, and no server's default.
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61080);
/// Where resolvers ask when nothing tells them otherwise.
pub const RESOLVER_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 53);
/// Only a server whose queue is full takes any time to answer on loopback.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The only ways out of the network namespace. The supervisor serves them.
#[derive(Debug)]
pub struct Sockets {
    pub proxy: TcpListener,
    pub redirected: TcpListener,
    pub resolver: UdpSocket,
}

impl Sockets {
    /// In the keeper: makes the network while init builds the root, and sends it to init.
    pub(super) fn make_for(init: &Channel) {
        let made = Self::bind().and_then(|sockets| {
            Ok((sockets, pidfd_open(getpid(), PidfdFlags::empty()).step("name the network")?))
        });
        let _ = match made {
            Ok((sockets, keeper)) => {
                let attached = [&[keeper.as_fd()], &sockets.descriptors()[..]].concat();
                init.send(&Ok::<(), Error>(()), &attached)
            }
            Err(error) => init.send(&Err::<(), _>(error), &[]),
        };
    }

    /// In init, while it has one thread: leaves the host's network for that one.
    pub(super) fn join(keeper: &Channel) -> Result<Self, Error> {
        let (made, attached) = keeper.receive::<Result<(), Error>>().step("create a network")?;
        made?;
        let mut attached = attached.into_iter();
        let mut next = || attached.next().ok_or("too many open files").step("take a socket");
        move_into_thread_name_spaces(next()?.as_fd(), ThreadNameSpaceType::NETWORK)
            .step("enter the sandbox's network")?;
        Self::take(next)
    }

    fn bind() -> Result<Self, Error> {
        sys::unshare_network().step("create a network").map_err(kernel::blame_namespaces)?;
        sys::raise_loopback().step("bring up loopback").map_err(kernel::blame_namespaces)?;
        add_own_address().step("add an address to loopback")?;
        Ok(Self {
            proxy: TcpListener::bind(PROXY_ADDRESS).step("listen for the proxy")?,
            redirected: TcpListener::bind(redirect::ADDRESS).step("listen for connections")?,
            resolver: UdpSocket::bind(RESOLVER_ADDRESS).step("listen for DNS queries")?,
        })
    }

    pub(super) fn descriptors(&self) -> [BorrowedFd<'_>; 3] {
        [self.proxy.as_fd(), self.redirected.as_fd(), self.resolver.as_fd()]
    }

    pub(super) fn take(mut next: impl FnMut() -> Result<OwnedFd, Error>) -> Result<Self, Error> {
        Ok(Self { proxy: next()?.into(), redirected: next()?.into(), resolver: next()?.into() })
    }
}

/// On loopback this makes the whole prefix local. Without such an address, `getaddrinfo` with
/// `AI_ADDRCONFIG` takes the machine to have no IPv4.
fn add_own_address() -> rustix::io::Result<()> {
    const LOOPBACK_INDEX: u32 = 1;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_CREATE | libc::NLM_F_ACK) as u16;
    // rtnetlink(7): `nlmsghdr`, `ifaddrmsg`, and one attribute.
    let message = [
        &32_u32.to_ne_bytes()[..],
        &libc::RTM_NEWADDR.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        &[libc::AF_INET as u8, redirect::PREFIX_LEN, 0, libc::RT_SCOPE_UNIVERSE],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &8_u16.to_ne_bytes(),
        &libc::IFA_LOCAL.to_ne_bytes(),
        &redirect::OWN_ADDRESS.octets(),
    ];
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::io::write(&socket, &message.concat())?;
    // The acknowledgement is a header and a negated error number.
    let mut answer = [0; 20];
    rustix::io::read(&socket, &mut answer)?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(Errno::from_raw_os_error(-error)),
    }
}

/// In init: sends a socket for each version of IP that the kernel has, in that order.
pub(super) fn send_sockets(to: &Channel) {
    let make = |family| socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None).ok();
    let made =
        Vec::from_iter([AddressFamily::INET, AddressFamily::INET6].into_iter().map_while(make));
    let _ = to.send(&(), &Vec::from_iter(made.iter().map(AsFd::as_fd)));
}

/// In the supervisor: connects one of those sockets. A server for `localhost` may be on either.
pub(super) fn connect_inside(from: &Channel, port: u16) -> io::Result<TcpStream> {
    let ((), sockets) = from.receive()?;
    let addresses: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    for (socket, address) in sockets.into_iter().zip(addresses) {
        set_socket_timeout(&socket, Timeout::Send, Some(CONNECT_TIMEOUT))?;
        if rustix::net::connect(&socket, &SocketAddr::new(address, port)).is_ok() {
            return Ok(socket.into());
        }
    }
    Err(io::ErrorKind::ConnectionRefused.into())
}
