//! Ends a short process that takes too long.

use std::io;
use std::time::Duration;

/// When it runs out, the process writes a line to standard error and exits with status 2.
///
/// On Linux it is a signal, since starting and ending a thread is a fair part of a hook's time.
pub struct ExitTimer(system::Timer);

impl ExitTimer {
    /// A process can start one.
    pub fn start(time: Duration, last_words: String) -> io::Result<Self> {
        system::LAST_WORDS.set(last_words).map_err(|_| io::ErrorKind::AlreadyExists)?;
        let timer = Self(system::Timer::new()?);
        timer.restart(time).map(|()| timer)
    }

    /// It runs out `time` from this moment instead.
    pub fn restart(&self, time: Duration) -> io::Result<()> {
        self.0.set(time)
    }
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "a signal handler")]
mod system {
    use std::sync::OnceLock;
    use std::time::Duration;
    use std::{io, mem, ptr};

    pub static LAST_WORDS: OnceLock<String> = OnceLock::new();

    pub struct Timer(libc::timer_t);

    impl Timer {
        pub fn new() -> io::Result<Self> {
            let mut timer = ptr::null_mut();
            // SAFETY: each pointer is to a live local, and the handler is async-signal-safe. A
            // timer with no event sends SIGALRM, which the parent may have left blocked.
            let failed = unsafe {
                let mut signals = mem::zeroed();
                libc::sigaddset(&raw mut signals, libc::SIGALRM);
                libc::signal(libc::SIGALRM, expire as *const () as libc::sighandler_t)
                    == libc::SIG_ERR
                    || libc::sigprocmask(libc::SIG_UNBLOCK, &raw const signals, ptr::null_mut())
                        != 0
                    || libc::timer_create(libc::CLOCK_MONOTONIC, ptr::null_mut(), &raw mut timer)
                        != 0
            };
            if failed { Err(io::Error::last_os_error()) } else { Ok(Self(timer)) }
        }

        pub fn set(&self, time: Duration) -> io::Result<()> {
            let seconds = time.as_secs().try_into().map_err(io::Error::other)?;
            let it_value = libc::timespec { tv_sec: seconds, tv_nsec: time.subsec_nanos().into() };
            let once = libc::itimerspec {
                it_value,
                it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 },
            };
            // SAFETY: the timer is never deleted, and `once` outlives the call.
            match unsafe { libc::timer_settime(self.0, 0, &raw const once, ptr::null_mut()) } {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }

    extern "C" fn expire(_: libc::c_int) {
        let words = LAST_WORDS.get().map_or("", String::as_str);
        // SAFETY: both calls are async-signal-safe, and `words` is never freed.
        unsafe {
            libc::write(libc::STDERR_FILENO, words.as_ptr().cast(), words.len());
            libc::_exit(2);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::sync::{OnceLock, mpsc};
    use std::time::Duration;
    use std::{io, process, thread};

    pub static LAST_WORDS: OnceLock<String> = OnceLock::new();

    pub struct Timer(mpsc::Sender<Duration>);

    impl Timer {
        pub fn new() -> io::Result<Self> {
            let (sender, times) = mpsc::channel();
            thread::Builder::new().spawn(move || {
                let mut next = times.recv().map_err(mpsc::RecvTimeoutError::from);
                while let Ok(time) = next {
                    next = times.recv_timeout(time);
                }
                if next == Err(mpsc::RecvTimeoutError::Timeout) {
                    eprint!("{}", LAST_WORDS.get().map_or("", String::as_str));
                    process::exit(2);
                }
            })?;
            Ok(Self(sender))
        }

        pub fn set(&self, time: Duration) -> io::Result<()> {
            self.0.send(time).map_err(io::Error::other)
        }
    }
}
