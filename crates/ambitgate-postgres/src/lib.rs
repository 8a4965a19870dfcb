//! From a PostgreSQL URL to a connection, for the journal and for pgvector.
//!
//! The URL, the `PG*` variables, the password file and the service file are libpq's. A setting
//! that cannot be honoured is refused by its name. TLS differs from libpq's in two ways, both
//! stricter: `sslmode=require` is `verify-full`, and so is the default for another machine.

#![forbid(unsafe_code)]

mod address;
mod connection;
mod error;
mod passfile;
mod server;
mod service;
mod settings;
mod tls;
mod url;
mod verifier;

pub use self::address::Address;
pub use self::connection::Connection;
pub use self::error::{ConnectError, describe};
