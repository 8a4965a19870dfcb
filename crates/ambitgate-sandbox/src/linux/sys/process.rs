//! Starting processes, and reading their memory.

use std::ffi::{CStr, CString, c_char};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use rustix::io::{Errno, Result};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

use super::checked;

/// The loader calls this before `main`, so any program that links this crate can be its own keeper.
// SAFETY: the section holds pointers to C functions, which may ignore their arguments.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        if let Some(status) = crate::linux::spawn::run_if_keeper() {
            exit(status);
        }
    }
    before_main
};

/// Runs `child` in a copy of this process, which then exits with the status that it returns.
///
/// The copy has one thread. It may allocate, since the C library's `fork` resets the allocator's
/// locks, but it must not print or take any other lock that it did not make itself.
pub fn fork(child: impl FnOnce() -> u8) -> Result<Pid> {
    // SAFETY: the copy never returns into its parent's frames, and runs none of their destructors.
    let pid = checked(unsafe { libc::fork() })?;
    match Pid::from_raw(pid as i32) {
        Some(pid) => Ok(pid),
        None => exit(catch_unwind(AssertUnwindSafe(child)).unwrap_or(125)),
    }
}

/// Exits without running the handlers that a forked process shares with its parent.
pub fn exit(status: u8) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(status.into()) }
}

/// Closes every descriptor but `keep`. Only for the first lines of the keeper or of a [`fork`]ed child.
pub fn close_all_but(keep: &[BorrowedFd]) -> Result<()> {
    let mut kept: Vec<u32> = keep.iter().map(|fd| fd.as_raw_fd().cast_unsigned()).collect();
    kept.sort_unstable();
    let mut first = 0;
    for next in kept.into_iter().chain([u32::MAX]) {
        if first < next {
            // SAFETY: they have no owner, or one in frames that a forked child never enters.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) })?;
        }
        first = next.saturating_add(1);
    }
    Ok(())
}

/// Enters new namespaces, but for the network's. The next child is PID 1 of the new PID namespace.
pub fn unshare_namespaces() -> Result<()> {
    let flags =
        UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    // SAFETY: only unsharing the table of descriptors is unsafe, and that flag is not set.
    unsafe { rustix::thread::unshare_unsafe(flags) }
}

/// Enters a new network namespace.
pub fn unshare_network() -> Result<()> {
    // SAFETY: as above.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }
}

/// Replaces this process with `program`. It returns only the reason why it could not.
pub fn execute(program: &CStr, arguments: &[CString], environment: &[CString]) -> Errno {
    let pointers = |strings: &[CString]| -> Vec<*const c_char> {
        strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
    };
    let (arguments, environment) = (pointers(arguments), pointers(environment));
    // SAFETY: both arrays end with a null pointer, and the strings outlive the call.
    let failed =
        unsafe { libc::execve(program.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
    checked(failed).err().unwrap_or(Errno::IO)
}

/// Lets this thread wake without preempting another, unless the user chose a policy.
pub fn never_preempt() {
    let priority = libc::sched_param { sched_priority: 0 };
    // SAFETY: the kernel only reads `priority`.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &priority);
        }
    }
}

/// Copies from another thread's memory, and returns how many bytes were mapped there.
pub fn read_memory(thread: u32, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as _, iov_len: buffer.len() };
    // SAFETY: the kernel writes only within `buffer`, and checks the remote address itself.
    let read = unsafe { libc::process_vm_readv(thread as _, &local, 1, &remote, 1, 0) };
    checked(read as i64).map(|read| read as usize)
}

/// Copies into the memory of a thread of another process.
pub fn write_memory(thread: u32, address: u64, bytes: &[u8]) -> Result<()> {
    let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: address as _, iov_len: bytes.len() };
    // SAFETY: the kernel only reads `bytes`, and what it writes is not this process's memory.
    checked(unsafe { libc::process_vm_writev(thread as _, &local, 1, &remote, 1, 0) } as i64)
        .map(drop)
}
