//! Why a client gets no connection, in each protocol's reply.

use std::fmt;

use ambitgate::lease::{Action, Denial};
use ambitgate::{Error, ErrorKind};
use hyper::StatusCode;

#[derive(Debug)]
pub(super) enum Refusal {
    Denied(Box<(Action, Denial)>),
    Malformed(&'static str),
    TooLarge,
    Slow,
    Unauthenticated(&'static str),
    Busy,
    /// The decision could not be made or recorded.
    Undecided(Error),
    /// It was allowed, and the network failed.
    Unreachable(String),
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Denied(_) => StatusCode::FORBIDDEN,
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::Slow => StatusCode::REQUEST_TIMEOUT,
            Self::Unauthenticated(_) => StatusCode::PROXY_AUTHENTICATION_REQUIRED,
            Self::Busy | Self::Undecided(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Unreachable(_) => StatusCode::BAD_GATEWAY,
        }
    }

    /// The fields of an HTTP answer, other than its length.
    pub fn fields(&self) -> Vec<(&'static str, String)> {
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

    pub fn body(&self) -> String {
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
            Self::Denied(denied) => denied.1.code.to_string(),
            Self::Malformed(_) => "malformed_request".into(),
            Self::TooLarge => "too_large".into(),
            Self::Slow => "too_slow".into(),
            Self::Unauthenticated(_) => "token_invalid".into(),
            Self::Busy => "too_many_connections".into(),
            Self::Undecided(error) => error.code.to_string(),
            Self::Unreachable(_) => "unreachable".into(),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(denied) => write!(f, "{}: {}", denied.0, denied.1),
            Self::Malformed(why) => f.write_str(why),
            Self::TooLarge => f.write_str("a request's head has at most 64 KiB and 100 fields"),
            Self::Slow => f.write_str("the request did not arrive in time"),
            Self::Unauthenticated(why) => {
                write!(f, "{why}; give the output of `ambitgate lease token ID` as the password")
            }
            Self::Busy => f.write_str("the lease has too many connections open"),
            // The cause may name the operator's files or database, which is not for the agent.
            Self::Undecided(_) => f.write_str("the decision could not be recorded"),
            Self::Unreachable(why) => f.write_str(why),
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
