//! The kernel's side of trapping a call and answering it: seccomp_unotify(2).

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};

use super::checked;

/// Receives the calls that a filter traps.
#[derive(Debug)]
pub struct Listener(OwnedFd);

/// One trapped call. Its thread sleeps until it is answered.
#[derive(Debug, Clone, Copy)]
pub struct Notification {
    pub id: u64,
    pub thread: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

impl Listener {
    /// Binds this process and its descendants to `filter`, for good.
    pub fn install(filter: &[libc::sock_filter]) -> Result<Self> {
        let program =
            libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
        // Once a call is received only a fatal signal ends its wait, so none is performed twice.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
            | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
            | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the kernel only reads `program` and the instructions that it points to.
        let fd = checked(unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
        })?;
        // SAFETY: the call returned a new descriptor, which nothing else owns.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as i32) }))
    }

    /// Takes over a listener that another process installed.
    pub fn adopt(fd: OwnedFd) -> Self {
        const SAME_CPU: u64 = 1;
        // A call and its answer then take turns on one CPU. Kernels before 6.6 are only slower.
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SAME_CPU) };
        Self(fd)
    }

    pub fn receive(&self) -> Result<Notification> {
        // SAFETY: `seccomp_notif` is plain data, and the kernel demands that it be all zeroes.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request writes one `seccomp_notif`.
        checked(unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)
        })?;
        let (number, arguments) = (call.data.nr.into(), call.data.args);
        Ok(Notification { id: call.id, thread: call.pid, number, arguments })
    }

    /// Whether every process under the filter has ended.
    pub fn is_deserted(&self) -> bool {
        let mut state = [PollFd::new(&self.0, PollFlags::empty())];
        poll(&mut state, Some(&Timespec::default())) == Ok(1)
            && state[0].revents().contains(PollFlags::HUP)
    }

    /// Whether the call's thread is still alive and unanswered.
    pub fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: this request reads one `u64`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0 }
    }

    /// Ends the call with this outcome, without the kernel performing it.
    pub fn answer(&self, id: u64, outcome: Result<()>) {
        let error = outcome.err().map_or(0, |errno| -errno.raw_os_error());
        self.send(libc::seccomp_notif_resp { id, val: 0, error, flags: 0 });
    }

    /// Ends the call with this result.
    pub fn answer_value(&self, id: u64, val: i64) {
        self.send(libc::seccomp_notif_resp { id, val, error: 0, flags: 0 });
    }

    /// Lets the kernel perform the call. The caller may have changed its memory since it was read,
    /// so this is only for calls that the kernel's own rules make safe whatever they name.
    pub fn pass(&self, id: u64) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.send(libc::seccomp_notif_resp { id, val: 0, error: 0, flags });
    }

    /// Ends the call with a copy of `file` as its result.
    pub fn answer_with(&self, id: u64, file: BorrowedFd, close_on_exec: bool) {
        let flags = libc::SECCOMP_ADDFD_FLAG_SEND as u32;
        if let Err(errno) = self.add(id, file, close_on_exec, (flags, 0)) {
            self.answer(id, Err(errno));
        }
    }

    /// Gives the caller a copy of `file`, and returns its number there. The call goes on waiting.
    pub fn give(&self, id: u64, file: BorrowedFd, close_on_exec: bool) -> Result<i32> {
        self.add(id, file, close_on_exec, (0, 0))
    }

    /// As [`give`](Self::give), in place of the caller's descriptor `number`.
    pub fn replace(
        &self,
        id: u64,
        number: i32,
        file: BorrowedFd,
        close_on_exec: bool,
    ) -> Result<i32> {
        let flags = libc::SECCOMP_ADDFD_FLAG_SETFD as u32;
        self.add(id, file, close_on_exec, (flags, number.cast_unsigned()))
    }

    fn add(
        &self,
        id: u64,
        file: BorrowedFd,
        close_on_exec: bool,
        (flags, newfd): (u32, u32),
    ) -> Result<i32> {
        let newfd_flags = if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
        let srcfd = file.as_raw_fd().cast_unsigned();
        let request = libc::seccomp_notif_addfd { id, flags, srcfd, newfd, newfd_flags };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        let number = checked(unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request)
        })?;
        i32::try_from(number).map_err(|_| Errno::BADF)
    }

    /// It fails only if the caller has died, and then nobody is left to tell.
    fn send(&self, mut response: libc::seccomp_notif_resp) {
        // SAFETY: this request reads one `seccomp_notif_resp`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
