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

/// To and from a sandbox's inside: above the longest command line and environment, as JSON.
const MAX_MESSAGE_BYTES: u32 = 32 << 20;
const MAX_DESCRIPTORS: usize = 8;

/// A stream of JSON messages, each after its length. Any thread may send, and one receives.
#[derive(Debug)]
pub struct Channel {
    stream: UnixStream,
    sending: Mutex<()>,
    largest: u32,
}

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self::end_of_pair(one), Self::end_of_pair(other)))
    }

    /// Both ends are ambitgate's own, and the list of what a large build has used can be long.
    pub(super) fn end_of_pair(end: impl Into<UnixStream>) -> Self {
        Self { largest: u32::MAX, ..Self::from(end.into()) }
    }

    pub fn send(&self, message: &impl Serialize, attached: &[BorrowedFd]) -> io::Result<()> {
        let mut bytes = vec![0; 4];
        serde_json::to_writer(&mut bytes, message)?;
        let length = self.bounded(bytes.len() - 4)?;
        bytes[..4].copy_from_slice(&length.to_ne_bytes());

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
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
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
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
        let length = self.bounded(u32::from_ne_bytes(header) as usize)?;
        // Beyond a first block, memory follows what arrives and not what the header claims.
        let mut body = Vec::with_capacity(length.min(1 << 16) as usize);
        (&self.stream).take(length.into()).read_to_end(&mut body)?;
        Ok((serde_json::from_slice(&body)?, attached))
    }

    /// Ends the stream for both sides, and wakes a thread that waits to receive.
    pub fn close(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }

    fn bounded(&self, length: usize) -> io::Result<u32> {
        let too_large =
            || io::Error::other(format!("a message is over {} MiB", self.largest >> 20));
        u32::try_from(length).ok().filter(|length| *length <= self.largest).ok_or_else(too_large)
    }
}

impl From<UnixStream> for Channel {
    fn from(stream: UnixStream) -> Self {
        Self { stream, sending: Mutex::new(()), largest: MAX_MESSAGE_BYTES }
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> Self {
        channel.stream.into()
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_channel_to_the_inside_has_a_small_limit() {
        let long = "x".repeat(MAX_MESSAGE_BYTES as usize);
        let (one, other) = Channel::pair().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| (0..2).try_for_each(|_| one.send(&long, &[])));
            let whole = other.receive::<String>().is_ok_and(|(text, _)| text == long);
            let refusal = Channel::from(other.stream).receive::<String>().err();
            assert!(whole);
            assert_eq!(refusal.unwrap().to_string(), "a message is over 32 MiB");
        });
    }
}
