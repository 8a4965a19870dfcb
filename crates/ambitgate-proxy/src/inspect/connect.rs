//! Sends a request that was allowed. A new connection is decided and recorded as any other.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ambitgate::lease::Target;
use hyper::body::Incoming;
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use rustls::CertificateError;
use rustls::pki_types::ServerName;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::admit::{Holder, Opened};
use crate::pool::{Connecting, Connector, Link, Stream, Upload};
use crate::refusal::Refusal;
use crate::upstream::Purpose;

const TLS_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn send(
    holder: &Holder,
    request: Request<Upload>,
    offers_http2: bool,
) -> Result<Response<Incoming>, Refusal> {
    let set_up = || {
        // The session owns the pool, so the pool must not own the session.
        let (server, session) = (Arc::downgrade(&holder.server), Arc::downgrade(&holder.session));
        let connector = move |origin| -> Connecting {
            let both = server.upgrade().zip(session.upgrade());
            Box::pin(async move {
                let (server, session) =
                    both.ok_or_else(|| Refusal::no_answer("the proxy is stopping"))?;
                connect(Holder { server, session }, origin, offers_http2).await.map(TokioIo::new)
            })
        };
        (holder.session.spawner(), Connector(Arc::new(connector)))
    };
    holder.session.pool.send(request, offers_http2, set_up).await
}

async fn connect(holder: Holder, origin: Uri, offers_http2: bool) -> Result<Link, Refusal> {
    let is_tls = origin.scheme_str() == Some("https");
    let (port, purpose) = if is_tls { (443, Purpose::Tunnel) } else { (80, Purpose::PlainHttp) };
    let authority = origin.authority().map_or("", |authority| authority.as_str());
    let target = holder.judge_name(authority, Some(port)).await?;
    let Opened { target, stream, at_upstream, place, .. } = holder.open(target, purpose).await?;
    let (stream, is_http2): (Box<dyn Stream>, _) = if is_tls {
        let config = holder.interception(&target.host)?.client(offers_http2);
        let stream = verified(config.into(), &target, stream).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        (Box::new(stream), is_http2)
    } else {
        (Box::new(stream), false)
    };
    // While the session is kept, its lease is watched.
    Ok(Link { stream, is_http2, at_upstream, _kept: Box::new((holder.session, place)) })
}

async fn verified<S: Stream>(
    connector: TlsConnector,
    target: &Target,
    stream: S,
) -> Result<tokio_rustls::client::TlsStream<S>, Refusal> {
    let connecting = async {
        let name =
            ServerName::try_from(target.host.as_str().to_owned()).map_err(io::Error::other)?;
        timeout(TLS_TIMEOUT, connector.connect(name, stream)).await?
    };
    connecting.await.map_err(|error: io::Error| {
        let remedy = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                "; to trust its CA, start ambitgate with NODE_EXTRA_CA_CERTS naming that PEM file"
            }
            _ => "",
        };
        Refusal::Unreachable(format!("TLS with {target}: {error}{remedy}"))
    })
}
