//! A connection that a program made without knowing of the proxy. It becomes a tunnel.

use std::sync::Arc;

use ambitgate::lease::Target;
use ambitgate_core::redirect::{Answer, Request};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

use super::names::Names;
use crate::admit::Server;
use crate::refusal::Refusal;
use crate::tunnel;

const ALLOWED: &[u8] = &[Answer::Allowed as u8];

pub(super) async fn serve(server: Arc<Server>, names: Arc<Names>, mut client: TcpStream) {
    let mut bytes = [0; Request::LEN];
    let Ok(Ok(_)) = server.handshakes.wait(client.read_exact(&mut bytes)).await else { return };
    let Some(Request { target, waits }) = Request::decode(&bytes) else {
        server.note_malformed(Refusal::Malformed("not a redirected connection")).await;
        return;
    };
    let target = Target { host: names.behind(target.host), ..target };
    let is_granted = async {
        server.holder(None).await.is_ok_and(|it| it.session.grant.check_host(&target).is_ok())
    };
    // An event loop must not be held up by a dial, so it hears of a failed one by a reset.
    let is_early = !waits && is_granted.await;
    if is_early && client.write_all(ALLOWED).await.is_err() {
        return;
    }
    match (server.open_tunnel(&target.to_string(), None).await, is_early) {
        (Ok(tunnel), true) => tunnel::serve(tunnel, client, &[], Vec::new()).await,
        (Ok(tunnel), false) => tunnel::serve(tunnel, client, ALLOWED, Vec::new()).await,
        (Err(_), true) => drop(client.set_zero_linger()),
        (Err(Refusal::Denied(_)), false) => drop(client.write_u8(Answer::Denied as u8).await),
        (Err(_), false) => drop(client.write_u8(Answer::Failed as u8).await),
    }
}
