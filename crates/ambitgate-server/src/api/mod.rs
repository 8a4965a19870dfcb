//! From a request to its response.

mod backlog;
mod batches;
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
use parking_lot::Mutex;

use self::backlog::Backlog;
use self::body::Bodies;
use self::call::GateBatches;
use self::openapi::openapi;
use self::routes::Routes;
use self::tokens::Lookups;
use self::workers::{Lane, Workers};
use crate::net::{Connections, Link, Service};
use crate::telemetry::Metrics;
use crate::{Limits, Settings, wire};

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
    gate_batches: GateBatches,
    /// Held for a trial write, since all of them use one key.
    trial_write: Mutex<()>,
}

impl Api {
    pub fn new(engine: Engine, settings: Settings, connections: Arc<Connections>) -> Self {
        let routes = Routes::all();
        Self {
            workers: Workers::new(&settings.limits),
            metrics: Metrics::new(routes.names()),
            routes,
            bodies: Bodies::new(&settings.limits),
            backlog: Backlog::new(&settings.limits),
            lookups: Lookups::default(),
            gate_batches: GateBatches::default(),
            trial_write: Mutex::default(),
            engine,
            settings,
            connections,
        }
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

impl Service for Api {
    fn limits(&self) -> &Limits {
        &self.settings.limits
    }

    fn note_refused_connection(&self) {
        self.metrics.refused_connections.inc();
    }

    async fn respond(
        self: &Arc<Self>,
        request: Request<Incoming>,
        link: &Arc<Link>,
    ) -> Response<Bytes> {
        static DOCUMENT: LazyLock<String> = LazyLock::new(|| openapi().to_string());

        if let Err(error) = self.settings.console.admit(request.headers()) {
            return wire::refusal(&error);
        }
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
            _ => self.settings.console.respond(&request).ok_or_else(no_route),
        };
        response.unwrap_or_else(|error| wire::refusal(&error))
    }
}
