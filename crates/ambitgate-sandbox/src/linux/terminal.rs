//! A terminal of the command's own, and the relay between it and the user's.
//!
//! The command then does not hold the user's terminal, so it cannot type into it, keep reading it,
//! or signal the processes that share it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, ioctl_fionbio, read, retry_on_intr, write};
use rustix::process::{getpgrp, ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, ptsname, unlockpt};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{
    OptionalActions, SpecialCodeIndex, Termios, isatty, tcgetattr, tcgetpgrp, tcgetwinsize,
    tcsetattr, tcsetwinsize,
};

use super::Step;
use crate::Error;

/// How soon after the suspend key a stop counts as the user's wish.
const SUSPEND_WINDOW: Duration = Duration::from_secs(2);

/// Makes a terminal like the one on the first stream, puts it in place of every stream that is a
/// terminal, and returns its far end. It becomes the controlling terminal of a new session.
pub(super) fn replace(streams: &mut [OwnedFd]) -> Result<OwnedFd, Error> {
    let mut make = || -> io::Result<OwnedFd> {
        let outer = streams.first().ok_or(Errno::NOTTY)?;
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let far = openpt(flags)?;
        unlockpt(&far)?;
        let near = ioctl_tiocgptpeer(&far, flags)?;
        tcsetattr(&near, OptionalActions::Now, &tcgetattr(outer)?)?;
        tcsetwinsize(&near, tcgetwinsize(outer)?)?;
        setsid()?;
        ioctl_tiocsctty(&near)?;
        for stream in streams.iter_mut().filter(|stream| isatty(stream)) {
            *stream = near.try_clone()?;
        }
        Ok(far)
    };
    make().step("make a terminal")
}

/// Copies of the streams, for a command that gets no terminal of its own.
///
/// A shell opens its terminal both ways, and job control does not reach into the sandbox's session.
/// Left as they are, the streams would let the command read what is typed for other programs.
pub fn narrow_terminals([input, output, error]: [BorrowedFd; 3]) -> io::Result<Vec<OwnedFd>> {
    // Opening a far end again would make a new terminal.
    let is_terminal = |stream: BorrowedFd| isatty(stream) && ptsname(stream, Vec::new()).is_err();
    let write_only = |stream: BorrowedFd| {
        if !is_terminal(stream) {
            return stream.try_clone_to_owned();
        }
        // After `su`, a terminal is another user's and opens only as the controlling one.
        let own = format!("/proc/self/fd/{}", stream.as_raw_fd());
        let mut names = [&*own].into_iter().chain(tcgetpgrp(stream).is_ok().then_some("/dev/tty"));
        let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::CLOEXEC;
        let narrowed = names.find_map(|name| rustix::fs::open(name, flags, Mode::empty()).ok());
        narrowed.map_or_else(|| stream.try_clone_to_owned(), Ok)
    };
    let is_background = is_terminal(input) && tcgetpgrp(input).is_ok_and(|it| it != getpgrp());
    let input = match is_background {
        true => File::open("/dev/null")?.into(),
        false => input.try_clone_to_owned()?,
    };
    Ok(vec![input, write_only(output)?, write_only(error)?])
}

/// Copies between this process's terminal and the command's. Dropping it restores the former.
#[derive(Debug)]
pub struct Relay {
    far: OwnedFd,
    /// The user's settings, while the terminal is raw.
    saved: Option<Termios>,
    /// What was typed and the command has not yet taken.
    typed: Vec<u8>,
    input_ended: bool,
    output_ended: bool,
    suspend_key_at: Option<Instant>,
}

impl Relay {
    /// Whether this process reads and writes a terminal, and is in its foreground.
    pub fn is_wanted() -> bool {
        isatty(stdout()) && tcgetpgrp(stdin()).is_ok_and(|group| group == getpgrp())
    }

