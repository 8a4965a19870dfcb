//! The one error type, which is also what a server sends when it cannot answer.

use std::borrow::Cow;
use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) const PRUNED: &str = "evidence_pruned";

/// Why there is no answer. A denial is an answer, and is not one of these.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize, JsonSchema)]
#[error("{reason}")]
pub struct Error {
    /// What sort of failure it is.
    pub kind: ErrorKind,
    /// A stable name for programs, such as `signature_invalid`.
    pub code: Cow<'static, str>,
    /// One lower-case line for people.
    pub reason: String,
    /// The remedy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

/// What an adapter needs to choose an exit status or an HTTP status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The input or the settings are wrong.
    Invalid,
    /// The input was understood, and a rule forbids it.
    Refused,
    /// The input names something that does not exist.
    NotFound,
    /// What a decision needs is not there yet.
    Insufficient,
    /// The caller gave no valid token.
    Unauthenticated,
    /// The caller may not do this.
    Forbidden,
    /// The store, the disk or the server failed. The same call may work later.
    Unavailable,
}

impl Error {
    /// An error with no remedy yet.
    pub fn new(kind: ErrorKind, code: &'static str, reason: impl Display) -> Self {
        Self { kind, code: code.into(), reason: reason.to_string(), help: None }
    }

    /// See [`ErrorKind::Invalid`].
    pub fn invalid(code: &'static str, reason: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, code, reason)
    }

    /// See [`ErrorKind::Refused`].
    pub fn refused(code: &'static str, reason: impl Display) -> Self {
        Self::new(ErrorKind::Refused, code, reason)
    }

    /// See [`ErrorKind::NotFound`].
    pub fn not_found(code: &'static str, reason: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, code, reason)
    }

    /// See [`ErrorKind::Insufficient`].
    pub fn insufficient(code: &'static str, reason: impl Display) -> Self {
        Self::new(ErrorKind::Insufficient, code, reason)
    }

    /// See [`ErrorKind::Forbidden`].
    pub fn forbidden(reason: impl Display) -> Self {
        Self::new(ErrorKind::Forbidden, "forbidden", reason)
    }

    /// See [`ErrorKind::Unavailable`].
    pub fn unavailable(code: &'static str, reason: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, code, reason)
    }

    /// Whether what was asked for has been pruned, and is in an archive.
    pub fn is_pruned(&self) -> bool {
        self.code == PRUNED
    }

    /// Adds the remedy.
    #[must_use]
    pub fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// Puts the file or the thing at fault in front of the reason.
    #[must_use]
    pub fn about(self, subject: impl Display) -> Self {
        Self { reason: format!("{subject}: {}", self.reason), ..self }
    }
}

impl From<ambitgate_journal::Error> for Error {
    fn from(error: ambitgate_journal::Error) -> Self {
        use ambitgate_journal::Error::{
            ClockBehind, Damaged, MayNotPrune, NoSuchRecord, Pruned, RecordTooLarge, Unproven,
        };
        match error {
            Damaged(_) => Self::unavailable("journal_damaged", error).help("run `journal verify`"),
            ClockBehind { .. } => Self::unavailable("evidence_unavailable", error).help(
                "correct the clock; if it is right, and was ahead before, wait until that time \
                 or see `ambitgate journal resume --help`",
            ),
            RecordTooLarge => Self::invalid("too_large", error).about("the request"),
            NoSuchRecord(_) => Self::not_found("evidence_unknown", error),
            Pruned(_) => Self::not_found(PRUNED, error)
                .help("give that archive with --archive, or read it alone with --store"),
            MayNotPrune => Self::invalid("store_invalid", error).help(
                "connect as a role that `journal grant --pruner` has prepared; \
                 `serve` takes it as --prune-store",
            ),
            Unproven(_) => Self::refused("unproven", error),
            _ => Self::unavailable("evidence_unavailable", error),
        }
    }
}

/// A value as JSON.
pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::invalid("request_invalid", error))
}
