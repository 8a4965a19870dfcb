//! Plain HTTP, sent to the proxy or inside a tunnel. Every request is parsed, checked and written
//! out afresh, so the server sees the host and the message boundaries that the proxy saw.

use std::convert::Infallible;
use std::sync::Arc;

use ambitgate::lease::Target;
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::header;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, Notify, OwnedSemaphorePermit, watch};
use tokio::task::JoinSet;

use super::admit::{Holder, Opened, Server};
use super::inspect::{self, Route};
use super::refusal::Refusal;
use super::session::Session;
use super::upstream::Purpose;
use super::{headers, wire};

type Answer = Response<Either<Incoming, inspect::Body>>;

/// Serves a client whose requests each name their own URL.
pub(super) async fn serve(server: &Arc<Server>, client: TcpStream, received: Vec<u8>) {
    Exchange::new(server.clone(), None).serve(None, client, received).await;
}

/// Serves a client whose requests must all be for the tunnel's target.
pub(super) async fn serve_tunnel(opened: Opened, client: TcpStream, received: Vec<u8>) {
    let tunnel = Some((opened.holder.clone(), opened.target.clone()));
    let exchange = Exchange::new(opened.holder.server.clone(), tunnel);
    exchange.serve(Some(opened), client, received).await;
}

/// The requests on one client's connection.
struct Exchange {
    server: Arc<Server>,
    tunnel: Option<(Holder, Target)>,
    origin: Mutex<Option<OriginConnection>>,
    /// Whose request is being answered.
    session: watch::Sender<Option<Arc<Session>>>,
    origin_closed: Arc<Notify>,
    /// Both ends of a WebSocket, once the server has agreed to one.
    upgrade: parking_lot::Mutex<Option<(OnUpgrade, OnUpgrade)>>,
}

/// A connection to a server, which later requests of the same session for the same target reuse.
struct OriginConnection {
    session: Arc<Session>,
    target: Target,
    at_upstream: bool,
    sender: SendRequest<Incoming>,
    /// Dropping this closes the connection.
    _driver: JoinSet<()>,
    _place: OwnedSemaphorePermit,
}

impl Exchange {
    fn new(server: Arc<Server>, tunnel: Option<(Holder, Target)>) -> Self {
        let (origin, session, origin_closed, upgrade) = Default::default();
        Self { server, tunnel, origin, session, origin_closed, upgrade }
    }

    async fn serve(self, opened: Option<Opened>, client: TcpStream, received: Vec<u8>) {
        if let Some(opened) = opened {
            *self.origin.lock().await = self.handshake(opened).await.ok();
        }
        tokio::select! {
            biased;
            () = self.lease_ended() => {}
            () = self.answer_all(client, received) => {}
        }
    }

    async fn answer_all(&self, client: TcpStream, received: Vec<u8>) {
        let answer = hyper::service::service_fn(|request| async {
            Ok::<_, Infallible>(self.forward(request).await.unwrap_or_else(|it| refused(&it)))
        });
        let connection = wire::http1_server()
            .half_close(true)
            .serve_connection(TokioIo::new(wire::resumed(client, received)), answer)
            .with_upgrades();
        let mut connection = std::pin::pin!(connection);
        let served = tokio::select! {
            biased;
            served = &mut connection => served,
            // A tunnel ends with its server's connection, once the last answer is through.
            () = self.origin_closed.notified(), if self.tunnel.is_some() => {
                if self.upgrade.lock().is_none() {
                    connection.as_mut().graceful_shutdown();
                }
                connection.await
            }
        };
        let upgrade = self.upgrade.lock().take();
        if served.is_err_and(|error| error.is_parse()) {
            let holder = match &self.tunnel {
                Some((holder, _)) => Ok(holder.clone()),
                None => self.server.holder(None).await,
            };
            if let Ok(holder) = holder {
                holder.deny_malformed().await;
            }
        } else if let Some((client, server)) = upgrade
            && let Ok((client, server)) = tokio::try_join!(client, server)
        {
            let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
            let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        }
    }