    pub fn new(far: OwnedFd) -> io::Result<Self> {
        ioctl_fionbio(&far, true)?;
        let (typed, input_ended, output_ended) = (Vec::new(), false, false);
        let mut relay =
            Self { far, saved: None, typed, input_ended, output_ended, suspend_key_at: None };
        relay.resume();
        Ok(relay)
    }

    /// Relays until one of `others` is readable, and says which are.
    pub fn until_readable(&mut self, others: [BorrowedFd; 2]) -> io::Result<[bool; 2]> {
        loop {
            let mut watched = others.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).to_vec();
            let wants_input = self.saved.is_some() && self.typed.is_empty() && !self.input_ended;
            if !self.output_ended {
                let room = if self.typed.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
                watched.push(PollFd::new(&self.far, PollFlags::IN | room));
                watched
                    .extend(wants_input.then(|| PollFd::from_borrowed_fd(stdin(), PollFlags::IN)));
            }
            retry_on_intr(|| poll(&mut watched, None))?;
            let ready: Vec<bool> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
            if ready.get(3) == Some(&true) {
                self.take_input();
            }
            if !self.typed.is_empty()
                && let Ok(taken) = write(&self.far, &self.typed)
            {
                self.typed.drain(..taken);
            }
            if ready.get(2) == Some(&true) {
                self.show_output();
            }
            if ready[0] || ready[1] {
                return Ok([ready[0], ready[1]]);
            }
        }
    }

    pub fn resize(&self) {
        let _ = tcgetwinsize(stdin()).and_then(|size| tcsetwinsize(&self.far, size));
    }

    /// Whether the user has just pressed Ctrl-Z. A command cannot stop its supervisor unasked.
    pub fn was_asked_to_suspend(&mut self) -> bool {
        self.suspend_key_at.take().is_some_and(|at| at.elapsed() < SUSPEND_WINDOW)
    }

    /// Shows what the command has written, and gives the terminal back as it was.
    pub fn pause(&mut self) {
        while self.show_output() {}
        if let Some(saved) = self.saved.take() {
            let _ = tcsetattr(stdin(), OptionalActions::Drain, &saved);
        }
    }

    /// Takes the terminal, unless this process has been moved to the background.
    pub fn resume(&mut self) {
        if self.saved.is_none()
            && Self::is_wanted()
            && let Ok(saved) = tcgetattr(stdin())
        {
            let mut raw = saved.clone();
            raw.make_raw();
            let _ = tcsetattr(stdin(), OptionalActions::Drain, &raw);
            self.saved = Some(saved);
        }
        self.resize();
    }

    fn take_input(&mut self) {
        let mut buffer = [0; 4096];
        match read(stdin(), &mut buffer) {
            Ok(0) | Err(Errno::IO) => self.input_ended = true,
            Ok(length) => self.typed.extend(&buffer[..length]),
            Err(_) => {}
        }
        let key = self.saved.as_ref().map(|saved| saved.special_codes[SpecialCodeIndex::VSUSP]);
        // A program that reads keys as escape sequences sees no such byte, so any escape counts.
        if self.typed.iter().any(|byte| Some(*byte) == key || *byte == 0x1b) {
            self.suspend_key_at = Some(Instant::now());
        }
    }

    /// Copies one block, and says whether there was one.
    fn show_output(&mut self) -> bool {
        let mut buffer = [0; 16384];
        let mut block = match read(&self.far, &mut buffer) {
            Ok(length @ 1..) => &buffer[..length],
            Err(Errno::AGAIN | Errno::INTR) => return false,
            _ => {
                self.output_ended = true;
                return false;
            }
        };
        while !block.is_empty() {
            match write(stdout(), block) {
                Ok(written) => block = &block[written..],
                Err(Errno::AGAIN | Errno::INTR) => {
                    let _ = poll(&mut [PollFd::new(&stdout().as_fd(), PollFlags::OUT)], None);
                }
                Err(_) => break,
            }
        }
        true
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.pause();
    }
}
