//! The requests that the proxy reads: those to a host with a credential or a rule.
//!
//! Each takes one path, whether it came decrypted or plain, over HTTP/1 or HTTP/2:
//! [decide](decide) and record, swap the stand-ins, send, and pass the [answer](answer) back.

mod answer;
mod approval;
mod connect;
mod decide;
mod decrypt;
mod metering;
mod websocket;

use std::io;
use std::sync::Arc;

use ambitgate::lease::Target;
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt as _, Either, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode, Version};

use self::decide::Allowed;
pub(crate) use self::decrypt::serve;
use super::admit::Holder;
use super::credentials::{Held, Scrubber, Secret, swap};
use super::headers;
use super::pool::Upload;
use super::refusal::Refusal;
use super::session::off_loop;

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Where a client's requests go. The lease allows the host and the port.
#[derive(Clone)]
pub(crate) struct Route {
    pub holder: Holder,
    pub target: Target,
    pub is_tls: bool,
}

impl Route {
    /// `request` must have passed [`Holder::require_target`].
    pub async fn forward(&self, mut request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
        let client_upgrade = hyper::upgrade::on(&mut request);
        let (mut head, body) = request.into_parts();
        headers::strip_hop(&mut head.headers);
        let held = self.holder.session.held.iter();
        let held: Vec<_> = held.filter(|held| held.credential.is_for(&self.target.host)).collect();
        let Allowed { used, body, mut call } = self.decide(&held, &head, body).await?;

        let mut secrets = Vec::with_capacity(held.len());
        for held in &held {
            secrets.push(self.secret(held).await?);
        }
        let is_http2 = head.version == Version::HTTP_2;
        let mut request = self.outgoing(head, body, &held, &secrets)?;
        let wants_websocket = request.headers().contains_key(header::UPGRADE);
        if let Some(call) = &mut call {
            call.watch(&mut request);
        }
        let mut answer = connect::send(&self.holder, request, is_http2).await?;

        let scrubber = Scrubber::new(secrets);
        match answer.status() {
            StatusCode::SWITCHING_PROTOCOLS if wants_websocket => {
                let ends = (client_upgrade, hyper::upgrade::on(&mut answer));
                let head = answer::head(answer.into_parts().0, &scrubber);
                self.holder.session.spawner().spawn(websocket::relay(ends, scrubber));
                return Ok(Response::from_parts(head, whole(Bytes::new())));
            }
            StatusCode::SWITCHING_PROTOCOLS => {
                return Err(Refusal::no_answer("it switched protocols"));
            }
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                return Err(Refusal::no_answer("a proxy on the way answered 407"));
            }
            StatusCode::UNAUTHORIZED => used.iter().for_each(|held| held.source.reject()),
            _ => {}
        }
        answer::pass(answer, scrubber, call)
    }

    async fn secret(&self, held: &Arc<Held>) -> Result<Arc<Secret>, Refusal> {
        let secret = match held.source.current() {
            Some(known) => known,
            None => {
                let (held, grant) = (held.clone(), self.holder.session.grant.clone());
                let read = off_loop(move || held.secret(&grant)).await.flatten();
                read.inspect_err(|error| self.holder.server.notify(&error.reason))
            }
        };
        secret.map_err(|_| Refusal::NoSecret(held.name.clone()))
    }

    /// The request as the server gets it.
    fn outgoing(
        &self,
        mut head: Parts,
        body: Upload,
        held: &[&Arc<Held>],
        secrets: &[Arc<Secret>],
    ) -> Result<Request<Upload>, Refusal> {
        let fields = &mut head.headers;
        let mut query = head.uri.query().map(String::from);
        if !held.is_empty() {
            let pairs = held.iter().zip(secrets).map(|(held, it)| (&*held.stand_in, &**it));
            let pairs: Vec<_> = pairs.collect();
            let swapped = swap::apply(&pairs, fields, query.as_deref().unwrap_or_default());
            query = query.and(Some(swapped));
            // What is compressed cannot be searched for a secret.
            fields.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            fields.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        }
        fields.remove(header::HOST);
        fields.remove(header::EXPECT);
        if let Either::Right(_) = body {
            fields.remove(header::CONTENT_LENGTH);
            fields.remove(header::TRANSFER_ENCODING);
        }
        let upstream = self.holder.upstream_for(&self.target.host).filter(|_| !self.is_tls);
        if let Some(credential) = upstream.and_then(|upstream| upstream.authorization.as_ref()) {
            let credential = credential.parse().map_err(Refusal::no_answer)?;
            fields.insert(header::PROXY_AUTHORIZATION, credential);
        }
        let url = self.url(head.uri.path(), query.as_deref());
        head.uri = url.parse().map_err(|_| Refusal::Malformed("the URL is not valid"))?;
        head.version = Version::HTTP_11;
        Ok(Request::from_parts(head, body))
    }

    fn url(&self, path: &str, query: Option<&str>) -> String {
        let (scheme, usual_port) = if self.is_tls { ("https", 443) } else { ("http", 80) };
        let port = self.target.port.filter(|port| *port != usual_port);
        let authority = Target { host: self.target.host.clone(), port };
        let (mark, query) = query.map_or(("", ""), |query| ("?", query));
        format!("{scheme}://{authority}{path}{mark}{query}")
    }
}

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}
