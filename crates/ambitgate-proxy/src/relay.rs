//! Moves bytes between two sockets. On Linux, bulk goes through a pipe and stays in the kernel.

use std::io;

use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

pub(super) use self::pipes::Pipes;

/// A read that fills this much marks a stream as bulk.
pub(super) const BUFFER: usize = 16 << 10;

/// Returns when both directions have ended, or when either fails.
pub(super) async fn both_ways(
    pipes: &Pipes,
    client: &mut TcpStream,
    server: &mut TcpStream,
) -> io::Result<()> {
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let up = one_way(pipes, from_client, to_server);
    tokio::try_join!(up, one_way(pipes, from_server, to_client)).map(drop)
}

async fn one_way(pipes: &Pipes, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER);
    while from.read_buf(&mut buffer).await? > 0 {
        to.write_all(&buffer).await?;
        if buffer.len() >= BUFFER {
            pipes.carry(from.as_ref(), to.as_ref()).await?;
        }
        buffer.clear();
    }
    to.shutdown().await
}

#[cfg(target_os = "linux")]
mod pipes {
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};
    use std::time::Duration;

    use parking_lot::Mutex;
    use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
    use tokio::io::Interest;
    use tokio::net::TcpStream;
    use tokio::sync::Semaphore;

    /// The most that an unprivileged process may ask for by default.
    const PIPE_SIZE: usize = 1 << 20;
    /// Together they stay within half of a user's default allowance of pipe memory.
    const MAX_PIPES: usize = 32;
    /// A stream that pauses for this long gives its pipe back.
    const IDLE: Duration = Duration::from_millis(50);

    pub struct Pipes {
        empty: Mutex<Vec<(OwnedFd, OwnedFd)>>,
        available: Semaphore,
    }

    impl Default for Pipes {
        fn default() -> Self {
            Self { empty: Mutex::default(), available: Semaphore::new(MAX_PIPES) }
        }
    }

    impl Pipes {
        /// Moves bytes until `from` ends or pauses, or none if no pipe is free. All that it has
        /// taken from `from` has been written when it returns.
        pub async fn carry(&self, from: &TcpStream, to: &TcpStream) -> io::Result<()> {
            let Ok(_taken) = self.available.try_acquire() else { return Ok(()) };
            let Some((out, into)) = self.empty.lock().pop().or_else(new_pipe) else {
                return Ok(());
            };
            loop {
                let fill = from.async_io(Interest::READABLE, || shift(from, &into, PIPE_SIZE));
                let mut held = tokio::time::timeout(IDLE, fill).await.unwrap_or(Ok(0))?;
                if held == 0 {
                    self.empty.lock().push((out, into));
                    return Ok(());
                }
                while held > 0 {
                    held -= to.async_io(Interest::WRITABLE, || shift(&out, to, held)).await?;
                }
            }
        }
    }

    fn new_pipe() -> Option<(OwnedFd, OwnedFd)> {
        let (out, into) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
        // A pipe of the usual size is only slower.
        let _ = fcntl_setpipe_size(&into, PIPE_SIZE);
        Some((out, into))
    }

    fn shift(from: impl AsFd, to: impl AsFd, most: usize) -> io::Result<usize> {
        Ok(splice(from, None, to, None, most, SpliceFlags::MOVE | SpliceFlags::NONBLOCK)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod pipes {
    use tokio::net::TcpStream;

    #[derive(Default)]
    pub struct Pipes {}

    impl Pipes {
        pub async fn carry(&self, _: &TcpStream, _: &TcpStream) -> std::io::Result<()> {
            Ok(())
        }
    }
}
