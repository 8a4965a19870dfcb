//! SOCKS5 (RFC 1928), with a user name and password (RFC 1929). Only CONNECT is served.

use std::io::{self, Cursor};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _};
use tokio::net::TcpStream;

use super::admit::Server;
use super::refusal::Refusal;
use super::{headers, tunnel};

pub(super) const VERSION: u8 = 5;

const NO_AUTHENTICATION: u8 = 0;
const PASSWORD: u8 = 2;
const NO_METHOD: u8 = 0xff;
const PASSWORD_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[derive(Clone, Copy)]
enum Reply {
    Succeeded = 0,
    Failed = 1,
    NotAllowed = 2,
    HostUnreachable = 4,
    CommandNotSupported = 7,
    AddressNotSupported = 8,
}

/// The final reply for a client whose handshake led nowhere.
pub(super) struct FinalReply(Vec<u8>);

pub(super) async fn serve(server: &Arc<Server>, mut client: TcpStream, received: Vec<u8>) {
    let mut received = Cursor::new(received);
    let (from, to) = client.split();
    let mut both = tokio::io::join((&mut received).chain(from), to);
    let asked = server.handshakes.wait(handshake(server, &mut both)).await;
    let FinalReply(reply) = match asked.unwrap_or_else(|slow| Err(Reply::from(slow).into())) {
        Ok((target, token)) => match server.open_tunnel(&target, token).await {
            Ok(admitted) => {
                let early = received.get_ref()[received.position() as usize..].to_vec();
                return tunnel::serve(admitted, client, &Reply::Succeeded.bytes(), early).await;
            }
            Err(refusal) => Reply::from(refusal).into(),
        },
        Err(closing) => closing,
    };
    server.handshakes.close_with(client, &reply).await;
}

/// The target, as `HOST:PORT`, and the client's token.
async fn handshake(
    server: &Server,
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
) -> Result<(String, Option<String>), FinalReply> {
    client.read_u8().await?;
    let offered = counted(client).await?;
    let token = if server.settings.lease_id.is_some() && offered.contains(&NO_AUTHENTICATION) {
        client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;
        None
    } else if offered.contains(&PASSWORD) {
        client.write_all(&[VERSION, PASSWORD]).await?;
        Some(authenticate(server, client).await?)
    } else {
        return Err(FinalReply(vec![VERSION, NO_METHOD]));
    };
    Ok((target(client).await?, token))
}

/// Reads the request that follows authentication.
pub(super) async fn target(client: &mut (impl AsyncRead + Unpin)) -> Result<String, FinalReply> {
    let [version, command, _, kind] = exactly(client).await?;
    let address = match (version, kind) {
        (VERSION, IPV4) => Ok(IpAddr::from(exactly::<4>(client).await?)),
        (VERSION, IPV6) => Ok(IpAddr::from(exactly::<16>(client).await?)),
        (VERSION, NAME) => {
            let name = text(client).await?;
            name.parse().map_err(|_| name)
        }
        (VERSION, _) => return Err(Reply::AddressNotSupported.into()),
        _ => return Err(Reply::Failed.into()),
    };
    let port = client.read_u16().await?;
    match address {
        _ if command != CONNECT => Err(Reply::CommandNotSupported.into()),
        Ok(address) => Ok(SocketAddr::new(address, port).to_string()),
        Err(name) => Ok(format!("{name}:{port}")),
    }
}

async fn authenticate(
    server: &Server,
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
) -> Result<String, FinalReply> {
    let version = client.read_u8().await?;
    let token = headers::password_or_user(&text(client).await?, &text(client).await?);
    if version != PASSWORD_VERSION
        || server.sessions.get(&server.settings, Some(token.clone())).await.is_err()
    {
        return Err(FinalReply(vec![PASSWORD_VERSION, 1]));
    }
    client.write_all(&[PASSWORD_VERSION, 0]).await?;
    Ok(token)
}

async fn exactly<const N: usize>(client: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    client.read_exact(&mut bytes).await.map(|_| bytes)
}

/// Bytes that follow their count.
async fn counted(client: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await.map(|_| bytes)
}

/// What is not UTF-8 becomes U+FFFD, which no host name or token has.
async fn text(client: &mut (impl AsyncRead + Unpin)) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&counted(client).await?).into_owned())
}

impl Reply {
    /// The bound address is left empty: it is no business of the client's.
    fn bytes(self) -> [u8; 10] {
        [VERSION, self as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Denied(_) | Refusal::Unauthenticated(_) => Self::NotAllowed,
            Refusal::Unreachable(_) => Self::HostUnreachable,
            _ => Self::Failed,
        }
    }
}

impl From<Reply> for FinalReply {
    fn from(reply: Reply) -> Self {
        Self(reply.bytes().into())
    }
}

impl From<io::Error> for FinalReply {
    fn from(_: io::Error) -> Self {
        Reply::Failed.into()
    }
}
