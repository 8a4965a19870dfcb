//! The web console: static pages, whose scripts call the API like any other client.
//!
//! There is no cookie. A page keeps its credential in its own tab and sends it in a header, so
//! neither another site, nor a name that is rebound to this server, nor another port has it.

mod assets;
mod sessions;

use std::time::{Duration, Instant};

use ambitgate::api::Caller;
use ambitgate::{Engine, Error, Result};
use bytes::Bytes;
use hyper::header::{HOST, HeaderValue, ORIGIN};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use serde_json::json;
use url::{Host, Url};

use self::sessions::Sessions;
use crate::{Site, wire};

/// The headers that carry the secret of a link, and that of the session which it was exchanged for.
const LINK: &str = "ambitgate-link";
const SESSION: &str = "ambitgate-session";

const GUARDS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
];

/// By default, people sign in with a token.
#[derive(Default)]
pub struct Console {
    sessions: Option<Sessions>,
}

impl Console {
    pub const LINK_LIFETIME: Duration = sessions::LINK_LIFETIME;

    /// A console for this machine alone, whose [links](Self::link) sign in as `caller`.
    ///
    /// Its sessions are only in memory, so none outlives the process, however that ends.
    pub fn local(caller: Caller) -> Self {
        Self { sessions: Some(Sessions::new(caller)) }
    }

    /// A link that signs in once. Its secret is in the fragment, which a browser does not send.
    pub fn link(&self, server_url: &str) -> Result<String> {
        let sessions = self.sessions.as_ref().ok_or_else(sessions::link_invalid)?;
        Ok(format!("{server_url}/#sign-in={}", sessions.link(Instant::now())?))
    }

    fn answer(&self, request: &Parts) -> Result<Option<Response<Bytes>>> {
        let sessions = self.sessions(request)?;
        let reply =
            |body: serde_json::Value| wire::response(StatusCode::OK, wire::JSON, body.to_string());
        Ok(match (&request.method, request.uri.path()) {
            (&Method::POST, "/console/sign-in") => {
                let (sessions, link) =
                    sessions.zip(header(request, LINK)).ok_or_else(sessions::link_invalid)?;
                Some(reply(json!({"session": sessions.open(link, Instant::now())?})))
            }
            (&Method::POST, "/console/sign-out") => {
                sessions.zip(header(request, SESSION)).inspect(|(all, one)| all.close(one));
                Some(reply(json!({})))
            }
            (&Method::GET | &Method::HEAD, path) => assets::find(path),
            _ => None,
        })
    }

    /// A local console answers only its own pages, under a name that nobody else can control.
    fn sessions(&self, request: &Parts) -> Result<Option<&Sessions>> {
        let Some(sessions) = &self.sessions else { return Ok(None) };
        let own = format!("http://{}", header(request, HOST.as_str()).unwrap_or_default());
        let is_loopback = Url::parse(&own).is_ok_and(|url| match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        });
        if !is_loopback || request.headers.get(ORIGIN).is_some_and(|origin| origin != &own) {
            return Err(Error::forbidden("this console answers only its own pages, on loopback"));
        }
        Ok(Some(sessions))
    }
}

impl Site for Console {
    fn respond(&self, _: &Engine, request: &Parts) -> Option<Response<Bytes>> {
        let mut response =
            self.answer(request).unwrap_or_else(|error| Some(wire::refusal(&error)))?;
        for (name, value) in GUARDS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        Some(response)
    }

    fn caller(&self, _: &Engine, request: &Parts) -> Option<Result<Caller>> {
        let session = header(request, SESSION)?;
        Some(self.sessions(request).transpose()?.and_then(|all| all.caller(session)))
    }
}

fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name)?.to_str().ok()
}
