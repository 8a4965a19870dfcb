//! Pages that are served beside the API.

use ambitgate::api::Caller;
use ambitgate::{Engine, Result};
use bytes::Bytes;
use hyper::Response;
use hyper::http::request::Parts;

/// Both methods run on a thread that may block.
pub trait Site: Send + Sync {
    /// Answers a request for a path that is not the API's, without its body. `None` is a 404.
    fn respond(&self, engine: &Engine, request: &Parts) -> Option<Response<Bytes>>;

    /// Whose session an API call belongs to, if it has no `Authorization` header.
    ///
    /// It is asked on every call, and may be asked twice. A browser sends cookies on behalf of
    /// other sites too, so a session that rests on one must check the request's origin here.
    fn caller(&self, _engine: &Engine, _request: &Parts) -> Option<Result<Caller>> {
        None
    }
}
