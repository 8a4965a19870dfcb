//! A tunnel to a host whose requests are read. The proxy answers as that host.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use ambitgate::lease::Target;
use hyper::Request;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::Route;
use crate::admit::Holder;
use crate::sniff::{Sniffer, TLS_ACCESS_DENIED, Traffic};
use crate::{head, wire};

/// Only HTTP passes, with TLS or without. No byte reaches the server unread.
pub(crate) async fn serve(
    holder: Holder,
    target: Target,
    identity: Arc<ServerConfig>,
    mut client: TcpStream,
    mut received: Vec<u8>,
) -> io::Result<()> {
    if received.is_empty() && client.read_buf(&mut received).await? == 0 {
        return Ok(());
    }
    let is_tls = Sniffer::default().classify(&received) == Traffic::Tls;
    let (server, route) = (holder.server.clone(), Route { holder, target, is_tls });
    if !is_tls {
        route.serve_http1(wire::resumed(client, received)).await;
        return Ok(());
    }
    if !route.holder.hello_names(&route.target, &mut client, &mut received).await {
        server.handshakes.close_with(client, TLS_ACCESS_DENIED).await;
        return Ok(());
    }
    let accepting = TlsAcceptor::from(identity).accept(wire::resumed(client, received));
    let Ok(accepted) = server.handshakes.wait(accepting).await else { return Ok(()) };
    let client = accepted.inspect_err(|error| {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        if let Some(rustls::Error::AlertReceived(UnknownCA | BadCertificate | CertificateUnknown)) =
            cause
        {
            server.notify_once(&format!(
                "a client of {} does not trust the proxy's CA; have it read $SSL_CERT_FILE",
                route.target.host
            ));
        }
    })?;
    match client.get_ref().1.alpn_protocol() {
        Some(b"h2") => route.serve_http2(client).await,
        _ => route.serve_http1(client).await,
    }
    Ok(())
}

impl Route {
    async fn serve_http1(&self, client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let answer = service_fn(|request| self.answer(request));
        let connection = wire::http1_server().serve_connection(TokioIo::new(client), answer);
        if connection.with_upgrades().await.is_err_and(|error| error.is_parse()) {
            self.holder.deny_malformed().await;
        }
    }

    async fn serve_http2(self, client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let (spawner, route) = (self.holder.session.spawner(), Arc::new(self));
        let answer = service_fn(move |request| {
            let route = route.clone();
            async move { route.answer(request).await }
        });
        let _ = hyper::server::conn::http2::Builder::new(spawner)
            .timer(TokioTimer::new())
            .max_header_list_size(head::MAX_BYTES as u32)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(client), answer)
            .await;
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
    ) -> Result<hyper::Response<super::Body>, Infallible> {
        let (head, body) = request.into_parts();
        let answer = match self.holder.require_target(&self.target, &head.uri, &head.headers).await
        {
            Ok(()) => self.forward(Request::from_parts(head, body)).await,
            Err(refusal) => Err(refusal),
        };
        Ok(answer.unwrap_or_else(|refusal| refusal.to_response().map(super::whole)))
    }
}
