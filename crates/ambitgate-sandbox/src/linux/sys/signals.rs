//! Signals as bytes on a descriptor.

use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::io::Result;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Signal};

use super::checked;

/// The signals that a supervisor passes on to its command.
const FORWARDED: [Signal; 9] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::TSTP,
    Signal::CONT,
    Signal::WINCH,
];

/// Ends the wait of one of init's threads.
const INTERRUPT: i32 = libc::SIGURG;

/// Where the handler writes. It is never closed, so a late signal cannot hit another file.
static CAUGHT: AtomicI32 = AtomicI32::new(-1);

/// Catches the signals that are meant for the command, for the rest of this process's life.
#[derive(Debug)]
pub struct Signals(OwnedFd);

impl Signals {
    /// A signal that is ignored, as under `nohup`, stays ignored.
    pub fn catch() -> io::Result<Self> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        CAUGHT.store(writer.into_raw_fd(), Ordering::Relaxed);
        for signal in FORWARDED {
            set_unless_ignored(signal.as_raw(), note as extern "C" fn(i32) as usize);
        }
        Ok(Self(reader))
    }

    /// The next signal that has arrived, without waiting.
    pub fn take(&self) -> Option<Signal> {
        let mut number = [0];
        rustix::io::read(&self.0, &mut number).ok()?;
        Signal::from_named_raw(number[0].into())
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

extern "C" fn note(signal: i32) {
    // SAFETY: `write` is safe in a handler and reads one byte, and `errno` is this thread's own.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(CAUGHT.load(Ordering::Relaxed), [signal as u8].as_ptr().cast(), 1);
        *libc::__errno_location() = errno;
    }
}

fn set_unless_ignored(signal: i32, handler: libc::sighandler_t) {
    // SAFETY: zeroes are a valid `sigaction`, and `handler` is `SIG_DFL` or `note`.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        if action.sa_sigaction != libc::SIG_IGN && action.sa_sigaction != handler {
            (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_RESTART);
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

/// Leaves this process's signals as a new program expects them: none caught and none blocked.
pub fn reset_signals() {
    for signal in 1..32 {
        set_unless_ignored(signal, libc::SIG_DFL);
    }
    // SAFETY: default actions run no code of ours, and zeroes are an empty set of signals.
    unsafe {
        // Rust's runtime ignores the first. Ignoring the second would lose exit statuses.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_SETMASK, &zeroed(), ptr::null_mut());
    }
}

/// A descriptor that is readable when a child of this process has ended or stopped.
pub fn child_signals() -> Result<OwnedFd> {
    // SAFETY: the set is valid throughout, and `signalfd` returns a descriptor that nothing owns.
    unsafe {
        let mut set: libc::sigset_t = zeroed();
        libc::sigaddset(&mut set, libc::SIGCHLD);
        libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut());
        let fd = checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

/// Makes [`interrupt`] end a call that is made [`interruptibly`], and no other, in this thread and
/// those that it starts.
pub fn expect_interrupts() {
    extern "C" fn nothing(_: i32) {}
    mask_interrupts(libc::SIG_BLOCK);
    // SAFETY: zeroes are a valid `sigaction`, and the handler does nothing.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = nothing as extern "C" fn(i32) as usize;
        libc::sigaction(INTERRUPT, &action, ptr::null_mut());
    }
}

pub fn interruptibly<T>(call: impl FnOnce() -> T) -> T {
    mask_interrupts(libc::SIG_UNBLOCK);
    let outcome = call();
    mask_interrupts(libc::SIG_BLOCK);
    outcome
}

fn mask_interrupts(how: i32) {
    // SAFETY: zeroes are an empty set of signals, which is valid throughout.
    unsafe {
        let mut set: libc::sigset_t = zeroed();
        libc::sigaddset(&mut set, INTERRUPT);
        libc::pthread_sigmask(how, &set, ptr::null_mut());
    }
}

pub fn interrupt(thread: Pid) {
    signal_own_thread(thread.as_raw_pid(), INTERRUPT);
}

/// Whether `thread` is one of init's. Only init may ask.
pub fn is_own_thread(thread: u32) -> bool {
    signal_own_thread(thread.cast_signed(), 0)
}

fn signal_own_thread(thread: i32, signal: i32) -> bool {
    // SAFETY: `tgkill` touches no memory.
    unsafe { libc::syscall(libc::SYS_tgkill, Pid::INIT.as_raw_pid(), thread, signal) == 0 }
}

/// Signals every other process in the sandbox. It does nothing unless this is the sandbox's init.
pub fn signal_everyone(signal: Signal) {
    if rustix::process::getpid().is_init() {
        // SAFETY: `kill` touches no memory.
        unsafe { libc::kill(-1, signal.as_raw()) };
    }
}

/// Runs `change` on a terminal from the background, where it would otherwise stop this process.
pub fn without_terminal_stop<T>(change: impl FnOnce() -> T) -> T {
    // SAFETY: ignoring a signal runs no code of ours.
    let before = unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
    let outcome = change();
    // SAFETY: this is the action that was just replaced.
    unsafe { libc::signal(libc::SIGTTOU, before) };
    outcome
}