    /// Returns when the lease behind the latest forwarded request has ended.
    async fn lease_ended(&self) {
        let mut latest = self.session.subscribe();
        loop {
            let session = latest.borrow_and_update().clone();
            let ended = async {
                match &session {
                    Some(session) => session.ended().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = ended => return,
                _ = latest.changed() => {}
            }
        }
    }

    async fn forward(&self, mut request: Request<Incoming>) -> Result<Answer, Refusal> {
        let (holder, target) = self.destination(&request).await?;
        holder.require_target(&target, request.uri(), request.headers()).await?;
        if holder.session.inspects(&target) {
            holder.interception(&target.host)?;
            let _place = holder.session.take_place()?;
            self.session.send_replace(Some(holder.session.clone()));
            let route = Route { holder, target, is_tls: false };
            return Ok(Box::pin(route.forward(request)).await?.map(Either::Right));
        }
        let mut origin = self.origin.lock().await;
        let origin = match still_open(origin.take(), &holder, &target).await {
            Some(open) => origin.insert(open),
            None if self.tunnel.is_some() => {
                return Err(Refusal::no_answer("it closed the connection"));
            }
            None => {
                origin.insert(self.handshake(holder.open(target, Purpose::PlainHttp).await?).await?)
            }
        };
        self.session.send_replace(Some(holder.session));
        let client_upgrade = hyper::upgrade::on(&mut request);
        self.rewrite(&mut request, origin)?;
        let wants_websocket = request.headers().contains_key(header::UPGRADE);
        let mut answer = origin.sender.send_request(request).await.map_err(Refusal::no_answer)?;
        match answer.status() {
            StatusCode::SWITCHING_PROTOCOLS if wants_websocket => {
                *self.upgrade.lock() = Some((client_upgrade, hyper::upgrade::on(&mut answer)));
            }
            StatusCode::SWITCHING_PROTOCOLS => {
                return Err(Refusal::no_answer("it switched protocols"));
            }
            StatusCode::PROXY_AUTHENTICATION_REQUIRED if origin.at_upstream => {
                return Err(Refusal::Unreachable("the upstream proxy: it answered 407".into()));
            }
            _ => {}
        }
        // A tunnel's client speaks to the server itself, so it is told when that will close.
        if self.tunnel.is_none() {
            headers::strip_hop(answer.headers_mut());
            *answer.version_mut() = Version::HTTP_11;
        }
        Ok(answer.map(Either::Left))
    }

    async fn destination(&self, request: &Request<Incoming>) -> Result<(Holder, Target), Refusal> {
        let credential = request.headers().get(header::PROXY_AUTHORIZATION);
        let holder = match &self.tunnel {
            Some((holder, _)) => holder.clone(),
            None => {
                self.server.holder(credential.and_then(|it| headers::token(it.as_bytes()))).await?
            }
        };
        let why = match (&self.tunnel, request.uri().scheme_str(), request.uri().authority()) {
            _ if request.method() == Method::CONNECT => "CONNECT must come first on a connection",
            (Some((_, target)), ..) => return Ok((holder, target.clone())),
            (None, Some("http"), Some(authority)) => {
                let target = holder.judge_name(authority.as_str(), Some(80)).await?;
                return Ok((holder, target));
            }
            (None, Some(_), _) => "only http:// URLs are fetched; use CONNECT for any other",
            (None, None, _) => "this is a proxy; a request names a whole URL, or is a CONNECT",
        };
        holder.deny_malformed().await;
        Err(Refusal::Malformed(why))
    }

    fn rewrite(
        &self,
        request: &mut Request<Incoming>,
        origin: &OriginConnection,
    ) -> Result<(), Refusal> {
        let Target { host, port } = origin.target.clone();
        let authority = Target { host, port: port.filter(|&port| port != 80) }.to_string();
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let uri = match origin.at_upstream {
            true => format!("http://{authority}{path}").parse(),
            false if path.starts_with('?') => format!("/{path}").parse(),
            false => path.parse(),
        };
        *request.uri_mut() = uri.map_err(|_| Refusal::Malformed("the URL is not valid"))?;
        let fields = request.headers_mut();
        headers::strip_hop(fields);
        fields.insert(header::HOST, authority.parse().map_err(Refusal::no_answer)?);
        let upstream = self.server.settings.upstream.as_ref().filter(|_| origin.at_upstream);
        if let Some(credential) = upstream.and_then(|upstream| upstream.authorization.as_ref()) {
            fields.insert(
                header::PROXY_AUTHORIZATION,
                credential.parse().map_err(Refusal::no_answer)?,
            );
        }
        Ok(())
    }

    async fn handshake(&self, opened: Opened) -> Result<OriginConnection, Refusal> {
        let Opened { holder, target, stream, at_upstream, place, .. } = opened;
        let (sender, connection) = hyper::client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .title_case_headers(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(Refusal::no_answer)?;
        let (mut driver, closed) = (JoinSet::new(), self.origin_closed.clone());
        driver.spawn(async move {
            let _ = connection.with_upgrades().await;
            closed.notify_one();
        });
        let session = holder.session;
        Ok(OriginConnection {
            session,
            target,
            at_upstream,
            sender,
            _driver: driver,
            _place: place,
        })
    }
}

async fn still_open(
    origin: Option<OriginConnection>,
    holder: &Holder,
    target: &Target,
) -> Option<OriginConnection> {
    let same =
        |it: &OriginConnection| Arc::ptr_eq(&it.session, &holder.session) && it.target == *target;
    let mut origin = origin.filter(same)?;
    origin.sender.ready().await.ok().map(|()| origin)
}

fn refused(refusal: &Refusal) -> Answer {
    refusal.to_response().map(|body| Either::Right(inspect::whole(body)))
}
