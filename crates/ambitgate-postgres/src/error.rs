//! What went wrong, in words that hold no password and no row.

use std::error::Error as _;

use ambitgate_core::text::Printable;

/// Why there is no connection. It never holds the password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ConnectError {
    #[error("not a usable PostgreSQL URL: {0}")]
    Url(String),
    /// The server is there, but is starting or stopping.
    #[error("{0}")]
    NotReady(String),
    #[error("{0}")]
    Failed(String),
}

/// The error with its cause, which its own text leaves out. The server's detail is left out too,
/// as it may quote a row.
pub fn describe(error: &tokio_postgres::Error) -> String {
    let text = match (error.as_db_error(), error.source()) {
        (Some(reported), _) => reported.message().into(),
        // rustls puts those words before whatever a verifier says.
        (None, Some(cause)) => format!("{error}: {cause}").replace("other error: ", ""),
        (None, None) => error.to_string(),
    };
    Printable(&text).to_string()
}
