//! `connect`, and Unix sockets on kernels whose Landlock does not cover them.
//!
//! A socket in the workspace may lead to a program outside, and a read-only mount does not stop a
//! connection. So init connects for the caller, and only to sockets that were made inside.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socketpair};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::call::Address;
use super::caller::Tracee;
use super::locate::{absolute, locate_path};
use super::tcp::Redirect;
use super::{Mediator, Reply};
use crate::linux::paths::Found;
use crate::linux::sys;
use crate::linux::view::{Area, SUPERVISOR_SOCKET};

/// The size of `sockaddr_storage`.
const MAX_ADDRESS_LEN: u32 = 128;

impl Mediator<'_> {
    pub(super) fn connect(
        &self,
        caller: Tracee,
        socket: i32,
        at: Address,
        length: u32,
    ) -> Result<Reply> {
        if length > MAX_ADDRESS_LEN {
            return Err(Errno::INVAL);
        }
        let mut address = vec![0; length as usize];
        caller.read(at, &mut address)?;
        let redirect = Redirect::of(&address, &self.rules.grant);
        if redirect.is_none() && self.kernel_guards_sockets {
            return Ok(Reply::Pass);
        }
        let target =
            socket_path(&address).map(|path| self.inner_socket(caller, path)).transpose()?;
        let process = Pid::from_raw(caller.process_id()?.cast_signed()).ok_or(Errno::SRCH)?;
        let process = pidfd_open(process, PidfdFlags::empty())?;
        let socket = pidfd_getfd(process, socket, PidfdGetfdFlags::empty())?;

        let may_block = !fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
        if let Some(redirect) = redirect.filter(|_| Redirect::applies_to(&socket)) {
            let connect = move || redirect.connect(&socket, &address, may_block);
            return Ok(Reply::Wait(Box::new(|| connect().map(|()| Reply::Done))));
        }
        let connect = move || {
            match &target {
                Some(found) => rustix::net::connect(&socket, &SocketAddrUnix::new(found.link())?),
                None => sys::connect(socket.as_fd(), &address),
            }
            .map(|()| Reply::Done)
        };
        if may_block { Ok(Reply::Wait(Box::new(connect))) } else { connect() }
    }

    /// A datagram pair could still send to any path. This kind keeps messages apart too, and cannot.
    pub(super) fn socket_pair(
        &self,
        caller: Tracee,
        domain: i32,
        kind: i32,
        result: Address,
    ) -> Result<()> {
        if domain != libc::AF_UNIX {
            return Err(Errno::OPNOTSUPP);
        }
        let mut flags = SocketFlags::CLOEXEC;
        flags.set(SocketFlags::NONBLOCK, kind & libc::SOCK_NONBLOCK != 0);
        let (one, other) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        let give = |end: std::os::fd::OwnedFd| {
            self.listener.give(caller.call, end.as_fd(), kind & libc::SOCK_CLOEXEC != 0)
        };
        let numbers = [give(one)?.to_ne_bytes(), give(other)?.to_ne_bytes()];
        caller.write(result, numbers.as_flattened())
    }

    fn inner_socket(&self, caller: Tracee, path: &Path) -> Result<Found> {
        let located = locate_path(caller, &absolute(caller, libc::AT_FDCWD, path.into())?, true)?;
        let is_inner = self.rules.view.area(&located.path) == Area::Private
            || located.path == Path::new(SUPERVISOR_SOCKET);
        match located.found {
            None => Err(Errno::NOENT),
            Some(found) if is_inner && !located.detached => Ok(found),
            Some(_) => Err(Errno::ACCESS),
        }
    }
}

/// The path in a Unix address. An abstract name has none, and belongs to the network namespace.
fn socket_path(address: &[u8]) -> Option<&Path> {
    let name = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())?;
    let path = name.split(|byte| *byte == 0).next().filter(|path| !path.is_empty())?;
    Some(OsStr::from_bytes(path).as_ref())
}
