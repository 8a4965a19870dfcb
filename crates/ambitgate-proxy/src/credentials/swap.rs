//! Finds the credentials in a request, and puts each secret in the place of its stand-in.
//!
//! A stand-in counts only where a credential goes, and only as the whole value. Anywhere else, as
//! in `?title=`, the server would store the secret or repeat a part of it.

use std::borrow::Cow;

use ambitgate_core::text::{quote, without_bearer};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{self, HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;

use super::{Held, Secret};

/// Names that always carry a credential, in lower case and with only their letters.
const CREDENTIAL_NAMES: [&str; 4] = ["auth", "key", "token", "xtoken"];
const CREDENTIAL_ENDINGS: [&str; 17] = [
    "accesskey",
    "accesstoken",
    "amzcredential",
    "apikey",
    "apitoken",
    "applicationkey",
    "authkey",
    "authorization",
    "authtoken",
    "bearertoken",
    "clientsecret",
    "deploytoken",
    "jobtoken",
    "password",
    "privatetoken",
    "subscriptionkey",
    "vaulttoken",
];
/// Endings of the names that may carry one. `author` and `keywords` are data.
const HINTS: [&str; 15] = [
    "appid",
    "auth",
    "authentication",
    "code",
    "cred",
    "credential",
    "credentials",
    "jwt",
    "key",
    "pass",
    "passwd",
    "secret",
    "sig",
    "signature",
    "token",
];
/// What services take for a password when the user name is the token.
const FILLERS: [&str; 5] = ["", "x", "X", "api_token", "x-oauth-basic"];
const MAX_SCHEME_LENGTH: usize = 24;

/// The request has a credential that is not a stand-in of these. It says where, never what.
pub(crate) struct Foreign(pub String);

/// The credentials whose stand-ins the request has. Two may be used together.
pub(crate) fn presented<'h>(
    held: &[&'h Held],
    fields: &HeaderMap,
    query: &str,
) -> Result<Vec<&'h Held>, Foreign> {
    let mut used: Vec<&Held> = Vec::new();
    let mut note = |place: &str, name: &str, token: Option<&str>| {
        match held.iter().find(|held| token == Some(&held.stand_in)) {
            Some(found) if used.iter().any(|it| it.name == found.name) => {}
            Some(found) => used.push(found),
            None if token != Some("") && is_credential(name) => {
                return Err(Foreign(format!(
                    "the {place} {} holds no stand-in for this host",
                    quote(name)
                )));
            }
            None => {}
        }
        Ok(())
    };
    for (name, value) in fields {
        if name == header::COOKIE {
            cookies(value).try_for_each(|(_, value)| note("cookie", "", Some(value)))?;
        } else if may_carry(name.as_str()) {
            let value = Value::of(value);
            note("header", name.as_str(), value.as_ref().map(Value::token))?;
        }
    }
    for Parameter { name, value, .. } in parameters(query).filter(|it| has_hint(&it.name)) {
        note("parameter", &name, Some(&decoded(value)))?;
    }
    Ok(used)
}

/// Swaps each stand-in that [`presented`] found, and returns the query.
///
/// Other cookies are removed: one may be a session in somebody else's account.
pub(crate) fn apply(secrets: &[(&str, &Secret)], fields: &mut HeaderMap, query: &str) -> String {
    let secret = |token: &str| secrets.iter().find(|it| it.0 == token).map(|it| it.1);
    let given = fields.get_all(header::COOKIE).iter().flat_map(cookies);
    let swapped = given.filter_map(|(name, value)| Some([name, secret(value)?.expose()].concat()));
    match sensitive(Vec::from_iter(swapped).join("; ")).filter(|it| !it.is_empty()) {
        Some(cookies) => fields.insert(header::COOKIE, cookies),
        None => fields.remove(header::COOKIE),
    };
    for (_, field) in fields.iter_mut().filter(|(name, _)| may_carry(name.as_str())) {
        let swapped = Value::of(field).and_then(|it| sensitive(it.with(secret(it.token())?)));
        if let Some(swapped) = swapped {
            *field = swapped;
        }
    }
    let swap = |Parameter { name, value, whole }| match secret(&decoded(value)) {
        Some(secret) if has_hint(&name) => Cow::Owned(whole.replacen(
            &format!("={value}"),
            &format!("={}", secret.expose_for_query()),
            1,
        )),
        _ => Cow::Borrowed(whole),
    };
    parameters(query).map(swap).collect()
}

