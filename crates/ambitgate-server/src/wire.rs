//! How answers and errors look in HTTP.

use ambitgate::api::Outcome;
use ambitgate::{Error, ErrorKind};
use bytes::Bytes;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};

pub(crate) const OUTCOME: HeaderName = HeaderName::from_static(ambitgate_client::OUTCOME_HEADER);
pub(crate) const JSON: &str = "application/json";

pub(crate) fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Yes => "yes",
        Outcome::No => "no",
        Outcome::Error => "error",
        Outcome::Incomplete => "incomplete",
    }
}

/// Only a yes is 2xx, so a client that reads nothing but the status fails closed.
pub(crate) fn outcome_status(outcome: Outcome) -> StatusCode {
    match outcome {
        Outcome::Yes => StatusCode::OK,
        Outcome::No => StatusCode::CONFLICT,
        Outcome::Error => StatusCode::UNPROCESSABLE_ENTITY,
        Outcome::Incomplete => StatusCode::FAILED_DEPENDENCY,
    }
}

fn error_status(error: &Error) -> StatusCode {
    match (error.kind, &*error.code) {
        (_, "request_too_large") => StatusCode::PAYLOAD_TOO_LARGE,
        (_, "request_timeout") => StatusCode::REQUEST_TIMEOUT,
        (_, "method_not_allowed") => StatusCode::METHOD_NOT_ALLOWED,
        (ErrorKind::Invalid, _) => StatusCode::BAD_REQUEST,
        (ErrorKind::Unauthenticated, _) => StatusCode::UNAUTHORIZED,
        (ErrorKind::Forbidden, _) => StatusCode::FORBIDDEN,
        (ErrorKind::NotFound, _) => StatusCode::NOT_FOUND,
        (ErrorKind::Refused, _) => outcome_status(Outcome::No),
        (ErrorKind::Insufficient, _) => outcome_status(Outcome::Incomplete),
        (ErrorKind::Unavailable, _) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

pub(crate) fn response(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let mut set =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    set(header::CONTENT_TYPE, content_type);
    set(header::CACHE_CONTROL, "no-store");
    set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    match status {
        StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
        StatusCode::SERVICE_UNAVAILABLE => set(header::RETRY_AFTER, "1"),
        _ => None,
    };
    response
}

pub(crate) fn refusal(error: &Error) -> Response<Bytes> {
    response(error_status(error), JSON, serde_json::json!(error).to_string())
}

/// A [`refusal`] as bytes, for a connection on which no whole request has arrived.
pub(crate) fn parting_refusal(error: &Error) -> Vec<u8> {
    let (head, body) = refusal(error).into_parts();
    let mut text = format!("HTTP/1.1 {}\r\n", head.status);
    for (name, value) in &head.headers {
        text += &format!("{name}: {}\r\n", value.to_str().unwrap_or_default());
    }
    text += &format!("content-length: {}\r\nconnection: close\r\n\r\n", body.len());
    [text.as_bytes(), &body].concat()
}

pub(crate) fn overloaded(what: &str) -> Error {
    Error::unavailable("overloaded", format!("the server has too many {what}"))
        .help("nothing was decided; try again shortly")
}

pub(crate) fn too_slow() -> Error {
    Error::invalid("request_timeout", "the request arrived too slowly")
}
