//! A WebSocket (RFC 6455), whose messages from the server are scrubbed across their fragments.

use std::io;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _, BufReader};

use crate::credentials::Scrubber;

const FINAL: u8 = 0x80;
/// Only an extension sets these, and none is offered to the server.
const RESERVED: u8 = 0x70;
const CONTROL: u8 = 0x08;
const MASKED: u8 = 0x80;
const CONTINUATION: u8 = 0;
const MAX_CONTROL: u64 = 125;
/// A longer frame is passed on as several fragments.
const MAX_FRAGMENT: u64 = 1 << 20;

pub(super) async fn relay((client, server): (OnUpgrade, OnUpgrade), scrubber: Scrubber) {
    let Ok((client, server)) = tokio::try_join!(client, server) else { return };
    let (mut from_client, mut to_client) = tokio::io::split(TokioIo::new(client));
    let (mut from_server, mut to_server) = tokio::io::split(TokioIo::new(server));
    let up = async {
        tokio::io::copy(&mut from_client, &mut to_server).await?;
        to_server.shutdown().await
    };
    let down = async {
        match scrubber.has_secrets() {
            true => scrub(BufReader::new(from_server), &mut to_client, scrubber).await?,
            false => drop(tokio::io::copy(&mut from_server, &mut to_client).await?),
        }
        to_client.shutdown().await
    };
    let _ = tokio::try_join!(up, down);
}

async fn scrub(
    mut from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    mut scrubber: Scrubber,
) -> io::Result<()> {
    while let Ok(first) = from.read_u8().await {
        let mut length = match from.read_u8().await? {
            MASKED.. => return Err(io::ErrorKind::InvalidData.into()),
            127 => from.read_u64().await?,
            126 => from.read_u16().await?.into(),
            short => short.into(),
        };
        let is_control = first & CONTROL != 0;
        if first & RESERVED != 0 || (is_control && length > MAX_CONTROL) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut opcode = first & !FINAL;
        loop {
            let mut payload = vec![0; length.min(MAX_FRAGMENT) as usize];
            from.read_exact(&mut payload).await?;
            length -= payload.len() as u64;
            let is_final = first & FINAL != 0 && length == 0;
            // A control frame may come between two fragments, and is no part of their message.
            let payload = match is_control {
                true => scrubber.masked(&payload).unwrap_or(payload).into(),
                false => scrubber.next(payload.into(), is_final),
            };
            to.write_all(&frame(if is_final { FINAL | opcode } else { opcode }, &payload)).await?;
            to.flush().await?;
            opcode = CONTINUATION;
            if length == 0 {
                break;
            }
        }
    }
    Ok(())
}

fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    match payload.len() {
        short @ ..=125 => [&[first, short as u8], payload].concat(),
        medium @ ..=0xffff => [&[first, 126], &(medium as u16).to_be_bytes(), payload].concat(),
        long => [&[first, 127][..], &(long as u64).to_be_bytes(), payload].concat(),
    }
}
