//! The console's files, built into the binary.

use bytes::Bytes;
use hyper::{Response, StatusCode};

use crate::wire;

const PAGE: &str = include_str!("assets/index.html");

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("/console/", $name), include_str!(concat!("assets/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "api.js",
    "app.js",
    "arguments.js",
    "base.css",
    "dom.js",
    "download.js",
    "format.js",
    "icon.svg",
    "parts.css",
    "parts.js",
    "pulse.js",
    "session.js",
    "views.css",
    "views/approval.js",
    "views/approvals.js",
    "views/budget.js",
    "views/chart.js",
    "views/describe.js",
    "views/evidence.js",
    "views/filters.js",
    "views/freshness.js",
    "views/lease.js",
    "views/leases.js",
    "views/record.js",
    "views/revocation.js",
    "views/sign-in.js",
    "views/timeline.js",
    "views/tree.js",
    "views/usage.js",
    "views/uses.js",
    "visit.js",
];

pub(super) fn find(path: &str) -> Option<Response<Bytes>> {
    if path == "/" {
        return Some(wire::response(StatusCode::OK, "text/html; charset=utf-8", PAGE));
    }
    let (_, text) = FILES.iter().find(|(known, _)| *known == path)?;
    let content_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(wire::response(StatusCode::OK, content_type, *text))
}
