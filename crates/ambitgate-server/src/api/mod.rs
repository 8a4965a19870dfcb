//! From a request to its response.

mod backlog;
mod body;
mod call;
mod openapi;
mod probes;
mod routes;
mod tokens;
mod workers;

use std::sync::{Arc, LazyLock};

use ambitgate::{Engine, Error};
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{ALLOW, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};

use self::backlog::Backlog;
use self::body::Bodies;
pub use self::openapi::openapi;
use self::routes::Routes;
use self::tokens::Lookups;
use self::workers::{Lane, Workers};
use crate::net::{Connections, Link};
use crate::telemetry::Metrics;
use crate::{Settings, wire};

/// What all requests share.
pub(crate) struct Api {
    pub engine: Engine,
    pub settings: Settings,
    pub workers: Workers,
    pub metrics: Metrics,
    connections: Arc<Connections>,
    routes: Routes,
    bodies: Bodies,
    backlog: Backlog,
    lookups: Lookups,
}

impl Api {
    pub fn new(engine: Engine, settings: Settings, connections: Arc<Connections>) -> Self {
        let (workers, bodies) = (Workers::new(&settings.limits), Bodies::new(&settings.limits));
        let (metrics, routes, lookups) = (Metrics::default(), Routes::all(), Lookups::default());
        let backlog = Backlog::new(&settings.limits);
        Self { engine, settings, workers, metrics, connections, routes, bodies, backlog, lookups }
    }

    pub async fn respond(
        self: &Arc<Self>,
        request: Request<Incoming>,
        link: &Arc<Link>,
    ) -> Response<Bytes> {
        static DOCUMENT: LazyLock<String> = LazyLock::new(|| openapi().to_string());

        let (path, api) = (request.uri().path(), self.clone());
        if let Some(route) = path.strip_prefix("/v1/").and_then(|name| self.routes.get(name)) {
            return match *request.method() {
                Method::POST => api.call(route, request, link.clone()).await,
                _ => wrong_method("POST"),
            };
        }
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        let response = match path {
            "/healthz" | "/readyz" | "/metrics" | "/openapi.json" if !reads => {
                Ok(wrong_method("GET, HEAD"))
            }
            "/healthz" => Ok(wire::response(StatusCode::OK, wire::JSON, r#"{"alive":true}"#)),
            "/readyz" => self.workers.run(Lane::Probe, move || api.readyz()).await,
            "/metrics" => self.workers.run(Lane::Probe, move || api.scrape()).await,
            "/openapi.json" => Ok(wire::response(StatusCode::OK, wire::JSON, DOCUMENT.as_str())),
            _ => match self.settings.site.clone().filter(|_| !path.starts_with("/v1/")) {
                None => Err(no_route()),
                Some(site) => {
                    let (head, _) = request.into_parts();
                    let page = move || site.respond(&api.engine, &head).ok_or_else(no_route);
                    self.workers.run(Lane::Stranger, page).await.flatten()
                }
            },
        };
        response.unwrap_or_else(|error| wire::refusal(&error))
    }
}

/// It does not repeat the path, which could hold anything.
fn no_route() -> Error {
    Error::not_found("operation_unknown", "the server has no such route")
        .help("/openapi.json lists them")
}

fn wrong_method(allowed: &'static str) -> Response<Bytes> {
    let error = Error::invalid("method_not_allowed", format!("this route takes {allowed}"));
    let mut response = wire::refusal(&error);
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    response
}

/// An error for someone who has shown no token. Paths and the database's words stay in the log.
fn for_strangers(error: Error) -> Error {
    Error { reason: "the server's log has the cause".into(), help: None, ..error }
}
