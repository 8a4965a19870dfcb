//! Why a client gets no connection, in each protocol's reply.

use std::fmt;

use ambitgate::lease::{Action, CredentialName, Host, Reason};
use ambitgate::{Error, ErrorKind};
use ambitgate_core::lease::meter::Meter;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{Response, StatusCode};

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Refusal {
    #[error("{0}")]
    Denied(Box<Denied>),
    #[error("{0}")]
    Malformed(&'static str),
    #[error("a request's head has at most 64 KiB and 100 fields")]
    TooLarge,
    #[error("a model call's body has at most 128 MiB")]
    BodyTooLarge,
    /// A WebSocket for model calls, which are metered only over HTTP.
    #[error("model calls are metered, so send them over HTTP")]
    UseHttp,
    /// The proxy started before any policy named this host.
    #[error("the proxy's CA was made before the policy named {0}; restart the proxy")]
    NotCovered(Host),
    #[error("the proxy cannot get the secret of {}", .0.tool())]
    NoSecret(CredentialName),
    #[error("the request did not arrive in time")]
    Slow,
    #[error("{0}; give the output of `ambitgate lease token ID` as the password")]
    Unauthenticated(&'static str),
    #[error("the lease has too many connections open")]
    Busy,
    /// The cause may name the operator's files or database, which is not for the agent.
    #[error("the decision could not be recorded")]
    Undecided(Error),
    /// It was allowed, and the network failed.
    #[error("{0}")]
    Unreachable(String),
}

#[derive(Debug, Clone, derive_more::Display)]
#[display("{action}: {reason}")]
pub(super) struct Denied {
    pub action: Action,
    pub code: Reason,
    /// In words, safe for a terminal.
    pub reason: String,
    /// The provider whose form of error the client expects.
    pub form: Option<Meter>,
}

impl Refusal {
    pub fn no_answer(why: impl fmt::Display) -> Self {
        Self::Unreachable(format!("the server gave no answer: {why}"))
    }

    pub fn with_detail(mut self, detail: Option<String>) -> Self {
        if let Self::Denied(denied) = &mut self {
            denied.reason.extend(detail.map(|detail| format!(": {detail}")));
        }
        self
    }

    pub fn in_form_of(mut self, form: Option<Meter>) -> Self {
        if let Self::Denied(denied) = &mut self {
            denied.form = form;
        }
        self
    }

    /// The answer to a request that was parsed.
    pub fn to_response(&self) -> Response<String> {
        let (mut status, mut body, mut fields) = (self.status(), self.body(), self.fields());
        if let Self::Denied(denied) = self
            && let Some(form) = denied.form
        {
            let (code, error) = form.error(denied.code, body.trim_end());
            (status, body) = (StatusCode::from_u16(code).unwrap_or(status), error.to_string());
            fields.push(("Content-Type", "application/json".into()));
            fields.push(("X-Should-Retry", "false".into()));
        }
        let mut answer = Response::new(body);
        *answer.status_mut() = status;
        for (name, value) in fields {
            if let (Ok(name), Ok(value)) =
                (name.parse::<HeaderName>(), value.parse::<HeaderValue>())
            {
                answer.headers_mut().insert(name, value);
            }
        }
        answer
    }

    fn status(&self) -> StatusCode {
        match self {
            Self::Denied(_) => StatusCode::FORBIDDEN,
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::UseHttp => StatusCode::UPGRADE_REQUIRED,
            Self::Slow => StatusCode::REQUEST_TIMEOUT,
            Self::Unauthenticated(_) => StatusCode::PROXY_AUTHENTICATION_REQUIRED,
            Self::Busy | Self::Undecided(_) | Self::NotCovered(_) | Self::NoSecret(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::Unreachable(_) => StatusCode::BAD_GATEWAY,
        }
    }

    /// The fields of an HTTP answer, other than its length.
    fn fields(&self) -> Vec<(&'static str, String)> {
        let mut fields = vec![
            ("Ambitgate-Reason", self.code()),
            ("Connection", "close".into()),
            ("Content-Type", "text/plain; charset=utf-8".into()),
        ];
        if let Self::Unauthenticated(_) = self {
            fields.push(("Proxy-Authenticate", "Basic realm=\"ambitgate\"".into()));
        }
        fields
    }

    fn body(&self) -> String {
        format!("ambitgate: {self}\n")
    }

    /// A whole HTTP answer. Most clients show only the status line of a failed CONNECT, so that
    /// line has the code too.
    pub fn to_http(&self) -> Vec<u8> {
        let (status, code, body) = (self.status(), self.code(), self.body());
        let fields = self.fields().into_iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let (fields, length) = (fields.collect::<String>(), body.len());
        format!("HTTP/1.1 {status} (ambitgate: {code})\r\n{fields}Content-Length: {length}\r\n\r\n{body}")
            .into_bytes()
    }

    fn code(&self) -> String {
        match self {
            Self::Denied(denied) => denied.code.to_string(),
            Self::Malformed(_) => "malformed_request".into(),
            Self::TooLarge | Self::BodyTooLarge => "too_large".into(),
            Self::UseHttp => "use_http".into(),
            Self::NotCovered(_) => "host_not_covered".into(),
            Self::NoSecret(_) => "credential_unavailable".into(),
            Self::Slow => "too_slow".into(),
            Self::Unauthenticated(_) => "token_invalid".into(),
            Self::Busy => "too_many_connections".into(),
            Self::Undecided(error) => error.code.to_string(),
            Self::Unreachable(_) => "unreachable".into(),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Unauthenticated => Self::Unauthenticated("the token is unknown or revoked"),
            _ => Self::Undecided(error),
        }
    }
}

/// A failure of the proxy itself.
pub(super) fn failed(cause: impl std::fmt::Display) -> Error {
    Error::unavailable("proxy_failed", cause).about("the proxy")
}