/// A header's value, as a token and the text around it.
struct Value {
    text: String,
    token: std::ops::Range<usize>,
    is_basic: bool,
}

impl Value {
    /// `TOKEN`, `Bearer TOKEN`, `Token token="TOKEN"`, or either half of Basic authentication.
    fn of(field: &HeaderValue) -> Option<Self> {
        let text = field.to_str().ok()?.trim();
        if let Some((scheme, encoded)) = text.split_once(' ')
            && scheme.eq_ignore_ascii_case("basic")
            && let Ok(pair) = BASE64_STANDARD.decode(encoded.trim())
        {
            let text = String::from_utf8(pair).ok()?;
            let (user, password) = text.split_once(':')?;
            let token = if FILLERS.contains(&password) {
                0..user.len()
            } else {
                user.len() + 1..text.len()
            };
            return Some(Self { text, token, is_basic: true });
        }
        // Clients with no key send the scheme alone.
        let text = if text.eq_ignore_ascii_case("bearer") { "" } else { text };
        let end = text.strip_suffix('"').unwrap_or(text).len();
        let start = text[..end].rfind([' ', '=', '"']).map_or(0, |at| at + 1);
        let is_scheme = start <= MAX_SCHEME_LENGTH
            && text[..start].bytes().all(|it| it.is_ascii_alphabetic() || b"-_ =\"".contains(&it));
        let is_whole = is_scheme && (start < end || text.is_empty());
        is_whole.then(|| Self { text: text.into(), token: start..end, is_basic: false })
    }

    fn token(&self) -> &str {
        &self.text[self.token.clone()]
    }

    fn with(&self, secret: &Secret) -> String {
        let mut text = self.text.clone();
        let has_scheme = !self.is_basic && self.token.start > 0;
        let secret = if has_scheme { without_bearer(secret.expose()) } else { secret.expose() };
        text.replace_range(self.token.clone(), secret);
        if self.is_basic { format!("Basic {}", BASE64_STANDARD.encode(text)) } else { text }
    }
}

struct Parameter<'a> {
    name: Cow<'a, str>,
    value: &'a str,
    /// With the separator after it.
    whole: &'a str,
}

/// Some servers part parameters at a `;` too.
fn parameters(query: &str) -> impl Iterator<Item = Parameter<'_>> {
    query.split_inclusive(['&', ';']).map(|whole| {
        let pair = whole.trim_end_matches(['&', ';']);
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        Parameter { name: decoded(name), value, whole }
    })
}

/// Each cookie's name with its `=`, and its value.
fn cookies(field: &HeaderValue) -> impl Iterator<Item = (&str, &str)> {
    let pairs = field.to_str().unwrap_or_default().split(';').map(str::trim);
    pairs.map(|pair| pair.split_at(pair.find('=').map_or(0, |at| at + 1)))
}

fn decoded(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

/// Keeps it out of HTTP/2's table of compressed headers.
fn sensitive(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Object stores keep a header such as `x-amz-meta-key` with the object.
fn may_carry(field: &str) -> bool {
    let is_stored = field.contains("-meta-") || field == "idempotency-key";
    !is_stored && (field.starts_with("x-") || has_hint(field))
}

fn has_hint(name: &str) -> bool {
    let letters = letters(name);
    is_credential(name) || HINTS.iter().any(|hint| letters.ends_with(hint))
}

fn is_credential(name: &str) -> bool {
    let letters = letters(name);
    CREDENTIAL_NAMES.contains(&letters.as_str())
        || CREDENTIAL_ENDINGS.iter().any(|ending| letters.ends_with(ending))
}

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphabetic).map(|it| it.to_ascii_lowercase()).collect()
}
