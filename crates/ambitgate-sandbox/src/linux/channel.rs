//! Messages between two processes, with descriptors attached.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, send, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Above the longest command line and environment that Linux takes, written as JSON.
const LARGEST_MESSAGE: u32 = 32 << 20;
const MOST_DESCRIPTORS: usize = 8;

/// A stream of JSON messages, each after its length. Any thread may send, and one receives.
#[derive(Debug)]
pub struct Channel {
    stream: UnixStream,
    sending: Mutex<()>,
}

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (one.into(), other.into()))
    }

    pub fn send(&self, message: &impl Serialize, attached: &[BorrowedFd]) -> io::Result<()> {
        let mut bytes = vec![0; 4];
        serde_json::to_writer(&mut bytes, message)?;
        let length = bounded(bytes.len() - 4)?;
        bytes[..4].copy_from_slice(&length.to_ne_bytes());

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !attached.is_empty() && !control.push(SendAncillaryMessage::ScmRights(attached)) {
            return Err(io::Error::other("too many descriptors for one message"));
        }
        let _turn = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        let (stream, flags) = (&self.stream, SendFlags::NOSIGNAL);
        let mut sent =
            retry_on_intr(|| sendmsg(stream, &[IoSlice::new(&bytes)], &mut control, flags))?;
        while sent < bytes.len() {
            sent += retry_on_intr(|| send(stream, &bytes[sent..], flags))?;
        }
        Ok(())
    }

    /// Waits for the next message. The end of the stream is an error too.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut header = [0; 4];
        let received = retry_on_intr(|| {
            let buffers = &mut [IoSliceMut::new(&mut header)];
            recvmsg(&self.stream, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        let mut attached = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                attached.extend(descriptors);
            }
        }
        (&self.stream).read_exact(&mut header[received.bytes..])?;
        let length = bounded(u32::from_ne_bytes(header) as usize)?;
        // Beyond a first block, memory follows what arrives and not what the header claims.
        let mut body = Vec::with_capacity(length.min(1 << 16) as usize);
        (&self.stream).take(length.into()).read_to_end(&mut body)?;
        Ok((serde_json::from_slice(&body)?, attached))
    }

    /// Ends the stream for both sides, and wakes a thread that waits to receive.
    pub fn close(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

fn bounded(length: usize) -> io::Result<u32> {
    let too_large = || io::Error::other(format!("a message is over {} MiB", LARGEST_MESSAGE >> 20));
    u32::try_from(length).ok().filter(|length| *length <= LARGEST_MESSAGE).ok_or_else(too_large)
}

impl From<UnixStream> for Channel {
    fn from(stream: UnixStream) -> Self {
        Self { stream, sending: Mutex::new(()) }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
