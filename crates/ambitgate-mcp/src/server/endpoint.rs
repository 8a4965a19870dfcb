//! Where an HTTP server is, and a client that talks to no other.

use std::sync::Arc;
use std::time::Duration;

use ambitgate::{Error, Result};
use ambitgate_core::text::quote;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, redirect};
use url::Url;

use super::bearer::{Bearer, TokenSource};

/// A server's URL, and the headers that it needs.
pub struct Endpoint {
    url: Url,
    headers: HeaderMap,
    pub(super) bearer: Option<Arc<Bearer>>,
}

impl Endpoint {
    /// No error repeats the URL or a header's value, as either may hold a secret.
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::invalid("usage", "the MCP server's URL is not an http:// or https:// URL")
        })?;
        Ok(Self { url, headers: HeaderMap::new(), bearer: None })
    }

    pub fn header(mut self, name: &str, value: &str) -> Result<Self> {
        let invalid = |why| Error::invalid("usage", format!("the header {} {why}", quote(name)));
        let name = HeaderName::try_from(name.trim()).map_err(|_| invalid("has an invalid name"))?;
        if name.as_str().starts_with("mcp-") {
            return Err(invalid("is set by the gateway, from each message"));
        }
        let mut value =
            HeaderValue::from_str(value.trim()).map_err(|_| invalid("has an invalid value"))?;
        value.set_sensitive(true);
        self.headers.append(name, value);
        Ok(self)
    }

    /// Reads the token now, so that a source that does not work fails at the start.
    pub fn bearer(self, source: TokenSource) -> Result<Self> {
        Ok(Self { bearer: Some(Arc::new(Bearer::new(source)?)), ..self })
    }

    pub(super) fn into_client(self, connect_timeout: Duration) -> reqwest::Result<(Client, Url)> {
        // Another origin must get neither the headers nor the call.
        let origin = self.url.origin();
        let redirects = redirect::Policy::custom(move |attempt| {
            let keeps_method = matches!(attempt.status().as_u16(), 307 | 308);
            match keeps_method && attempt.url().origin() == origin && attempt.previous().len() < 4 {
                true => attempt.follow(),
                false => attempt.stop(),
            }
        });
        // Plain HTTP must also work where no certificates are installed, as in a small container.
        let client = match self.url.scheme() {
            "http" => Client::builder().tls_certs_only([]),
            _ => Client::builder(),
        };
        let client = client
            .user_agent(concat!("ambitgate/", env!("CARGO_PKG_VERSION")))
            .default_headers(self.headers)
            .redirect(redirects)
            .connect_timeout(connect_timeout)
            .build()?;
        Ok((client, self.url))
    }
}
