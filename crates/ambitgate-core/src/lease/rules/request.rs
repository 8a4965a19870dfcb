//! The methods, paths and hosts that a server may take one request to name.

use std::borrow::Cow;

use serde_json::Value;

use super::Fit;
use crate::lease::{Host, Target};

/// Each method is matched with each reading of the path.
pub(super) const MAX_METHODS: usize = 4;
const METHOD_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
const METHOD_PARAMETERS: [&str; 3] = ["_method", "$httpmethod", "x-http-method-override"];
const PATH_HEADERS: [&str; 2] = ["x-original-url", "x-rewrite-url"];
const HOST_HEADERS: [&str; 5] =
    ["host", "x-forwarded-host", "x-host", "x-http-host-override", "x-original-host"];

/// The head of an HTTP request, as it was sent.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub method: &'a str,
    /// The path and the query.
    pub target: &'a str,
    pub headers: &'a [(&'a str, &'a [u8])],
}

impl Request<'_> {
    /// What its headers ask a server to take as its method or its path, in place of its own.
    pub fn overrides(&self) -> Vec<String> {
        self.values(&METHOD_HEADERS).chain(self.values(&PATH_HEADERS)).map(String::from).collect()
    }

    /// Lends the request that `{"method", "path", "headers"}` describes, if it describes one.
    pub(super) fn with_json<T>(input: &Value, then: impl FnOnce(&Request<'_>) -> T) -> Option<T> {
        let headers = match &input["headers"] {
            Value::Null => Vec::new(),
            given => {
                let given = given.as_object()?.iter();
                let headers = given.map(|(name, it)| Some((&**name, it.as_str()?.as_bytes())));
                headers.collect::<Option<_>>()?
            }
        };
        let (method, target) = (input["method"].as_str()?, input["path"].as_str()?);
        target.starts_with('/').then(|| then(&Request { method, target, headers: &headers }))
    }

    /// Its own, and each that it asks to be taken for. A server may ignore any of those.
    pub(super) fn methods(&self) -> Vec<String> {
        let query = self.target.split_once('?').unwrap_or_default().1.split(';');
        let parameters = query.flat_map(|part| url::form_urlencoded::parse(part.as_bytes()));
        // PHP reads a `.` in a parameter's name as `_`.
        let parameters = parameters.filter(|(name, _)| {
            METHOD_PARAMETERS.contains(&name.to_ascii_lowercase().replace('.', "_").as_str())
        });
        let mut methods = vec![self.method.to_owned()];
        for overrides in self.values(&METHOD_HEADERS).chain(parameters.map(|(_, value)| value)) {
            methods.extend(overrides.split(',').map(|it| it.trim().to_ascii_uppercase()));
        }
        methods.sort();
        methods.dedup();
        methods
    }

    /// Its own, and each that it asks to be taken for, without a query.
    pub(super) fn paths(&self) -> impl Iterator<Item = String> {
        let targets = [self.target.into()].into_iter().chain(self.values(&PATH_HEADERS));
        targets.map(|target| target.split('?').next().unwrap_or_default().into())
    }

    pub(super) fn names_another_host(&self, host: &Host) -> bool {
        let is_other = |text: &str| {
            !text.trim().trim_matches('"').parse().is_ok_and(|it: Target| it.host == *host)
        };
        let forwards_to_other = |pair: &str| {
            let (name, value) = pair.split_once('=').unwrap_or_default();
            name.trim().eq_ignore_ascii_case("host") && is_other(value)
        };
        self.values(&HOST_HEADERS).any(|value| value.split(',').any(is_other))
            || self.values(&["forwarded"]).any(|it| it.split([',', ';']).any(forwards_to_other))
    }

    /// CGI gives `X_HTTP_Method` and `X-HTTP-Method` the same variable.
    fn values(&self, names: &[&str]) -> impl Iterator<Item = Cow<'_, str>> {
        let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
        let is_named = move |name: &str| {
            names.iter().any(|it| it.len() == name.len() && it.bytes().eq(name.bytes().map(fold)))
        };
        let named = self.headers.iter().filter(move |(name, _)| is_named(name));
        named.map(|(_, value)| String::from_utf8_lossy(value))
    }
}

/// Some servers ignore a method's case, and most answer `HEAD` with the code for `GET`.
pub(super) fn fit(methods: &Option<Vec<String>>, method: &str) -> Fit {
    let Some(methods) = methods else { return Fit::Yes };
    let has = |method: &str| methods.iter().any(|it| it.eq_ignore_ascii_case(method));
    let is_upper_case = !method.bytes().any(|byte| byte.is_ascii_lowercase());
    Fit::of(has(method) && is_upper_case, || {
        has(method) || method.eq_ignore_ascii_case("HEAD") && has("GET")
    })
}
