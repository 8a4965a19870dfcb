//! Output pipes, for a command whose reads the kernel decides.
//!
//! Landlock does not apply to pipes, so the command could open its output by name and read what
//! others write to it. It gets a pipe of init's instead, which is copied to the real one.

use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, fchmod};
use rustix::io::{Errno, read, retry_on_intr, write};
use rustix::pipe::{PIPE_BUF, PipeFlags, pipe_with};

use super::Step;
use super::command::Stream;
use crate::Error;

/// Pipes that are yet to be copied: each inner one's reading end, with the real one.
#[derive(Debug, Default)]
pub struct Outlets(Vec<(OwnedFd, OwnedFd)>);

/// It becomes readable when all that was written has been passed on.
#[derive(Debug)]
pub struct Copying(UnixStream);

impl Outlets {
    /// Streams that share a pipe go on sharing one, and so keep their order.
    pub fn insert(streams: &mut [Stream]) -> Result<Self, Error> {
        let (mut outlets, mut inner_ends) = (Vec::new(), Vec::new());
        for stream in streams.iter_mut().filter(|stream| stream.is_output_pipe()) {
            if !inner_ends.iter().any(|(id, _)| *id == stream.id) {
                let (reader, writer) = pipe_with(PipeFlags::CLOEXEC).step("make a pipe")?;
                fchmod(&writer, Mode::WUSR).step("close a pipe to readers")?;
                outlets.push((reader, stream.file.try_clone().step("keep a stream")?));
                inner_ends.push((stream.id, writer));
            }
            if let Some((_, writer)) = inner_ends.iter().find(|(id, _)| *id == stream.id) {
                *stream = Stream::new(writer.try_clone().step("share a pipe")?)?;
            }
        }
        Ok(Self(outlets))
    }

    pub fn start(self) -> Result<Copying, Error> {
        let (ended, running) = UnixStream::pair().step("make a socket")?;
        for (inner, outer) in self.0 {
            let running = running.try_clone().step("share a socket")?;
            let thread = std::thread::Builder::new().spawn(move || {
                let _ = copy(inner, outer, &running);
                drop(running);
                // No thread of init's ends: its id must not pass to the command's.
                loop {
                    std::thread::park();
                }
            });
            thread.step("start a thread")?;
        }
        Ok(Copying(ended))
    }
}

impl Copying {
    /// Says that nothing more will be written.
    pub fn finish(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

impl AsFd for Copying {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Ends with the last writer or with the reader, and closing the pipes tells the other side.
///
/// `splice` would give each small write a page of its own, and fill the real pipe after sixteen.
fn copy(inner: OwnedFd, outer: OwnedFd, finished: &UnixStream) -> Result<(), Errno> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        // They are looked at in this order, so the last write is seen if the finish is.
        let mut ready = [
            PollFd::new(finished, PollFlags::IN),
            PollFd::new(&inner, PollFlags::IN),
            PollFd::new(&outer, PollFlags::empty()),
        ];
        retry_on_intr(|| poll(&mut ready, None))?;
        let has_work = matches!(ready.map(|fd| fd.revents().is_empty()), [_, false, true]);
        let length = if has_work { retry_on_intr(|| read(&inner, &mut buffer[..]))? } else { 0 };
        let mut rest = &buffer[..length];
        if rest.is_empty() {
            return Ok(());
        }
        while !rest.is_empty() {
            match retry_on_intr(|| write(&outer, whole_lines(rest))) {
                Err(Errno::AGAIN) => {
                    retry_on_intr(|| poll(&mut [PollFd::new(&outer, PollFlags::OUT)], None))?;
                }
                written => rest = &rest[written?..],
            }
        }
    }
}

/// As much as a pipe takes in one piece, so that no other writer's bytes land inside a line.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    let Some(most) = bytes.get(..PIPE_BUF) else { return bytes };
    most.iter().rposition(|byte| *byte == b'\n').map_or(most, |end| &most[..=end])
}
