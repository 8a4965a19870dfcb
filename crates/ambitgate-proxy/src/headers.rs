//! The HTTP fields that a proxy reads or must not pass on.

use ambitgate::lease::{Action, ActionKind, Host, Target};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{self, HeaderMap, HeaderValue};

/// The token in a `Proxy-Authorization` field.
pub(super) fn token(field: &[u8]) -> Option<String> {
    let (scheme, value) = str::from_utf8(field).ok()?.trim().split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.trim().into());
    }
    let basic = Some(value.trim()).filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(basic).ok()?).ok()?;
    let (user, password) = pair.split_once(':').unwrap_or((&pair, ""));
    Some(password_or_user(user, password))
}

/// `http://TOKEN@proxy` is as good as `http://agent:TOKEN@proxy`.
pub(super) fn password_or_user(user: &str, password: &str) -> String {
    if password.is_empty() { user.into() } else { password.into() }
}

/// What `named` stands for, unless that is `target`. A name without a port fits any port.
pub(super) fn other_than(target: &Target, named: &[u8]) -> Option<Action> {
    match str::from_utf8(named).map_or(Action::Malformed(ActionKind::Host), Action::host) {
        Action::Host(named)
            if is_same(&named.host, &target.host)
                && (named.port.is_none() || named.port == target.port) =>
        {
            None
        }
        other => Some(other),
    }
}

/// A connection that was redirected from loopback does not say which of the two the client meant.
fn is_same(one: &Host, other: &Host) -> bool {
    one == other || [one, other].iter().all(|it| matches!(it.as_str(), "localhost" | "127.0.0.1"))
}

/// Removes what is meant for one hop alone, and keeps only an upgrade to a WebSocket: after any
/// other, such as `h2c`, requests could name hosts unseen.
pub(super) fn strip_hop(fields: &mut HeaderMap) {
    let websocket = fields.get(header::UPGRADE).cloned();
    let websocket = websocket.filter(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let listed = fields.get_all(header::CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let listed: Vec<String> =
        listed.flat_map(|list| list.split(',')).map(|name| name.trim().to_lowercase()).collect();
    let framing = |name: &&str| matches!(*name, "host" | "content-length" | "transfer-encoding");
    let listed = listed.iter().map(String::as_str).filter(|name| !framing(name));
    let always = ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "upgrade"];
    for name in listed.chain(always) {
        fields.remove(name);
    }
    if let Some(websocket) = websocket {
        fields.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        fields.insert(header::UPGRADE, websocket);
    }
}
