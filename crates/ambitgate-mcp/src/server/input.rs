//! Writing to a server that may have stopped reading.

use std::fs::File;
use std::io::{self, PipeWriter, Write as _};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};

use super::Stalled;
use crate::message::MAX_MESSAGE_BYTES;

const MAX_BACKLOG_BYTES: usize = 4 * MAX_MESSAGE_BYTES;

/// The server's standard input. What fits in the pipe is written at once, and the rest by a thread.
pub(super) struct Input {
    pipe: Arc<File>,
    backlog: mpsc::Sender<Vec<u8>>,
    backlog_bytes: Arc<AtomicUsize>,
}

impl Input {
    pub fn new(pipe: PipeWriter) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let pipe = Arc::new(File::from(OwnedFd::from(pipe)));
        let (backlog, waiting) = mpsc::channel::<Vec<u8>>();
        let input = Self { pipe: pipe.clone(), backlog, backlog_bytes: Arc::default() };
        let backlog_bytes = input.backlog_bytes.clone();
        thread::spawn(move || {
            for bytes in waiting {
                write_patiently(&pipe, &bytes)?;
                backlog_bytes.fetch_sub(bytes.len(), SeqCst);
            }
            io::Result::Ok(())
        });
        Ok(input)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Stalled> {
        let rest = match self.backlog_bytes.load(SeqCst) {
            0 => &bytes[(&*self.pipe).write(bytes).unwrap_or(0)..],
            1..MAX_BACKLOG_BYTES => bytes,
            _ => return Err(Stalled),
        };
        if !rest.is_empty() {
            self.backlog_bytes.fetch_add(rest.len(), SeqCst);
            self.backlog.send(rest.to_vec()).map_err(|_| Stalled)?;
        }
        Ok(())
    }
}

fn write_patiently(mut pipe: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(pipe, PollFlags::OUT)], None))?;
        match pipe.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
