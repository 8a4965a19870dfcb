//! Safe wrappers for the system calls that need `unsafe`. There is none anywhere else.

mod process;
mod seccomp;
mod signals;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::AtomicU64;

pub use process::{
    close_all_but, execute, exit, fork, never_preempt, read_memory, unshare_namespaces,
    unshare_network, write_memory,
};
use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketType};
pub use seccomp::{Listener, Notification};
pub use signals::{
    Signals, child_signals, expect_interrupts, interrupt, interruptibly, is_own_thread,
    reset_signals, signal_everyone, without_terminal_stop,
};

/// Turns the C convention, -1 and `errno`, into a result.
fn checked(returned: impl Into<i64>) -> Result<i64> {
    match returned.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

/// Changes the flags of a mount and of every mount under it.
pub fn change_mounts(mount: BorrowedFd, set: MountAttrFlags, clear: MountAttrFlags) -> Result<()> {
    // `struct mount_attr`: the flags to set and to clear, the propagation and a user namespace.
    let attributes: [u64; 4] = [set.bits().into(), clear.bits().into(), 0, 0];
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let (mount, size) = (mount.as_raw_fd(), size_of_val(&attributes));
    // SAFETY: the kernel reads an empty string, and `size` bytes of `attributes`.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &attributes, size)
    })
    .map(drop)
}

/// A counter in `file`, the same one in every process that asks. It starts at 0.
pub fn shared_counter(file: BorrowedFd) -> Result<&'static AtomicU64> {
    const SIZE: usize = size_of::<AtomicU64>();
    rustix::fs::ftruncate(file, SIZE as u64)?;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new, aligned, never removed, and used through this type alone.
    unsafe { Ok(&*mmap(std::ptr::null_mut(), SIZE, access, MapFlags::SHARED, file, 0)?.cast()) }
}

/// The Landlock ABI of this kernel, or 0 if it has none.
pub fn landlock_abi() -> u32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag and a size of 0 the kernel reads no memory.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    u32::try_from(abi).unwrap_or(0)
}

/// Brings up the loopback interface of this network namespace.
pub fn raise_loopback() -> Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: `ifreq` is plain data, for which all zeroes is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: this request reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// Connects a socket to an address of any family, given as the bytes of its `sockaddr`.
pub fn connect(socket: BorrowedFd, address: &[u8]) -> Result<()> {
    let (socket, length) = (socket.as_raw_fd(), address.len());
    // SAFETY: the kernel copies `length` bytes, with no demand on their alignment.
    checked(unsafe { libc::syscall(libc::SYS_connect, socket, address.as_ptr(), length) }).map(drop)
}
