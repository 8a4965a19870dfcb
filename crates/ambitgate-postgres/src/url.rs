//! libpq's URL. It is no WHATWG URL: it may list several hosts, and a `+` is not a space.

use percent_encoding::percent_decode_str;

/// The keywords and values that `url` gives. Of two for one keyword, the later counts.
pub fn parse(url: &str) -> Result<Vec<(String, String)>, String> {
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
    let rest = rest.ok_or("it does not start with postgres://")?;
    let is_in_query = |before: &str| before.split_once('/').is_some_and(|it| it.1.contains('?'));
    let (credentials, rest) =
        rest.split_once('@').filter(|(before, _)| !is_in_query(before)).unwrap_or(("", rest));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    // Part of the password would be taken for the host, and shown in messages.
    if place.contains('@') || credentials.contains('?') && url.contains("password=") {
        return Err("in a name or password, write an @ as %40 and a ? as %3F".into());
    }
    let (servers, dbname) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) =
        servers.split(',').map(host_and_port).collect::<Result<_, _>>()?;
    let (host, port) = (hosts.join(","), ports.join(","));

    let parts = [
        ("user", user),
        ("password", password),
        ("host", &host),
        ("port", &port),
        ("dbname", dbname),
    ];
    let mut pairs = Vec::from_iter(parts.into_iter().filter(|(_, value)| !value.is_empty()));
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        // A name is shown in messages, so it must not be the end of a password.
        let pair = parameter.split_once('=').filter(|(name, _)| !name.contains('@'));
        pairs.push(match pair.ok_or("each parameter must be written as name=value")? {
            ("ssl", "true") => ("sslmode", "require"),
            ("requiressl", value) => ("sslmode", if value == "1" { "require" } else { "prefer" }),
            pair => pair,
        });
    }
    pairs.into_iter().map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect()
}

fn host_and_port(server: &str) -> Result<(&str, &str), String> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    let split = bracketed.split_once("]:").or_else(|| Some((bracketed.strip_suffix(']')?, "")));
    split.ok_or_else(|| "write an IPv6 address as [::1] or [::1]:5432".into())
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|it| !it.contains('\0'));
    decoded.map(Into::into).ok_or_else(|| "a % escape in it does not stand for text".into())
}
